import CMalibuSQLite
import Foundation
import MalibuCore
import MalibuPromise

/// One connection to an SQLite file. It is not thread-safe: its owner keeps it behind a lock.
///
/// Every failure is a `.storage` error that names the file. A damaged file is never repaired or replaced.
package final class Database {
  /// Closing any descriptor of a file drops all the process's POSIX locks on it, so no connection may
  /// open while a file is being created.
  private static let opening = Locked<Void>(())
  private static let busyTimeout: Int32 = 30_000

  /// The `underlyingError` of a failure that comes from the file's contents.
  package struct Damage: Error {}

  package let path: String
  private var handle: OpaquePointer?
  private var statements: [String: OpaquePointer] = [:]

  /// Opens the file, creating it and its folder for the owner alone, and brings it up to `schema`.
  package init(at url: URL, schema: Schema) throws {
    path = url.path
    try PrivateFiles.createFolder(url.deletingLastPathComponent())
    let status = try Self.opening.withLock { _ in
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
  package func execute(script: String) throws { try check(sqlite3_exec(handle, script, nil, nil, nil)) }

  /// Runs one statement, with `values` bound to its question marks.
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
      // SQLite has rolled back by itself after some errors, so this one may have nothing to do.
      try? run("ROLLBACK")
      throw error
    }
  }

  /// Changing the journal mode does not wait for a lock as other statements do, so it is tried again.
  func enableWriteAheadLog() throws {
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
