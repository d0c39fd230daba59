import CMalibuSQLite
import Foundation
import MalibuCore
import MalibuPromise

/// A database behind a lock, opened on first use. After a failure to open, the next use tries again.
package final class Connection: Sendable {
  private let url: URL
  /// Cached, because `URL.path` is recomputed on each access.
  private let path: String
  private let schema: Schema
  private let database = Locked<Database?>(nil)

  package init(to url: URL, schema: Schema) {
    self.url = url
    path = url.path
    self.schema = schema
  }

  /// Runs `body`, and first creates the file if there is none.
  package func creating<Outcome>(_ body: (Database) throws -> Outcome) throws -> Outcome {
    try database.withLock { try body(open(&$0)) }
  }

  /// Runs `body`, or gives `nil` if there is no file.
  @discardableResult
  package func ifItExists<Outcome>(_ body: (Database) throws -> Outcome) throws -> Outcome? {
    try database.withLock { try $0 != nil || PrivateFiles.exists(path: path) ? body(open(&$0)) : nil }
  }

  /// Closes both connections to one database and deletes its files. Only for data that can be rebuilt.
  package static func destroy(_ first: Connection, _ second: Connection) {
    first.database.withLock { one in
      second.database.withLock { other in
        (one, other) = (nil, nil)
        for suffix in ["-wal", "-shm", ""] { unlink(first.url.path + suffix) }
      }
    }
  }

  private func open(_ slot: inout Database?) throws -> Database {
    let opened = try slot ?? Database(at: url, schema: schema)
    slot = opened
    return opened
  }
}

/// One connection to an SQLite file. It is not thread-safe: its owner keeps it behind a lock.
///
/// Every failure is a `.storage` error that names the file. A damaged file is never repaired or replaced.
package final class Database {
  /// Closing any descriptor of a file drops all the process's POSIX locks on it, so no connection may
  /// open while a file is being created.
  private static let openLock = Locked<Void>(())
  private static let busyTimeout: Int32 = 30_000

  /// The `underlyingError` of a failure that comes from the file's contents.
  package struct Damage: Error {}

  package let path: String
  private var handle: OpaquePointer?
  private var statements: [String: OpaquePointer] = [:]

  /// Opens the file, creating it and its folder for the owner alone, and migrates it to `schema`.
  package init(at url: URL, schema: Schema) throws {
    path = url.path
    try PrivateFiles.createFolder(url.deletingLastPathComponent())
    let status = try Self.openLock.withLock { _ in
      // SQLite gives its journal and index the permissions of the main file.
      try PrivateFiles.createIfMissing(url)
      return sqlite3_open_v2(path, &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nil)
    }
    try check(status)
    sqlite3_busy_timeout(handle, Self.busyTimeout)
    try schema.apply(to: self)
  }

  deinit {
    for statement in statements.values { sqlite3_finalize(statement) }
    sqlite3_close(handle)
  }

  /// Runs statements that take no values.
  fileprivate func execute(script: String) throws { try check(sqlite3_exec(handle, script, nil, nil, nil)) }

  /// Runs one statement, with `values` bound to its placeholders.
  package func run(_ sql: String, _ values: SQLValue...) throws { _ = try rows(sql, values) { _ in } }

  /// Runs one query, and reads each row.
  package func query<Element>(_ sql: String, _ values: SQLValue..., read: (Row) throws -> Element) throws
    -> [Element]
  {
    try rows(sql, values, read: read)
  }

  /// Runs `body` with the write lock held, and commits unless it throws.
  package func transaction<Outcome>(_ body: () throws -> Outcome) throws -> Outcome {
    try run("BEGIN IMMEDIATE")
    do {
      let outcome = try body()
      try run("COMMIT")
      return outcome
    } catch {
      // Some errors roll the transaction back automatically, and then this statement fails harmlessly.
      try? run("ROLLBACK")
      throw error
    }
  }

  /// Changing the journal mode ignores the busy timeout, so this retries for as long as that would wait.
  fileprivate func enableWriteAheadLog() throws {
    var status = SQLITE_BUSY
    for attempt in 0..<Self.busyTimeout / 10 where status == SQLITE_BUSY {
      if attempt > 0 { sqlite3_sleep(10) }
      status = sqlite3_exec(handle, "PRAGMA journal_mode = WAL", nil, nil, nil)
    }
    try check(status)
  }

  private func rows<Element>(_ sql: String, _ values: [SQLValue], read: (Row) throws -> Element) throws
    -> [Element]
  {
    let statement = try prepared(sql)
    defer {
      sqlite3_reset(statement)
      sqlite3_clear_bindings(statement)
    }
    for (index, value) in zip(Int32(1)..., values) { try check(value.bind(to: statement, at: index)) }
    var elements: [Element] = []
    var status = sqlite3_step(statement)
    while status == SQLITE_ROW {
      elements.append(try read(Row(statement: statement)))
      status = sqlite3_step(statement)
    }
    if status != SQLITE_DONE { try check(status) }
    return elements
  }

  private func prepared(_ sql: String) throws -> OpaquePointer? {
    if let statement = statements[sql] { return statement }
    var statement: OpaquePointer?
    try check(sqlite3_prepare_v2(handle, sql, -1, &statement, nil))
    statements[sql] = statement
    return statement
  }

  private func check(_ status: Int32) throws {
    guard status != SQLITE_OK else { return }
    let system = status == SQLITE_CANTOPEN ? sqlite3_system_errno(handle) : 0
    let cause =
      system != 0
      ? SystemError.text(system)
      : String(cString: handle == nil ? sqlite3_errstr(status) : sqlite3_errmsg(handle))
    let isDamaged = status == SQLITE_CORRUPT || status == SQLITE_NOTADB
    let advice = isDamaged ? "; it has been left as it is, so recover it or move it away" : ""
    throw NetworkError(
      kind: .storage, reason: "cannot use \(path): \(cause)\(advice)",
      underlyingError: isDamaged ? Damage() : nil)
  }
}

/// A value to bind to a statement's `?` placeholder.
package enum SQLValue {
  case integer(Int64)
  case real(Double)
  case text(String)
  case blob(Data?)

  fileprivate func bind(to statement: OpaquePointer?, at index: Int32) -> Int32 {
    switch self {
    case .integer(let number): sqlite3_bind_int64(statement, index, number)
    case .real(let number): sqlite3_bind_double(statement, index, number)
    case .text(let text): malibu_bind_text(statement, index, text, sqlite3_uint64(text.utf8.count))
    case .blob(nil): sqlite3_bind_null(statement, index)
    case .blob(let data?):
      data.withUnsafeBytes { malibu_bind_blob(statement, index, $0.baseAddress, sqlite3_uint64($0.count)) }
    }
  }
}

/// The current row of a query. SQLite converts a column of another type, so reading cannot fail.
package struct Row {
  fileprivate let statement: OpaquePointer?

  package func integer(_ column: Int32) -> Int64 { sqlite3_column_int64(statement, column) }
  package func real(_ column: Int32) -> Double { sqlite3_column_double(statement, column) }
  package func text(_ column: Int32) -> String { String(decoding: blob(column) ?? Data(), as: UTF8.self) }

  package func blob(_ column: Int32) -> Data? {
    guard sqlite3_column_type(statement, column) != SQLITE_NULL else { return nil }
    guard let bytes = sqlite3_column_blob(statement, column) else { return Data() }
    return Data(bytes: bytes, count: Int(sqlite3_column_bytes(statement, column)))
  }
}

/// A file format, as the scripts that lead from an empty database to its latest version.
///
/// The version is SQLite's `user_version`. A released script never changes; a new format adds one.
package struct Schema: Sendable {
  private let name: String
  private let migrations: [String]
  private let survivesPowerLoss: Bool

  /// Without `survivesPowerLoss`, a power cut may lose the last commits, but does not corrupt the file.
  package init(name: String, survivesPowerLoss: Bool, migrations: [String]) {
    self.name = name
    self.survivesPowerLoss = survivesPowerLoss
    self.migrations = migrations
  }

  fileprivate func apply(to database: Database) throws {
    // Check the version first, so that a file in a newer format is never written to.
    let found = try version(of: database)
    try database.enableWriteAheadLog()
    try database.execute(
      script: survivesPowerLoss
        ? "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON" : "PRAGMA synchronous = NORMAL")
    try database.execute(script: "PRAGMA journal_size_limit = 8388608")
    guard found < migrations.count else { return }
    try database.transaction {
      // Another process may have migrated it while this one waited for the lock.
      for script in migrations.dropFirst(try version(of: database)) { try database.execute(script: script) }
      try database.execute(script: "PRAGMA user_version = \(migrations.count)")
    }
  }

  private func version(of database: Database) throws -> Int {
    let version = try database.query("PRAGMA user_version") { Int($0.integer(0)) }.first ?? 0
    guard (0...migrations.count).contains(version) else {
      throw NetworkError(
        kind: .storage,
        reason: "the \(name) at \(database.path) has format version \(version), and this Malibu reads up to "
          + "version \(migrations.count); update Malibu to open it")
    }
    return version
  }
}
