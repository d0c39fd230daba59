import Foundation
import MalibuPromise

/// A database behind a lock, opened when it is first needed. After a failure to open, the next use tries again.
package final class Connection: Sendable {
  private let url: URL
  /// `URL` works its path out anew for each reading.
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

  /// Closes two connections to one file and deletes it, for data that can be made again.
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
