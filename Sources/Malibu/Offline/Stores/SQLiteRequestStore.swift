import Foundation
import MalibuStorage

/// The default store: an SQLite file that survives a crash or a power cut, and that processes can share.
///
/// Nothing is created until the first record is added.
public final class SQLiteRequestStore: RequestStore {
  private static let schema = Schema(
    name: "offline store", survivesPowerLoss: true,
    migrations: [
      """
      CREATE TABLE requests (
        id INTEGER PRIMARY KEY, state TEXT NOT NULL, attempts INTEGER NOT NULL, size INTEGER NOT NULL,
        content BLOB NOT NULL, reply BLOB);
      CREATE INDEX requests_by_state ON requests (state, id);
      CREATE TABLE totals (pending INTEGER NOT NULL, entries INTEGER NOT NULL, bytes INTEGER NOT NULL);
      INSERT INTO totals VALUES (0, 0, 0);
      CREATE TRIGGER count_insert AFTER INSERT ON requests BEGIN
        UPDATE totals SET pending = pending + (new.state = 'pending'), entries = entries + 1,
          bytes = bytes + new.size;
      END;
      CREATE TRIGGER count_update AFTER UPDATE ON requests BEGIN
        UPDATE totals SET pending = pending + (new.state = 'pending') - (old.state = 'pending'),
          bytes = bytes + new.size - old.size;
      END;
      CREATE TRIGGER count_delete AFTER DELETE ON requests BEGIN
        UPDATE totals SET pending = pending - (old.state = 'pending'), entries = entries - 1,
          bytes = bytes - old.size;
      END;
      """
    ])

  private static let columns: String = "id, state, attempts, size, content, reply"

  /// The folder that holds the database, its locks and the copies of files.
  public let folder: URL

  private let writer: Connection
  /// A connection of its own, so that reading never waits for a commit to reach the disk.
  private let reader: Connection
  private let inserts = GroupCommit<(record: RequestRecord, limits: StoreLimits)>()

  /// Creates a store in `folder`, or opens the one that is there.
  public init(folder: URL) {
    self.folder = folder
    writer = Connection(to: folder.appendingPathComponent("requests.sqlite"), schema: Self.schema)
    reader = Connection(to: folder.appendingPathComponent("requests.sqlite"), schema: Self.schema)
  }

  /// Adds a record. Concurrent calls share one flush to disk.
  public func insert(_ record: RequestRecord, within limits: StoreLimits) throws {
    try inserts.submit((record, limits)) { batch in
      try writer.creating { database in
        try database.transaction {
          try batch.map { record, limits in
            let totals = try Self.totals(in: database)
            // A record over the limit fails alone, without rolling back the rest of the batch.
            do { try limits.check(adding: record.size, to: totals) } catch { return error }
            try database.run(
              "INSERT INTO requests (\(Self.columns)) VALUES (?, ?, ?, ?, ?, ?)", .integer(record.id),
              .text(record.state.rawValue), .integer(Int64(record.attempts)), .integer(record.size),
              .blob(record.content), .blob(record.reply))
            return nil
          }
        }
      }
    }
  }

  /// Changes or removes a record.
  @discardableResult
  public func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool {
    try writer.ifItExists { database in
      try database.transaction {
        var edited = try Self.record(id, in: database)
        guard edited != nil else { return false }
        try edit(&edited)
        if let record = edited {
          try database.run(
            "UPDATE requests SET state = ?, attempts = ?, size = ?, content = ?, reply = ? WHERE id = ?",
            .text(record.state.rawValue), .integer(Int64(record.attempts)), .integer(record.size),
            .blob(record.content), .blob(record.reply), .integer(id))
        } else {
          try database.run("DELETE FROM requests WHERE id = ?", .integer(id))
        }
        return true
      }
    } ?? false
  }

  /// Removes every record in this state.
  public func removeAll(_ state: RequestRecord.State) throws {
    try writer.ifItExists { try $0.run("DELETE FROM requests WHERE state = ?", .text(state.rawValue)) }
  }

  /// The record with this `id`.
  public func record(_ id: Int64) throws -> RequestRecord? {
    try reader.ifItExists { try Self.record(id, in: $0) } ?? nil
  }

  /// The first records in this state.
  public func records(_ state: RequestRecord.State, limit: Int) throws -> [RequestRecord] {
    try reader.ifItExists { database in
      try database.query(
        "SELECT \(Self.columns) FROM requests WHERE state = ? ORDER BY id LIMIT ?", .text(state.rawValue),
        .integer(Int64(max(0, limit))), read: Self.record(from:))
    } ?? []
  }

  /// What the store holds.
  public func totals() throws -> StoreTotals { try reader.ifItExists(Self.totals(in:)) ?? StoreTotals() }

  /// Takes a lock on a file, which the system frees the moment its holder dies.
  public func claimReplay() throws -> (@Sendable () -> Void)? {
    try PrivateFiles.createFolder(folder)
    let file = try File(folder.appendingPathComponent("replay.lock"), flags: O_RDWR | O_CREAT)
    guard try file.tryLock() else { return nil }
    return { file.unlock() }
  }

  private static func totals(in database: Database) throws -> StoreTotals {
    try database.query("SELECT pending, entries - pending, bytes, (SELECT max(id) FROM requests) FROM totals")
    { row in
      var totals = StoreTotals()
      totals.pending = Int(Int32(clamping: row.integer(0)))
      totals.setAside = Int(Int32(clamping: row.integer(1)))
      (totals.bytes, totals.lastID) = (row.integer(2), row.integer(3))
      return totals
    }.first ?? StoreTotals()
  }

  private static func record(_ id: Int64, in database: Database) throws -> RequestRecord? {
    try database.query("SELECT \(columns) FROM requests WHERE id = ?", .integer(id), read: record(from:))
      .first
  }

  private static func record(from row: Row) -> RequestRecord {
    RequestRecord(
      id: row.integer(0), state: RequestRecord.State(rawValue: row.text(1)) ?? .damaged,
      attempts: Int(Int32(clamping: row.integer(2))), size: row.integer(3), content: row.blob(4) ?? Data(),
      reply: row.blob(5))
  }
}
