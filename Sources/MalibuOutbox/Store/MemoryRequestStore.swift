import Foundation
import MalibuStorage

/// Keeps offline requests until the process ends. It is for tests, and clients can share one.
public final class MemoryRequestStore: RequestStore {
  /// A temporary folder, created when a file is stored and removed with the store.
  public let folder: URL? = FileManager.default.temporaryDirectory.appendingPathComponent(
    "malibu-\(UUID.random())")

  private let database = Locked<Database?>(nil)

  /// Creates an empty store.
  public init() {}

  deinit { if let folder { try? FileManager.default.removeItem(at: folder) } }

  /// Has `body` read the rows.
  public func read(_ body: (any StoreTransaction) throws -> Void) throws { try write(creating: false, body) }

  /// Runs `body` in a transaction.
  public func write(creating: Bool, _ body: (any StoreTransaction) throws -> Void) throws {
    try database.withLock { database in
      if creating, database == nil { database = try Database(inMemory: Schema.offlineTables) }
      guard let database else { return }
      try database.transaction { try body(SQLiteTables(database)) }
    }
  }

  /// Whether anything was ever stored. A transaction here costs no more than a closer look would.
  public func hasWork(in lines: [LaneLine]) -> Bool { database.withLock { $0 != nil } }
}
