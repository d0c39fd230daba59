import Foundation
import MalibuStorage

/// The default store: an SQLite file that survives a crash or a power cut, and that processes can share.
///
/// Nothing is created until the first entry is added.
public final class SQLiteRequestStore: RequestStore {
  package static let fileName: String = "requests.sqlite"

  /// The folder that holds the database, its lock and the copies of files.
  public var folder: URL? { location }

  package let location: URL
  private let writer: Connection
  /// A connection of its own, so that reading never waits for a commit to reach the disk.
  private let reader: Connection

  /// Creates a store in `folder`, or opens the one that is there.
  public convenience init(folder: URL) {
    self.init(folder: folder, file: folder.appendingPathComponent(Self.fileName))
  }

  /// A store whose database is somewhere else than its copies of files.
  package init(folder: URL, file: URL) {
    location = folder
    writer = Connection(to: file, schema: .offlineStore)
    reader = Connection(to: file, schema: .offlineStore)
  }

  /// Has `body` read the rows as they are at one moment.
  public func read(_ body: (any StoreTransaction) throws -> Void) throws {
    let wasRead: Void? = try inspect { database in
      try database.snapshot { try body(SQLiteTables(database, generation: generation)) }
    }
    // The reader cannot notice the deletion of a file that only the writer has opened.
    if wasRead == nil { writer.closeIfMoved() }
  }

  /// Runs `body` in a transaction, and returns once that is on disk.
  public func write(creating: Bool, _ body: (any StoreTransaction) throws -> Void) throws {
    var failure: any Error
    do {
      return try transaction(creating: creating, body)
    } catch let error where error.isLackOfSpace {
      failure = error
    }
    if !creating { space.release() }
    // A checkpoint lets the log start again in the space that it has. Only if that is not enough is the log cut
    // off, since another program may take the space before the database does.
    for truncating in [false, true] {
      do {
        try writer.ifItExists { database in
          try? database.checkpoint(truncating: truncating)
          // Overwriting what is deleted would need as much free space as it takes up.
          try database.configure("PRAGMA secure_delete = FAST")
        }
        return try transaction(creating: creating, body)
      } catch let error where error.isLackOfSpace {
        failure = error
      }
    }
    throw failure
  }

  /// Whether there is a lane in one of these lines. Only the client knows the time.
  public func hasWork(in lines: [LaneLine]) throws -> Bool {
    try inspect { try !SQLiteTables($0).lanes(.first(in: lines, limit: 1)).isEmpty } ?? false
  }

  /// Locks one byte of a file, which the system unlocks the moment that its holder dies.
  public func join(as worker: Int64) throws -> (any AnyObject & Sendable)? {
    let file = try File(workersFile, flags: O_RDWR | O_CREAT)
    try file.lockByte(at: worker)
    return file
  }

  /// Whether the worker's byte is unlocked.
  public func hasLeft(_ worker: Int64) -> Bool {
    guard let isLocked = try? File(workersFile, flags: O_RDWR | O_CREAT).isByteLocked(at: worker) else {
      return false
    }
    return !isLocked
  }

  /// Whether any client has joined as a worker and is still there.
  var hasWorkers: Bool { (try? File(workersFile, flags: O_RDWR).isByteLocked(at: nil)) ?? false }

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

  private var generation: Int { reader.generation + writer.generation }
  private var workersFile: URL { location.appendingPathComponent("workers.lock", isDirectory: false) }

  private var space: DiskSpace {
    DiskSpace(reserve: location.appendingPathComponent("reserve", isDirectory: false))
  }

  private func transaction(creating: Bool, _ body: (any StoreTransaction) throws -> Void) throws {
    func run(on database: Database) throws {
      let tables = SQLiteTables(database, generation: generation)
      let isDrained = try database.transaction {
        try body(tables)
        guard tables.hasChanged else { return false }
        let pending = try tables.totals().pending
        if tables.hasAddedContent {
          try space.keepRoomToDrain(database, pending: pending)
        } else {
          try space.keepRoomToCheckpoint(database)
        }
        return pending == 0
      }
      // The change is on disk by now, and a failure to shrink the file must not say otherwise.
      if isDrained { try? space.giveBack(database) }
    }
    if creating { try writer.creating(run) } else { try writer.ifItExists(run) }
  }
}
