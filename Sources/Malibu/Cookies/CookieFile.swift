import Foundation
import MalibuStorage

/// Stores persistent cookies in SQLite. Each cookie is written as its own row, so clients that share the file
/// do not overwrite each other's cookies. docs/cookies.md describes the format.
struct CookieFile: Sendable {
  private static let schema = Schema(
    name: "cookie store", survivesPowerLoss: true,
    migrations: [
      """
      CREATE TABLE cookies (
        domain TEXT NOT NULL, host_only INTEGER NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL,
        value TEXT NOT NULL, expires REAL NOT NULL, secure INTEGER NOT NULL, http_only INTEGER NOT NULL,
        created REAL NOT NULL, last_used REAL NOT NULL,
        PRIMARY KEY (domain, host_only, path, name)
      );
      CREATE INDEX cookies_by_expiry ON cookies (expires);
      """
    ])

  private let connection: Connection

  init(in folder: URL) {
    connection = Connection(to: folder.appendingPathComponent("cookies/cookies.sqlite"), schema: Self.schema)
  }

  /// The unexpired cookies. Invalid rows are skipped, since they would be unsafe to put in a header.
  func read(at now: Date) throws -> [CookieTable.Entry] {
    let entries = try connection.ifItExists { database in
      try database.query(
        """
        SELECT name, value, domain, path, expires, host_only, secure, http_only, created, last_used,
          typeof(value) = 'blob'
        FROM cookies WHERE expires > ? ORDER BY created
        """, .real(now.timeIntervalSince1970), read: Self.entry)
    }
    return entries?.filter { $0.cookie.rejectionReason == nil } ?? []
  }

  /// Creates the file only if there is a cookie to save.
  func write(_ changes: CookieTable.Changes, at now: Date) throws {
    func commit(to database: Database) throws {
      try database.transaction {
        if changes.clearsFirst { try database.run("DELETE FROM cookies") }
        for (key, change) in changes.rows { try Self.apply(change, for: key, to: database) }
        try database.run("DELETE FROM cookies WHERE expires <= ?", .real(now.timeIntervalSince1970))
      }
    }
    if changes.rows.values.contains(where: { if case .save = $0 { true } else { false } }) {
      try connection.creating(commit)
    } else {
      try connection.ifItExists(commit)
    }
  }

  private static func apply(_ change: CookieTable.Change, for key: Cookie.Key, to database: Database) throws {
    guard case .save(let entry) = change, let expires = entry.cookie.expires else {
      return try database.run(
        "DELETE FROM cookies WHERE domain = ? AND host_only = ? AND path = ? AND name = ?",
        .text(key.domain), flag(key.isHostOnly), .text(key.path), .text(key.name))
    }
    let cookie = entry.cookie
    let value: SQLValue = cookie.isLatin1 ? .blob(Data(cookie.bytes(of: cookie.value))) : .text(cookie.value)
    try database.run(
      "INSERT OR REPLACE INTO cookies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      .text(key.domain), flag(key.isHostOnly), .text(key.path), .text(key.name), value,
      .real(expires.timeIntervalSince1970), flag(entry.cookie.isSecure), flag(entry.cookie.isHTTPOnly),
      .real(entry.created), .real(entry.lastUsed))
  }

  private static func entry(_ row: Row) -> CookieTable.Entry {
    var cookie = Cookie(
      name: row.text(0), value: row.text(1), domain: row.text(2), path: row.text(3),
      expires: Date(timeIntervalSince1970: row.real(4)), isHostOnly: row.integer(5) != 0,
      isSecure: row.integer(6) != 0, isHTTPOnly: row.integer(7) != 0)
    if row.integer(10) != 0 {
      cookie.value = String(String.UnicodeScalarView((row.blob(1) ?? Data()).map(Unicode.Scalar.init)))
      cookie.isLatin1 = true
    }
    return CookieTable.Entry(cookie: cookie, created: row.real(8), lastUsed: row.real(9))
  }

  private static func flag(_ isSet: Bool) -> SQLValue { .integer(isSet ? 1 : 0) }
}
