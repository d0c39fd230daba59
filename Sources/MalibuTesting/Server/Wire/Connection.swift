import Foundation
import MalibuPromise

/// An accepted socket. Its own thread reads, writes and closes it; any thread may hang up.
final class Connection: Sendable {
  /// Why a connection is over.
  enum Ending: Error {
    case closedByClient
    case closedByServer
    case reset
  }

  private struct State {
    var isIdle: Bool = true
    var isInHandler: Bool = false
    /// Once set, other threads leave the descriptor alone, since its number may be in use again.
    var isOver: Bool = false
  }

  let number: Int
  private let socket: Socket
  private let state = Locked(State())
  private let running = DispatchGroup()

  init(_ socket: Socket, number: Int) {
    self.socket = socket
    self.number = number
    running.enter()
  }

  // MARK: From any thread

  func hangUp() {
    _ = hangUp { _ in true }
  }

  func hangUpIfIdle() -> Bool {
    hangUp { $0.isIdle }
  }

  /// Waits for the socket to be closed after a hang-up, unless that depends on the user's handler.
  func join() {
    if !state.value.isInHandler { running.wait() }
  }

  private func hangUp(if condition: (State) -> Bool) -> Bool {
    state.withLock { state in
      guard !state.isOver, condition(state) else { return false }
      state.isOver = true
      socket.shutDown()
      return true
    }
  }

  // MARK: From the connection's thread

  /// Waits for bytes. Returns none if `latch` is released or `seconds` pass first.
  func receive(until latch: Latch? = nil, seconds: TimeInterval? = nil) throws -> Data {
    socket.wait(for: POLLIN, or: latch, seconds: seconds)
    return try whileOpen { state in
      guard let bytes = socket.receive() else { throw Ending.closedByClient }
      if !bytes.isEmpty { state.isIdle = false }
      return bytes
    }
  }

  /// Sends all of `bytes`.
  ///
  /// With `endsReply`, the connection turns idle under the same lock as the last write. Otherwise a test could
  /// read the whole reply and still find the connection busy.
  func send(_ bytes: Data, endsReply: Bool = false) throws {
    var rest = bytes
    repeat {
      socket.wait(for: POLLOUT)
      try whileOpen { state in
        guard let count = socket.send(rest) else { throw Ending.closedByClient }
        rest = rest.dropFirst(count)
        state.isIdle = endsReply && rest.isEmpty
      }
    } while !rest.isEmpty
  }

  func setIdle(_ isIdle: Bool) {
    state.withLock { $0.isIdle = isIdle }
  }

  func runHandler(_ handler: () -> LoopbackServer.Reply) throws -> LoopbackServer.Reply {
    try whileOpen { $0.isInHandler = true }
    defer { state.withLock { $0.isInHandler = false } }
    return handler()
  }

  func close(_ ending: Ending) {
    state.withLock { $0.isOver = true }
    if ending == .reset {
      socket.set(SO_LINGER, to: linger(l_onoff: 1, l_linger: 0))
    } else {
      socket.shutDown()
    }
    socket.close()
    running.leave()
  }

  private func whileOpen<Outcome>(_ body: (inout State) throws -> Outcome) throws -> Outcome {
    try state.withLock { state in
      guard !state.isOver else { throw Ending.closedByServer }
      return try body(&state)
    }
  }
}
