import CMalibuCurl
import Foundation
import MalibuCore

/// What is known about one TCP or QUIC connection. A transfer keeps it, so it can still be asked after it has closed.
final class Connection {
  let descriptor: Int32
  var localPort: Int = 0
  private(set) var isOpen: Bool = true
  private let opened: Instant = .now
  /// When its last HTTP/1 transfer ended.
  var idleSince: Instant = .never
  /// How long it may be idle, by the server's `Keep-Alive`.
  private var idleLimit: TimeInterval = .infinity
  private(set) var hasCarriedRequest: Bool = false
  /// Whether what libcurl has not read is kept when it closes.
  private var keepsUnreadBytes: Bool = false
  private var unreadBytes: [UInt8] = []
  /// Whether it has carried an HTTP/1 reply. Only in HTTP/2 may a server speak unasked.
  private(set) var isHTTP1: Bool = false
  /// The transfers that may be sharing it through HTTP/2.
  private(set) var transfers: Set<Transfer> = []
  /// From the server's GOAWAY: no stream above this has been or will be processed (RFC 9113 §6.8).
  var lastProcessedStream: Int?
  /// Whether libcurl's log is read for its transfers.
  private var isLogged: Bool = false
  private var isRetired: Bool = false
  /// Whether libcurl has failed a transfer on it, and yet may keep it after it has closed, as it does with QUIC.
  var hasFailed: Bool = false

  init(descriptor: Int32) { self.descriptor = descriptor }

  func noteRequest(keepingUnreadBytes: Bool) {
    hasCarriedRequest = true
    keepsUnreadBytes = keepingUnreadBytes
  }

  func noteHTTP1Reply(with headers: Headers) {
    guard !isHTTP1 else { return }
    isHTTP1 = true
    let timeout = headers.members(of: "Keep-Alive").map(FieldSyntax.parameter).first { $0.name == "timeout" }
    guard let seconds = timeout?.value.flatMap(TimeInterval.init), seconds >= 0 else { return }
    // The request has to arrive in time, and the server's clock started first.
    idleLimit = max(seconds - 1, seconds / 2)
  }

  /// Whether it is too old for a new request, or the server may have closed it or be about to.
  func hasExpired(maxAge: TimeInterval) -> Bool {
    let now = Instant.now
    return hasCarriedRequest && (hasFailed || now - opened > maxAge || now - idleSince > idleLimit)
  }

  /// When the peer last took bytes from the socket's buffer.
  var lastOutput: Instant? {
    let milliseconds = isOpen ? malibu_milliseconds_since_output(descriptor) : -1
    return milliseconds < 0 ? nil : .now + TimeInterval(-milliseconds) / 1000
  }

  func willClose() {
    unreadBytes = takeUnreadBytes()
    isOpen = false
  }

  /// What the server sent before it reset the connection, if the last request asked to keep that.
  func takeUnreadBytes() -> [UInt8] {
    guard isOpen, keepsUnreadBytes else { return exchange(&unreadBytes, with: []) }
    return [UInt8](unsafeUninitializedCapacity: 64 << 10) { buffer, count in
      count = max(0, recv(descriptor, buffer.baseAddress, buffer.count, Int32(MSG_DONTWAIT)))
    }
  }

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

/// Keeps new requests off HTTP/2 connections that have gone silent or are too old.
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
