import Foundation
import MalibuStorage

/// The default store: an SQLite file that survives a crash or a power cut, and that processes can share.
///
/// Nothing is created until the first record is added.
public final class SQLiteRequestStore: RequestStore {
  /// One caller's part of a commit. The conformance is unchecked because that caller is blocked while it runs.
  private final class Write: @unchecked Sendable {
    /// Gives an error that concerns this write alone, and then has changed nothing. Throwing fails the commit.
    typealias Body = (SQLiteRecords) throws -> (any Error)?

    let isInsert: Bool
    var body: Body?

    init(isInsert: Bool, body: @escaping Body) { (self.isInsert, self.body) = (isInsert, body) }
  }

  /// The folder that holds the database, its locks and the copies of files.
  public let folder: URL

  private let writer: Connection
  /// A connection of its own, so that reading never waits for a commit to reach the disk.
  private let reader: Connection
  private let writes = GroupCommit<Write>()

  /// Creates a store in `folder`, or opens the one that is there.
  public init(folder: URL) {
    self.folder = folder
    (writer, reader) = Self.connections(in: folder, schema: .offlineStore)
  }

  /// Opens a store without migrating it. One in an older format can be read but not changed.
  package init(unmigrated folder: URL) {
    self.folder = folder
    (writer, reader) = Self.connections(in: folder, schema: .unmigratedOfflineStore)
  }

  /// Adds a record. Concurrent changes share one flush to disk.
  public func insert(_ record: RequestRecord, within limits: StoreLimits) throws {
    let tags = record.tags
    try write(isInsert: true) { records in
      let totals = try records.totals()
      do { try limits.check(adding: record.size, to: totals) } catch { return error }
      if try record.id <= totals.lastID && records.record(record.id) != nil {
        return NetworkError.idIsTaken(record.id)
      }
      try records.insert(record, tags: tags)
      return nil
    }
  }

  /// Changes or removes a record.
  @discardableResult
  public func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool {
    var isPresent = false
    try change(all: [id]) { record in
      isPresent = true
      try edit(&record)
    }
    return isPresent
  }

  /// Changes or removes several records in one transaction.
  public func change(all ids: [Int64], _ edit: (inout RequestRecord?) throws -> Void) throws {
    guard try read({ _ in true }) != nil else { return }
    try write(isInsert: false) { records in
      var changes: [(old: RequestRecord, new: RequestRecord?)] = []
      for old in try ids.compactMap(records.record) {
        var new: RequestRecord? = old
        do { try edit(&new) } catch { return error }
        changes.append((old, new))
      }
      for (old, new) in changes { try records.replace(old, with: new) }
      return nil
    }
  }

  /// Removes every record in this state.
  public func removeAll(_ state: RequestRecord.State) throws {
    guard try read({ _ in true }) != nil else { return }
    // A commit needs free space for every page that it changes, so on a full disk it removes fewer at a time.
    var limit = 8192
    while true {
      var count = 0
      do {
        try write(isInsert: false) { records in
          count = try records.remove(state, limit: limit)
          return nil
        }
      } catch let error where error.isLackOfSpace && limit > 1 {
        limit = max(1, limit / 4)
        continue
      }
      if count < limit { return }
    }
  }

  /// The record with this `id`.
  public func record(_ id: Int64) throws -> RequestRecord? { try read { try $0.record(id) } ?? nil }

  /// The first records in this state.
  public func records(_ state: RequestRecord.State, limit: Int) throws -> [RequestRecord] {
    try records(state, tag: nil, after: nil, limit: limit)
  }

  /// A page of the records in this state, found through an index.
  public func records(_ state: RequestRecord.State, tag: String?, after id: Int64?, limit: Int) throws
    -> [RequestRecord]
  {
    try read { try $0.records(state, tag: tag, after: id, limit: limit) } ?? []
  }

  /// The tags of the records in this state that start with `prefix`.
  public func tags(_ state: RequestRecord.State, startingWith prefix: String) throws -> [String] {
    try read { try $0.tags(state, startingWith: prefix) } ?? []
  }

  /// What the store holds.
  public func totals() throws -> StoreTotals {
    let found = try read { try $0.totals() }
    var totals = found ?? StoreTotals()
    // The reader cannot notice the deletion of a file that only the writer has opened.
    if found == nil { writer.closeIfMoved() }
    totals.generation = reader.generation + writer.generation
    return totals
  }

  /// Takes a lock on a file, which the system frees the moment its holder dies.
  public func claimReplay() throws -> (@Sendable () -> Void)? {
    try PrivateFiles.createFolder(folder)
    let file = try File(folder.appendingPathComponent("replay.lock"), flags: O_RDWR | O_CREAT)
    guard try file.tryLock() else { return nil }
    return { file.unlock() }
  }

  /// Runs `body` on the database, or gives `nil` if there is none.
  package func inspect<Outcome>(_ body: (Database) throws -> Outcome) throws -> Outcome? {
    do {
      return try reader.ifItExists(body)
    } catch let error where error.isLackOfSpace {
      // Opening a database creates its shared-memory file.
      space.release()
      return try reader.ifItExists(body)
    }
  }

  private var space: DiskSpace {
    DiskSpace(reserve: folder.appendingPathComponent("reserve", isDirectory: false))
  }

  private static func connections(in folder: URL, schema: Schema) -> (Connection, Connection) {
    let file = folder.appendingPathComponent("requests.sqlite")
    return (Connection(to: file, schema: schema), Connection(to: file, schema: schema))
  }

  private func read<Outcome>(_ body: (SQLiteRecords) throws -> Outcome) throws -> Outcome? {
    try inspect { try body(SQLiteRecords($0)) }
  }

  private func write(isInsert: Bool, _ body: Write.Body) throws {
    try withoutActuallyEscaping(body) { body in
      let write = Write(isInsert: isInsert, body: body)
      // The thread that commits may hold the write for a moment longer, and the closure must not outlive this call.
      defer { write.body = nil }
      try writes.submit(write, commit: commit)
    }
  }

  private func commit(_ writes: [Write]) throws -> [(any Error)?] {
    do {
      return try transaction(writes, isShortOfSpace: false)
    } catch let error where error.isLackOfSpace {
      return writes.map(commitShortOfSpace)
    }
  }

  /// A checkpoint lets the log start again in the space that it has. Only if that is not enough is the log cut
  /// off, since another program may take the space before the database does.
  private func commitShortOfSpace(_ write: Write) -> (any Error)? {
    if !write.isInsert { space.release() }
    var failure: (any Error)?
    for truncating in [false, true] where failure?.isLackOfSpace != false {
      do {
        try writer.ifItExists { try? $0.checkpoint(truncating: truncating) }
        return try transaction([write], isShortOfSpace: true).first ?? nil
      } catch {
        failure = error
      }
    }
    return failure
  }

  private func transaction(_ writes: [Write], isShortOfSpace: Bool) throws -> [(any Error)?] {
    try writer.creating { database in
      let records = SQLiteRecords(database)
      // Overwriting what is deleted would need as much free space as it takes up.
      if isShortOfSpace { try database.execute(script: "PRAGMA secure_delete = FAST") }
      let (errors, pending) = try database.transaction {
        let before = try records.totals()
        let errors = try writes.map { try $0.body?(records) }
        let after = try records.totals()
        if after.bytes > before.bytes || zip(writes, errors).contains(where: { $0.isInsert && $1 == nil }) {
          try space.keepRoomToDrain(database, pending: after.pending)
        } else {
          try space.keepRoomToCheckpoint(database)
        }
        return (errors, after.pending)
      }
      // The change is on disk by now, and a failure to shrink the file must not say otherwise.
      if pending == 0, writes.contains(where: { !$0.isInsert }) { try? space.giveBack(database) }
      return errors
    }
  }
}
