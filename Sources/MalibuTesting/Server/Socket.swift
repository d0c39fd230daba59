import Foundation

#if canImport(Darwin)
  private let streamType = SOCK_STREAM
  private let sendFlags = MSG_DONTWAIT
#else
  private let streamType = Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue)
  private let sendFlags = Int32(MSG_DONTWAIT | MSG_NOSIGNAL)
#endif

/// A non-blocking close-on-exec socket that never raises SIGPIPE. Its owner closes it.
struct Socket: Sendable {
  let descriptor: Int32

  private init(adopting descriptor: Int32, from call: String) throws {
    guard descriptor >= 0 else { throw LoopbackServer.Failure(call: call) }
    self.descriptor = descriptor
    _ = fcntl(descriptor, F_SETFD, FD_CLOEXEC)
    _ = fcntl(descriptor, F_SETFL, O_NONBLOCK)
    #if canImport(Darwin)
      set(SO_NOSIGPIPE, to: Int32(1))
    #endif
  }

  static func tcp() throws -> Socket {
    try Socket(adopting: socket(AF_INET, streamType, 0), from: "socket")
  }

  static func pair() throws -> (Socket, Socket) {
    var ends: [Int32] = [-1, -1]
    guard socketpair(AF_UNIX, streamType, 0, &ends) == 0 else {
      throw LoopbackServer.Failure(call: "socketpair")
    }
    return try (Socket(adopting: ends[0], from: "socketpair"), Socket(adopting: ends[1], from: "socketpair"))
  }

  func accept() throws -> Socket {
    let peer = try Socket(adopting: Foundation.accept(descriptor, nil, nil), from: "accept")
    peer.set(TCP_NODELAY, to: Int32(1), level: Int32(IPPROTO_TCP))
    return peer
  }

  func set<Value: BitwiseCopyable>(_ option: Int32, to value: Value, level: Int32 = SOL_SOCKET) {
    _ = withUnsafeBytes(of: value) {
      setsockopt(descriptor, level, option, $0.baseAddress, socklen_t($0.count))
    }
  }

  /// The bytes that have arrived, which may be none, or nil once the peer is gone.
  func receive() -> Data? {
    withUnsafeTemporaryAllocation(byteCount: 1 << 16, alignment: 1) { buffer in
      let count = recv(descriptor, buffer.baseAddress, buffer.count, 0)
      if count > 0 { return Data(buffer[..<count]) }
      return count < 0 && Self.mayTryAgain ? Data() : nil
    }
  }

  /// How many of `bytes` were taken, which may be none, or nil once the peer is gone.
  func send(_ bytes: Data) -> Int? {
    bytes.withUnsafeBytes { buffer in
      let count = Foundation.send(descriptor, buffer.baseAddress, buffer.count, sendFlags)
      if count >= 0 { return count }
      return Self.mayTryAgain ? 0 : nil
    }
  }

  /// Waits for `events`, for `latch`, or for `seconds`, whichever is first. A signal may end the wait early.
  func wait(for events: Int32, or latch: Latch? = nil, seconds: TimeInterval? = nil) {
    var watched = [
      pollfd(fd: descriptor, events: Int16(events), revents: 0),
      pollfd(fd: latch?.socket.descriptor ?? -1, events: Int16(POLLIN), revents: 0),
    ]
    withExtendedLifetime(latch) { _ = poll(&watched, 2, seconds?.milliseconds ?? -1) }
  }

  /// Shuts down both directions, and wakes any thread that waits on the socket.
  func shutDown() { _ = shutdown(descriptor, Int32(SHUT_RDWR)) }

  func close() { _ = Foundation.close(descriptor) }

  private static var mayTryAgain: Bool { errno == EAGAIN || errno == EINTR }
}

/// A socket that holds a port on 127.0.0.1.
struct BoundSocket: Sendable {
  let socket: Socket
  let port: UInt16
  let url: URL

  init(port wanted: UInt16) throws {
    socket = try Socket.tcp()
    socket.set(SO_REUSEADDR, to: Int32(1))
    #if canImport(Darwin)
      socket.set(SO_REUSEPORT, to: Int32(1))
    #endif
    var address = sockaddr_in()
    address.sin_family = sa_family_t(AF_INET)
    address.sin_addr.s_addr = UInt32(0x7f00_0001).bigEndian
    address.sin_port = wanted.bigEndian
    var size = socklen_t(MemoryLayout<sockaddr_in>.size)
    let descriptor = socket.descriptor
    let isBound = withUnsafeMutablePointer(to: &address) { pointer in
      pointer.withMemoryRebound(to: sockaddr.self, capacity: 1) {
        bind(descriptor, $0, size) == 0 && getsockname(descriptor, $0, &size) == 0
      }
    }
    port = UInt16(bigEndian: address.sin_port)
    guard isBound, let url = URL(string: "http://127.0.0.1:\(port)") else {
      let failure = LoopbackServer.Failure(call: "bind to port \(wanted)")
      socket.close()
      throw failure
    }
    self.url = url
  }
}

/// A one-time signal that `poll` can wait for: its socket turns readable and stays so.
final class Latch: Sendable {
  let socket: Socket
  private let trigger: Socket

  init() throws {
    let (reading, writing) = try Socket.pair()
    socket = reading
    trigger = writing
  }

  deinit {
    socket.close()
    trigger.close()
  }

  func release() { trigger.shutDown() }
}

extension LoopbackServer.Failure {
  /// The failure that `errno` describes.
  init(call: String) {
    let code = errno
    self.init(description: "\(call) failed: \(String(cString: strerror(code)))")
  }
}
