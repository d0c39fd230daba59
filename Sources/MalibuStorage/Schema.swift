import Foundation
import MalibuCore

/// A file format, as the scripts that lead from an empty database to its latest version.
///
/// The version is SQLite's `user_version`. A released script never changes; a new format adds one.
package struct Schema: Sendable {
  private let name: String
  private let migrations: [String]
  let survivesPowerLoss: Bool
  /// Whether waiting for another process's lock ends at the ``ExitDeadline``.
  let yieldsToExit: Bool
  /// If it is set, an older file is not migrated. For each older version it has a script that makes the file
  /// look like the latest to this connection.
  private var views: [Int: String]?

  /// Without `survivesPowerLoss`, a power cut may lose the last commits, but does not corrupt the file.
  package init(name: String, survivesPowerLoss: Bool, yieldsToExit: Bool = false, migrations: [String]) {
    self.yieldsToExit = yieldsToExit
    self.name = name
    self.survivesPowerLoss = survivesPowerLoss
    self.migrations = migrations
  }

  /// This schema for a reader that leaves older files as they are.
  package func withoutMigrating(views: [Int: String]) -> Schema {
    var schema = self
    schema.views = views
    return schema
  }

  func apply(to database: Database) throws {
    // Check the version first, so that a file in a newer format is never written to.
    let found = try version(of: database)
    if let script = views?[found] {
      database.refusalToWrite = NetworkError(
        kind: .storage,
        reason: "the \(name) at \(database.path) has format version \(found), which can be read but not "
          + "changed here; the app migrates it when it next opens it")
      return try database.execute(script: script)
    }
    try database.enableWriteAheadLog()
    try database.execute(
      script: survivesPowerLoss
        ? "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON" : "PRAGMA synchronous = NORMAL")
    try database.execute(script: "PRAGMA journal_size_limit = 8388608")
    guard found < migrations.count else { return }
    if found == 0, survivesPowerLoss {
      try PrivateFiles.synchronizeFolders(above: URL(fileURLWithPath: database.path))
    }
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
