import Foundation
import Malibu
import MalibuStorage
import OutboxExport

/// An offline store that an app may be using. It is never migrated.
struct Store {
  private static let databaseName: String = "requests.sqlite"
  private static let pageSize: Int = 1000

  let records: SQLiteRequestStore
  let controls: OfflineStore
  let copies: FileCopies
  /// A second connection, which sees the present while ``records`` is in a snapshot.
  let live: SQLiteRequestStore

  /// Opens the store in this folder or in its `offline` folder. Opening alone creates nothing.
  init(at path: String, mayBeMissing: Bool = false) throws {
    let given = URL(fileURLWithPath: path, isDirectory: true)
    let found = try [given, given.appendingPathComponent("offline", isDirectory: true)].first {
      try PrivateFiles.exists($0.appendingPathComponent(Self.databaseName))
    }
    if let found {
      try Self.checkIsStore(found.appendingPathComponent(Self.databaseName), mayBeBlank: mayBeMissing)
    } else if !mayBeMissing {
      throw ToolError(
        "there is no offline store in \(given.path): it has neither \(Self.databaseName) nor "
          + "offline/\(Self.databaseName)")
    }
    records = SQLiteRequestStore(unmigrated: found ?? given)
    live = SQLiteRequestStore(unmigrated: records.folder)
    controls = OfflineStore(store: records)
    copies = FileCopies(in: records.folder)
  }

  /// Creates the store if there is none, and throws if it is in a format that cannot be changed.
  func prepareToWrite() throws {
    let file = records.folder.appendingPathComponent(Self.databaseName)
    if try !PrivateFiles.exists(file) {
      try PrivateFiles.createFolder(records.folder)
      _ = try File(file, flags: O_WRONLY | O_CREAT)
      try PrivateFiles.synchronizeFolder(records.folder)
    }
    try database { try $0.transaction {} }
  }

  func database<Outcome>(_ body: (Database) throws -> Outcome) throws -> Outcome {
    guard let outcome = try records.inspect(body) else {
      throw ToolError("\(records.folder.path) was deleted while it was being read")
    }
    return outcome
  }

  /// Runs `body` while ``records`` shows the store as it was at one moment. Writers are not held up.
  func inSnapshot<Outcome>(_ body: () throws -> Outcome) throws -> Outcome {
    try database { try $0.run("BEGIN") }
    defer { try? database { try $0.run("ROLLBACK") } }
    return try body()
  }

  /// Reads one record at a time, since each may be large, and in the order of ids across the three lists.
  func forEachRecord(
    in list: RequestRecord.State? = nil, after: Int64? = nil, limit: Int = .max,
    _ body: (RequestRecord) throws -> Void
  ) throws {
    var (cursor, remaining) = (after, limit)
    let condition = list.map { "state = '\($0.rawValue)' AND" } ?? ""
    while remaining > 0, cursor != .max {
      let ids = try database {
        try $0.query(
          "SELECT id FROM entries WHERE \(condition) id >= ? ORDER BY id LIMIT ?",
          .integer(cursor.map { $0 + 1 } ?? .min), .integer(Int64(min(remaining, Self.pageSize)))
        ) { $0.integer(0) }
      }
      guard let last = ids.last else { return }
      cursor = last
      for id in ids {
        guard let record = try records.record(id), list ?? record.state == record.state else { continue }
        try body(record)
        remaining -= 1
      }
    }
  }

  func record(_ id: Int64) throws -> RequestRecord {
    guard let record = try records.record(id) else { throw ToolError("there is no entry \(id)") }
    return record
  }

  /// Opens the files in an entry's folder. They can then be read even if the app removes them.
  func openCopies(of id: Int64) throws -> [File] {
    let folder = copies.folder(for: id)
    let names = try Self.unlessGone(folder) {
      try FileManager.default.contentsOfDirectory(atPath: folder.path)
    }
    return try (names ?? []).filter(\.isNameOfCopy).sorted().compactMap { name in
      let copy = folder.appendingPathComponent(name, isDirectory: false)
      return try Self.unlessGone(copy) { try File.toSend(copy) }
    }
  }

  private static func unlessGone<Outcome>(_ url: URL, _ body: () throws -> Outcome) throws -> Outcome? {
    guard try PrivateFiles.exists(url) else { return nil }
    do {
      return try body()
    } catch {
      if try PrivateFiles.exists(url) { throw error }
      return nil
    }
  }

  /// Opening a database with no format version as a store would add the store's tables to it.
  private static func checkIsStore(_ file: URL, mayBeBlank: Bool) throws {
    let onlyUnversioned = Schema(name: "file", survivesPowerLoss: false, migrations: [])
    // For any other file this fails, and opening it as a store then succeeds or gives the better error.
    guard let database = try? Database(at: file, schema: onlyUnversioned.withoutMigrating(views: [0: ""]))
    else {
      return
    }
    guard mayBeBlank, try database.query("SELECT 1 FROM sqlite_master", read: { _ in }).isEmpty else {
      throw ToolError("\(file.path) is not an offline store")
    }
  }
}
