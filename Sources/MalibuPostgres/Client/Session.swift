import CMalibuPostgres
import Foundation

/// One connection, in pipeline mode. Its methods block, each for a bounded time, and one thread uses it at once.
final class Session {
  /// How long the server may be silent while it owes an answer.
  private static let patience: TimeInterval = 30

  /// The URL comes after these, so it overrides them.
  private static let defaults: KeyValuePairs<String, String> = [
    "connect_timeout": "5", "fallback_application_name": "malibu", "keepalives_idle": "10",
    "keepalives_interval": "5", "keepalives_count": "3", "target_session_attrs": "read-write",
  ]

  private let handle: OpaquePointer
  private var owesAnswers: Bool = false
  /// Whether the server has refused a write. After a failover, a new connection may reach the new primary.
  private var isReadOnly: Bool = false

  init(url: String) throws {
    try Self.check(url)
    let options = Array(Self.defaults) + [("dbname", url), ("client_encoding", "UTF8")]
    let names = options.map { UnsafePointer(strdup($0.key)) } + [nil]
    let values = options.map { UnsafePointer(strdup($0.value)) } + [nil]
    defer { for text in names + values { free(UnsafeMutablePointer(mutating: text)) } }
    guard let handle = PQconnectdbParams(names, values, 1) else {
      throw PostgresError("there is no memory for a connection", code: PostgresError.unreachable)
    }
    self.handle = handle
    // By default libpq prints the server's notices.
    PQsetNoticeProcessor(handle, { _, _ in }, nil)
    guard PQstatus(handle) == CONNECTION_OK, PQsetnonblocking(handle, 1) == 0,
      PQenterPipelineMode(handle) == 1
    else { throw failure(code: PostgresError.unreachable) }
  }

  deinit { PQfinish(handle) }

  var socket: Int32 { PQsocket(handle) }

  /// The server's process, as it was announced. A pooler makes one up.
  var announcedProcess: Int64 { Int64(PQbackendPID(handle)) }

  var isInTransaction: Bool { isResponsive && PQtransactionStatus(handle) != PQTRANS_IDLE }
  var isReusable: Bool { isResponsive && !isReadOnly && PQtransactionStatus(handle) == PQTRANS_IDLE }
  private var isResponsive: Bool { !owesAnswers && PQstatus(handle) == CONNECTION_OK }

  /// Sends the queries in one round trip, and gives the last one's rows. None is run after one that fails.
  ///
  /// Statements have no names, and there is one Sync at the end, so a pooler keeps them all on one server.
  @discardableResult
  func run(_ queries: [Query]) throws -> Rows {
    owesAnswers = true
    for query in queries { try send(query) }
    guard PQpipelineSync(handle) == 1 else { throw failure() }
    var last: Rows?
    var error: PostgresError?
    do {
      for position in queries.indices {
        while let rows = try nextResult() {
          last = rows
          guard error == nil, var failure = rows.failure else { continue }
          failure.position = position
          error = failure
        }
      }
      owesAnswers = try nextResult()?.status != PGRES_PIPELINE_SYNC
    } catch let lost {
      // A server that ends the session says why first.
      throw error ?? lost
    }
    if let error {
      isReadOnly = isReadOnly || error.isReadOnly
      throw error
    }
    guard let last, !owesAnswers else { throw failure() }
    return last
  }

  /// Waits without limit for notifications, and gives their payloads.
  func nextNotifications() throws -> [String] {
    while true {
      var payloads: [String] = []
      while let notification = PQnotifies(handle) {
        payloads.append(String(cString: notification.pointee.extra))
        PQfreemem(notification)
      }
      guard payloads.isEmpty else { return payloads }
      try receive(orUntil: 0, milliseconds: -1)
    }
  }

  private func send(_ query: Query) throws {
    let isQueued = query.bytes.withUnsafeBytes { bytes in
      let lengths = query.offsets.map {
        Int32(bigEndian: bytes.loadUnaligned(fromByteOffset: $0, as: Int32.self))
      }
      let values = zip(query.offsets, lengths).map { offset, length in
        length < 0 ? nil : bytes.baseAddress?.advanced(by: offset + 4).assumingMemoryBound(to: CChar.self)
      }
      let formats = [Int32](repeating: 1, count: values.count)
      return PQsendQueryParams(
        handle, query.text, Int32(values.count), query.types, values, lengths, formats, 1)
    }
    guard isQueued == 1 else { throw failure() }
  }

  private func nextResult() throws -> Rows? {
    while PQisBusy(handle) == 1 {
      let unsent = PQflush(handle)
      guard unsent >= 0 else { throw failure() }
      // Sending also reads.
      guard PQisBusy(handle) == 1 else { break }
      try receive(orUntil: unsent > 0 ? POLLOUT : 0, milliseconds: Int32(Self.patience * 1000))
    }
    return PQgetResult(handle).map(Rows.init)
  }

  private func receive(orUntil events: Int32, milliseconds: Int32) throws {
    var watched = pollfd(fd: socket, events: Int16(POLLIN | events), revents: 0)
    guard watched.fd >= 0 else { throw failure() }
    guard poll(&watched, 1, milliseconds) != 0 else {
      throw PostgresError("it has not answered for \(Int(Self.patience)) s", code: PostgresError.unreachable)
    }
    guard PQconsumeInput(handle) == 1 else { throw failure() }
  }

  private func failure(code: String = PostgresError.lost) -> PostgresError {
    PostgresError(String(cString: PQerrorMessage(handle)), code: code)
  }

  /// libpq quotes a URL that it cannot read, and takes the rest of a password that has a bare @ or / for the host or
  /// the database, which it names in its errors.
  private static func check(_ url: String) throws {
    let options = PQconninfoParse(url, nil)
    defer { PQconninfoFree(options) }
    let afterScheme = url.utf8.drop { $0 != UInt8(ascii: ":") }.dropFirst(3)
    let afterUser = afterScheme.drop { $0 != UInt8(ascii: "@") && $0 != UInt8(ascii: "/") }.dropFirst()
    let hasStraySign = afterUser.prefix { $0 != UInt8(ascii: "?") }.contains(UInt8(ascii: "@"))
    guard PostgresRequestStore.isURL(url), options != nil, !hasStraySign, !url.utf8.contains(0) else {
      throw NetworkError.postgres(
        "the store's URL is not a valid postgresql:// URL; an @, / or % in a password must be percent-encoded"
      )
    }
  }
}
