import CMalibuCurl
import Foundation
import MalibuCore

/// The system's way of waiting on sockets.
protocol Poller: AnyObject {
  /// Blocks for up to `milliseconds`, until a socket, one of libcurl's timers or the inbox needs attention.
  /// - Returns: `true` only if something does.
  @discardableResult
  func wait(milliseconds: Int32) -> Bool

  /// Lets libcurl act on whatever is ready or due.
  func perform()
}

/// Works wherever libcurl does, at a cost that grows with the number of open transfers.
final class PortablePoller: Poller {
  private let multi: UnsafeMutableRawPointer
  private let inbox: Inbox

  init(multi: UnsafeMutableRawPointer, inbox: Inbox) {
    self.multi = multi
    self.inbox = inbox
  }

  func wait(milliseconds: Int32) -> Bool {
    var count: Int32 = 0
    var wakeup = curl_waitfd(fd: inbox.descriptor, events: Int16(CURL_WAIT_POLLIN), revents: 0)
    curl_multi_poll(multi, &wakeup, 1, milliseconds, &count)
    if wakeup.revents != 0 { inbox.clearWakeup() }
    return count > 0
  }

  func perform() {
    var running: Int32 = 0
    curl_multi_perform(multi, &running)
  }
}

#if os(Linux)
  /// Touches only the sockets that are ready, so idle transfers cost nothing.
  final class EpollPoller: Poller {
    private let multi: UnsafeMutableRawPointer
    private let wakeup: Int32
    private let epoll: Int32
    private var events: [epoll_event] = Array(repeating: epoll_event(), count: 256)
    private var readyCount: Int = 0
    private var timer: Instant?
    private let sockets: Sockets
    /// The events that each descriptor is registered for, and whether libcurl wants them now.
    ///
    /// libcurl loses interest in a connection after each transfer, and asks for the same again for the next. So
    /// its registration is left in place until the connection closes, or has an event while it is idle.
    private var registrations: [(events: UInt32, isWanted: Bool)?] = []

    init(multi: UnsafeMutableRawPointer, inbox: Inbox, sockets: Sockets) throws {
      self.multi = multi
      self.sockets = sockets
      wakeup = inbox.descriptor
      epoll = epoll_create1(Int32(EPOLL_CLOEXEC))
      // Edge-triggered, so that the wake-up descriptor never has to be read.
      guard epoll >= 0, control(EPOLL_CTL_ADD, wakeup, events: EPOLLIN.rawValue | EPOLLET.rawValue) else {
        throw NetworkError.lacking("an event loop")
      }
      let this = Unmanaged.passUnretained(self).toOpaque()
      try require(malibu_multi_set_pointer(multi, CURLMOPT_SOCKETDATA, this))
      try require(malibu_multi_set_pointer(multi, CURLMOPT_TIMERDATA, this))
      try require(
        malibu_multi_set_socket_callback(multi, CURLMOPT_SOCKETFUNCTION) { _, socket, interest, this, _ in
          unwrap(this, as: EpollPoller.self)?.watch(socket, for: interest)
          return 0
        })
      try require(
        malibu_multi_set_timer_callback(multi, CURLMOPT_TIMERFUNCTION) { _, milliseconds, this in
          unwrap(this, as: EpollPoller.self)?.timer =
            milliseconds < 0 ? nil : .now + Double(milliseconds) / 1000
          return 0
        })
      sockets.invalidate = { [weak self] in self?.unregister($0) }
    }

    deinit { if epoll >= 0 { close(epoll) } }

    func wait(milliseconds: Int32) -> Bool {
      let limit = min(milliseconds, timer?.millisecondsFromNow ?? .max)
      readyCount = max(0, Int(epoll_wait(epoll, &events, Int32(events.count), limit)))
      return readyCount > 0 || timer.map { $0 <= .now } == true
    }

    func perform() {
      var running: Int32 = 0
      for event in events[..<readyCount] where event.data.fd != wakeup {
        guard registrations[Int(event.data.fd)]?.isWanted == true else {
          unregister(event.data.fd)
          continue
        }
        let isReadable = event.events & (EPOLLIN.rawValue | EPOLLHUP.rawValue) != 0
        let actions =
          (isReadable ? CURL_CSELECT_IN : 0) | (event.events & EPOLLOUT.rawValue != 0 ? CURL_CSELECT_OUT : 0)
          | (event.events & EPOLLERR.rawValue != 0 ? CURL_CSELECT_ERR : 0)
        curl_multi_socket_action(multi, event.data.fd, actions, &running)
      }
      readyCount = 0
      if let due = timer, due <= .now {
        timer = nil
        curl_multi_socket_action(multi, CURL_SOCKET_TIMEOUT, 0, &running)
      }
    }

    private func watch(_ socket: Int32, for interest: Int32) {
      let index = Int(socket)
      while registrations.count <= index { registrations.append(nil) }
      // The resolver closes its sockets unannounced, so a known number of one of those may be a new socket.
      let isConnection = sockets.contains(socket)
      guard interest != CURL_POLL_REMOVE else {
        if isConnection { registrations[index]?.isWanted = false } else { unregister(socket) }
        return
      }
      let events =
        (interest & CURL_POLL_IN != 0 ? EPOLLIN.rawValue : 0)
        | (interest & CURL_POLL_OUT != 0 ? EPOLLOUT.rawValue : 0)
      let old = registrations[index]?.events
      registrations[index] = (events, true)
      guard old != events || !isConnection else { return }
      if !control(old == nil ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, socket, events: events) {
        control(old == nil ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, socket, events: events)
      }
    }

    private func unregister(_ socket: Int32) {
      guard registrations.indices.contains(Int(socket)), registrations[Int(socket)].take() != nil else {
        return
      }
      control(EPOLL_CTL_DEL, socket, events: 0)
    }

    @discardableResult
    private func control(_ operation: Int32, _ socket: Int32, events: UInt32) -> Bool {
      var event = epoll_event(events: events, data: epoll_data_t(fd: socket))
      return epoll_ctl(epoll, operation, socket, &event) == 0
    }
  }
#endif
