import Foundation

/// A bare TCP client, so that tests see the very bytes that the server sends.
final class RawClient: Sendable {
  private let descriptor: Int32

  init(port: UInt16) throws {
    #if canImport(Darwin)
      descriptor = socket(AF_INET, SOCK_STREAM, 0)
    #else
      descriptor = socket(AF_INET, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue), 0)
    #endif
    var patience = timeval(tv_sec: 30, tv_usec: 0)
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, socklen_t(MemoryLayout<timeval>.size))
    var address = sockaddr_in()
    address.sin_family = sa_family_t(AF_INET)
    address.sin_addr.s_addr = inet_addr("127.0.0.1")
    address.sin_port = port.bigEndian
    let result = withUnsafePointer(to: address) {
      $0.withMemoryRebound(to: sockaddr.self, capacity: 1) {
        connect(descriptor, $0, socklen_t(MemoryLayout<sockaddr_in>.size))
      }
    }
    guard result == 0 else { throw Self.lastError }
  }

  deinit { close(descriptor) }

  func send(_ text: String) {
    _ = write(descriptor, text, text.utf8.count)
  }

  func hangUp() {
    shutdown(descriptor, Int32(SHUT_RDWR))
  }

  var hasBytesWaiting: Bool {
    var watched = pollfd(fd: descriptor, events: Int16(POLLIN), revents: 0)
    return poll(&watched, 1, 0) > 0
  }

  /// Reads until the text ends in `suffix`, or with none until the server closes.
  func read(through suffix: String? = nil) async throws -> String {
    String(decoding: try await readBytes(through: suffix), as: UTF8.self)
  }

  func readBytes(through suffix: String? = nil) async throws -> [UInt8] {
    try await withCheckedThrowingContinuation { continuation in
      Thread.detachNewThread { continuation.resume(with: Result { try self.readBlocking(through: suffix) }) }
    }
  }

  private func readBlocking(through suffix: String?) throws -> [UInt8] {
    var bytes: [UInt8] = []
    var block = [UInt8](repeating: 0, count: 1 << 16)
    while true {
      if let suffix, bytes.suffix(suffix.utf8.count).elementsEqual(suffix.utf8) { return bytes }
      let count = recv(descriptor, &block, block.count, 0)
      if count == 0 { return bytes }
      if count > 0 { bytes += block[..<count] } else if errno != EINTR { throw Self.lastError }
    }
  }

  private static var lastError: POSIXError { POSIXError(POSIXErrorCode(rawValue: errno) ?? .EIO) }
}
