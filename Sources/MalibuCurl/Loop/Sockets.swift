import CMalibuCurl
import Foundation
import MalibuCore

/// Opens libcurl's sockets, and remembers them so that a dead one is noticed before a request is written.
final class Sockets {
  /// The local port of each open socket; 0 until it is first needed.
  private var ports: [Int32: Int] = [:]
  private var descriptors: [Int: Int32] = [:]
  private var unixSockets: Set<Int32> = []
  /// The sockets that have carried an HTTP/1 reply. Only in HTTP/2 may a server speak unasked.
  private var http1Sockets: Set<Int32> = []
  /// Called when a socket has been opened or is about to be closed: what was known of its number no longer holds.
  var invalidate: (Int32) -> Void = { _ in }

  /// How many sockets one transport may use, which leaves the rest of the process some descriptors.
  static var budget: Int {
    var limit = rlimit()
    #if canImport(Glibc)
      getrlimit(__rlimit_resource_t(RLIMIT_NOFILE.rawValue), &limit)
    #else
      getrlimit(RLIMIT_NOFILE, &limit)
    #endif
    return max(8, Int(min(limit.rlim_cur, 1 << 20)) / 2)
  }

  /// The error number, if the process has too few descriptors left to look up a name.
  static var shortage: Int32? {
    var ends: [Int32] = [-1, -1]
    guard pipe(&ends) == 0 else { return SystemError.isOutOfDescriptors(errno) ? errno : nil }
    for end in ends { close(end) }
    return nil
  }

  /// libcurl 7 would leave its sockets open in child processes.
  func open(_ address: curl_sockaddr) -> Int32 {
    #if canImport(Glibc)
      let descriptor = socket(
        address.family, address.socktype | Int32(SOCK_CLOEXEC.rawValue), address.protocol)
    #else
      let descriptor = socket(address.family, address.socktype, address.protocol)
      if descriptor >= 0 { _ = fcntl(descriptor, F_SETFD, FD_CLOEXEC) }
    #endif
    guard descriptor >= 0 else { return descriptor }
    invalidate(descriptor)
    if address.family == AF_UNIX { unixSockets.insert(descriptor) } else { ports[descriptor] = 0 }
    return descriptor
  }

  func contains(_ descriptor: Int32) -> Bool { ports[descriptor] != nil || unixSockets.contains(descriptor) }

  func forget(_ descriptor: Int32) {
    invalidate(descriptor)
    unixSockets.remove(descriptor)
    http1Sockets.remove(descriptor)
    if let port = ports.removeValue(forKey: descriptor), descriptors[port] == descriptor {
      descriptors[port] = nil
    }
  }

  /// Whether the server has closed the connection. libcurl names it only by its local port.
  func hasClosed(localPort: Int) -> Bool {
    // Unix sockets have no port, so one that is closed counts against all. A false alarm costs a connection.
    guard unixSockets.isEmpty else { return unixSockets.contains(where: malibu_peer_has_closed) }
    return descriptor(at: localPort).map(malibu_peer_has_closed) ?? false
  }

  func noteHTTP1(localPort: Int) {
    if let descriptor = descriptor(at: localPort) { http1Sockets.insert(descriptor) }
  }

  /// Whether an HTTP/1 server has written or closed since its last reply.
  func hasUnreadInput(localPort: Int) -> Bool {
    descriptors[localPort].map { http1Sockets.contains($0) && malibu_is_readable($0) } ?? false
  }

  private func descriptor(at localPort: Int) -> Int32? {
    if descriptors[localPort] == nil {
      for (descriptor, known) in ports where known == 0 || known == localPort {
        let port = Self.localPort(of: descriptor)
        ports[descriptor] = port
        descriptors[port] = descriptor
      }
    }
    return descriptors[localPort]
  }

  private static func localPort(of descriptor: Int32) -> Int {
    // IPv4 and IPv6 addresses keep the port at the same offset.
    var address = sockaddr_in6()
    var size = socklen_t(MemoryLayout<sockaddr_in6>.size)
    withUnsafeMutablePointer(to: &address) { pointer in
      pointer.withMemoryRebound(to: sockaddr.self, capacity: 1) { _ = getsockname(descriptor, $0, &size) }
    }
    return Int(UInt16(bigEndian: address.sin6_port))
  }
}
