import CMalibuCurl
import Foundation
import MalibuCore

/// What is known about one TCP connection. A transfer keeps it, so it can still be asked after it has closed.
final class Connection {
  let descriptor: Int32
  var localPort: Int = 0
  var isOpen: Bool = true
  /// Whether it has carried an HTTP/1 reply. Only in HTTP/2 may a server speak unasked.
  var isHTTP1: Bool = false
  /// The transfers that may be sharing it through HTTP/2.
  private(set) var transfers: Set<Transfer> = []
  /// From the server's GOAWAY: no stream above this has been or will be processed (RFC 9113 §6.8).
  var lastProcessedStream: Int?
  /// Whether libcurl's log is read for its transfers.
  private var isLogged: Bool = false
  private var isRetired: Bool = false

  init(descriptor: Int32) { self.descriptor = descriptor }

  /// Only libcurl's log tells that a server has refused a stream, and a GOAWAY is logged for whichever transfer
  /// reads it. So once a request that is not safe to repeat has joined, all are logged. Until then none pays for it.
  func add(_ transfer: Transfer) {
    transfers.insert(transfer)
    if isRetired { transfer.forbidReuse() }
    if isLogged {
      transfer.setLogging(true)
    } else if !transfer.request.method.isIdempotent || transfer.upload != nil {
      isLogged = true
      for transfer in transfers { transfer.setLogging(true) }
    }
  }

  func remove(_ transfer: Transfer) {
    if transfers.remove(transfer) != nil, isLogged { transfer.setLogging(false) }
  }

  /// Whether no byte has arrived for this long. The kernel counts in ticks, so a few milliseconds are forgiven.
  func isSilent(for seconds: TimeInterval) -> Bool {
    isOpen && TimeInterval(malibu_milliseconds_since_input(descriptor)) / 1000 >= seconds * 0.9 - 0.02
  }

  /// Has libcurl close it when its last transfer ends.
  func retire() {
    isRetired = true
    for transfer in transfers { transfer.forbidReuse() }
  }
}

/// A pool of connections and TLS sessions beside the multi handle's own. Its easy handles keep it alive.
final class ConnectionPool {
  let handle: UnsafeMutableRawPointer

  init() throws {
    guard let handle = curl_share_init() else { throw NetworkError.lacking("a libcurl handle") }
    self.handle = handle
    for kind in [CURL_LOCK_DATA_SSL_SESSION, CURL_LOCK_DATA_CONNECT] { _ = malibu_share(handle, kind) }
  }

  deinit { curl_share_cleanup(handle) }
}

/// Keeps new requests off HTTP/2 connections that have gone silent.
///
/// libcurl goes on using a connection for as long as any stream is on it, and cannot be told otherwise. So the
/// origin's requests use another pool until those connections have closed.
struct RetiredConnections {
  private var origins: [Origin: (connections: [Connection], pool: ConnectionPool)] = [:]

  /// The pool for an origin's new requests, or `nil` for the usual one.
  func pool(for origin: Origin) -> ConnectionPool? { origins.isEmpty ? nil : origins[origin]?.pool }

  mutating func retire(_ connection: Connection, of origin: Origin) {
    let known = origins[origin]?.connections ?? []
    guard !known.contains(where: { $0 === connection }), let pool = try? ConnectionPool() else { return }
    connection.retire()
    origins[origin] = (known + [connection], pool)
  }

  mutating func forgetClosed() {
    guard !origins.isEmpty else { return }
    origins = origins.filter { $0.value.connections.contains(where: \.isOpen) }
  }
}
