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
  private static let openLock = Locked<Void>(())
  private static let busyTimeout: Int32 = 30_000

  /// The `underlyingError` of a failure that comes from the file's contents.
  package struct Damage: Error {}

  /// The `underlyingError` of a failure to write. SQLite does not always tell a full disk from a failing one.
  package struct LackOfSpace: Error {
    package init() {}
  }

  package let path: String
  /// Set if the file is in an older format that was not migrated, to the reason why it cannot be changed.
  var refusalToWrite: NetworkError?
  private let isDurable: Bool
  private let yieldsToExit: Bool
  private var handle: OpaquePointer?
  private var statements: [String: OpaquePointer] = [:]

  /// Opens the file, creating it and its folder for the owner alone, and migrates it to `schema`.
  package init(at url: URL, schema: Schema) throws {
    (path, isDurable, yieldsToExit) = (url.path, schema.survivesPowerLoss, schema.yieldsToExit)
    try PrivateFiles.createFolder(url.deletingLastPathComponent())
    let status = try Self.openLock.withLock { _ in
      // SQLite gives its journal and index the permissions of the main file.
      try PrivateFiles.createIfMissing(url)
      return sqlite3_open_v2(path, &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nil)
    }
    try check(status)
    waitForLocks(upTo: Self.busyTimeout)
    try schema.apply(to: self)
  }

  deinit {
    for statement in statements.values { sqlite3_finalize(statement) }
    sqlite3_close(handle)
  }

  /// Runs statements that take no values.
  package func execute(script: String) throws { try check(sqlite3_exec(handle, script, nil, nil, nil)) }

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
    if let refusalToWrite { throw refusalToWrite }
    try run("BEGIN IMMEDIATE")
    var isCommitting = false
    do {
      let outcome = try body()
      isCommitting = true
      try run("COMMIT")
      isCommitting = false
      if isDurable { try checkStillOnDisk() }
      return outcome
    } catch {
      // Some errors roll the transaction back automatically, and then this statement fails harmlessly.
      try? run("ROLLBACK")
      if isCommitting, isDurable { overwriteFailedCommit() }
      throw error
    }
  }

  /// Whether the file has been deleted or renamed since it was opened.
  var hasMoved: Bool {
    var hasMoved: Int32 = 0
    return sqlite3_file_control(handle, "main", SQLITE_FCNTL_HAS_MOVED, &hasMoved) == SQLITE_OK
      && hasMoved != 0
  }

  /// The bytes in the database's pages, and in those of them that are free.
  package func sizes() throws -> (total: Int64, free: Int64) {
    func value(_ pragma: String) throws -> Int64 { try query(pragma) { $0.integer(0) }.first ?? 0 }
    let page = try value("PRAGMA page_size")
    return (try page * value("PRAGMA page_count"), try page * value("PRAGMA freelist_count"))
  }

  /// Has the file system set aside `size` bytes for the database file.
  package func allocate(_ size: Int64, inStepsOf step: Int64) throws {
    var (size, step) = (sqlite3_int64(size), Int32(clamping: step))
    sqlite3_file_control(handle, "main", SQLITE_FCNTL_CHUNK_SIZE, &step)
    guard sqlite3_file_control(handle, "main", SQLITE_FCNTL_SIZE_HINT, &size) != SQLITE_OK else { return }
    throw NetworkError(
      kind: .storage, reason: "cannot use \(path): the disk has no room for it to grow",
      underlyingError: LackOfSpace())
  }

  /// Copies the write-ahead log into the database, so that the log can start again from its beginning.
  package func checkpoint(truncating: Bool = false) throws {
    // Writers wait meanwhile, so a long read in another process is not waited for.
    waitForLocks(upTo: 500)
    defer { waitForLocks(upTo: Self.busyTimeout) }
    let mode = truncating ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_RESTART
    try check(sqlite3_wal_checkpoint_v2(handle, "main", mode, nil, nil))
  }

  /// The bytes that the write-ahead log takes on disk.
  package var logSize: Int64 {
    var status = stat()
    return stat(path + "-wal", &status) == 0 ? Int64(status.st_size) : 0
  }

  private func waitForLocks(upTo milliseconds: Int32) {
    guard yieldsToExit else {
      sqlite3_busy_timeout(handle, milliseconds)
      return
    }
    // A C callback cannot capture, so the limit travels as its context pointer.
    sqlite3_busy_handler(
      handle,
      { limit, tries in
        guard 2 * Int(tries) < Int(bitPattern: limit), !ExitDeadline.hasPassed else { return 0 }
        usleep(2000)
        return 1
      }, UnsafeMutableRawPointer(bitPattern: Int(milliseconds)))
  }

  private func checkStillOnDisk() throws {
    guard !hasMoved else {
      throw NetworkError(kind: .storage, reason: "\(path) was deleted while it was being written")
    }
    // If only the log was deleted, the commit is safe once it is in the database file.
    if access(path + "-wal", F_OK) != 0 { try checkpoint() }
  }

  /// A commit whose flush has failed is still in the write-ahead log, where the next process to open the file
  /// would find it. Another commit is written at the same place, so this makes one that changes nothing.
  private func overwriteFailedCommit() {
    do {
      let version = try query("PRAGMA user_version") { $0.integer(0) }.first ?? 0
      try execute(script: "PRAGMA user_version = \(version)")
    } catch {
      // The first commit in a log flushes the log's header before it writes anything else, so it may not have got
      // that far. Such a log has nothing to keep, and cutting it off needs no flush.
      try? checkpoint(truncating: true)
    }
  }

  /// Changing the journal mode ignores the busy timeout, so this retries for as long as that would wait.
  func enableWriteAheadLog() throws {
    var status = SQLITE_BUSY
    for attempt in 0..<Self.busyTimeout / 10 where status == SQLITE_BUSY {
      if attempt > 0, yieldsToExit, ExitDeadline.hasPassed { break }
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
      underlyingError: isDamaged
        ? Damage() : status == SQLITE_FULL || status == SQLITE_IOERR ? LackOfSpace() : nil)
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
