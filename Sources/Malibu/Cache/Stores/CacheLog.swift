import Foundation
import MalibuStorage

/// Keeps a cache's write-ahead log short, however many processes write to it.
///
/// SQLite starts its log again only at a moment when nobody uses it, which busy processes never leave it. And a
/// transaction is in the log whole, so each has to be small.
struct CacheLog {
  private static let patience: TimeInterval = 2

  private let database: Database
  private let slack: Int

  /// The log stays within `slack` bytes and one transaction.
  init(of database: Database, slack: Int) {
    self.database = database
    self.slack = slack
  }

  /// Calls `perform` with the items in order, a transaction's worth at a time, and stops early at the ``ExitDeadline``.
  ///
  /// Its second argument is `false` if a long read elsewhere keeps the log full, so that only what is needed
  /// for correctness should be written.
  func write<Item>(_ items: [Item], cost: (Item) -> Int, perform: (ArraySlice<Item>, Bool) throws -> Void)
    throws
  {
    var rest = items[...]
    var lastProgress = Instant.now
    repeat {
      let isStuck = Instant.now - lastProgress > Self.patience
      // The size is read under the write lock, so that several processes cannot all take the same room.
      let hadRoom = try database.transaction {
        let hasRoom = database.logSize <= slack
        let start = rest.startIndex
        var spent = 0
        while hasRoom ? spent < slack / 2 : isStuck, let item = rest.popFirst() { spent += cost(item) }
        try perform(items[start..<rest.startIndex], hasRoom)
        return hasRoom
      }
      if hadRoom { lastProgress = .now }
      // It fails at once while another process is making a checkpoint, which serves as well.
      if !isStuck, database.logSize > slack, (try? database.checkpoint(truncating: true)) == nil {
        usleep(2000)
      }
    } while !rest.isEmpty && !ExitDeadline.hasPassed
  }
}
