import MalibuCore

/// A file format, as the scripts that lead from an empty database to its latest version.
///
/// The version is SQLite's `user_version`. A released script never changes; a new format adds one.
package struct Schema: Sendable {
  private let name: String
  private let migrations: [String]
  private let survivesPowerLoss: Bool

  /// Without `survivesPowerLoss` the last commits may be lost, though the file stays whole.
  package init(name: String, survivesPowerLoss: Bool, migrations: [String]) {
    self.name = name
    self.survivesPowerLoss = survivesPowerLoss
    self.migrations = migrations
  }

  func apply(to database: Database) throws {
    // First, so that a file that this version must not use is not written to at all.
    let found = try version(of: database)
    try database.enableWriteAheadLog()
    try database.execute(
      script: survivesPowerLoss
        ? "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON" : "PRAGMA synchronous = NORMAL")
    try database.execute(script: "PRAGMA journal_size_limit = 8388608")
    guard found < migrations.count else { return }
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
