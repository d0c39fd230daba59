import Foundation
import MalibuStorage

/// The statements of ``SQLiteRequestStore``, on a connection whose lock the caller holds.
struct SQLiteRecords {
  private static let columns: String = "e.id, e.state, e.attempts, e.size, c.content, e.reply"
  /// A left join, so that an entry whose content is missing is listed, and then set aside as damaged.
  private static let content: String = "LEFT JOIN contents c ON c.id = e.id"

  let database: Database

  init(_ database: Database) { self.database = database }

  func totals() throws -> StoreTotals {
    try database.query("SELECT pending, entries - pending, bytes, last_id FROM totals") { row in
      var totals = StoreTotals()
      totals.pending = Int(Int32(clamping: row.integer(0)))
      totals.setAside = Int(Int32(clamping: row.integer(1)))
      (totals.bytes, totals.lastID) = (row.integer(2), row.integer(3))
      return totals
    }.first ?? StoreTotals()
  }

  func record(_ id: Int64) throws -> RequestRecord? {
    try database.query(
      "SELECT \(Self.columns) FROM entries e \(Self.content) WHERE e.id = ?", .integer(id), read: Self.record
    ).first
  }

  func records(_ state: RequestRecord.State, tag: String?, after id: Int64?, limit: Int) throws
    -> [RequestRecord]
  {
    guard id != .max else { return [] }
    let (first, limit) = (SQLValue.integer(id.map { $0 + 1 } ?? .min), SQLValue.integer(Int64(max(0, limit))))
    guard let tag else {
      return try database.query(
        "SELECT \(Self.columns) FROM entries e \(Self.content) WHERE e.state = ? AND e.id >= ? "
          + "ORDER BY e.id LIMIT ?", .text(state.rawValue), first, limit, read: Self.record)
    }
    return try database.query(
      "SELECT \(Self.columns) FROM tags t CROSS JOIN entries e ON e.id = t.id \(Self.content) "
        + "WHERE t.state = ? AND t.tag = ? AND t.id >= ? ORDER BY t.id LIMIT ?",
      .text(state.rawValue), .text(tag), first, limit, read: Self.record)
  }

  /// It steps from each tag to the next in the index, so its cost does not depend on how many records have one.
  func tags(_ state: RequestRecord.State, startingWith prefix: String) throws -> [String] {
    try database.query(
      """
      WITH RECURSIVE found (tag) AS (
        SELECT min(tag) FROM tags WHERE state = ?1 AND tag >= ?2 AND tag < ?3
        UNION ALL
        SELECT (SELECT min(tag) FROM tags WHERE state = ?1 AND tag > found.tag AND tag < ?3)
        FROM found WHERE found.tag IS NOT NULL)
      SELECT tag FROM found WHERE tag IS NOT NULL
      """,
      // Tags are printable ASCII, so DEL sorts after every one that has the prefix.
      .text(state.rawValue), .text(prefix), .text(prefix + "\u{7F}")
    ) { $0.text(0) }
  }

  func insert(_ record: RequestRecord, tags: [String]) throws {
    try database.run(
      "INSERT INTO entries VALUES (?, ?, ?, ?, ?)", .integer(record.id), .text(record.state.rawValue),
      .integer(Int64(record.attempts)), .integer(record.size), .blob(record.reply))
    try database.run(
      "INSERT INTO contents VALUES (?, '', 0, 0, ?, NULL)", .integer(record.id), .blob(record.content))
    try insert(tags, state: record.state, id: record.id)
  }

  /// Writes only what differs.
  func replace(_ old: RequestRecord, with new: RequestRecord?) throws {
    let id = SQLValue.integer(old.id)
    guard let new else { return try database.run("DELETE FROM entries WHERE id = ?", id) }
    if new.attempts != old.attempts || new.reply != old.reply {
      try database.run(
        "UPDATE entries SET attempts = ?, reply = ? WHERE id = ?", .integer(Int64(new.attempts)),
        .blob(new.reply), id)
    }
    if new.state != old.state || new.size != old.size {
      try database.run(
        "UPDATE entries SET state = ?, size = ? WHERE id = ?", .text(new.state.rawValue), .integer(new.size),
        id)
    }
    guard new.content != old.content else { return }
    try database.run("REPLACE INTO contents VALUES (?, '', 0, 0, ?, NULL)", id, .blob(new.content))
    try database.run("DELETE FROM tags WHERE id = ?", id)
    try insert(new.tags, state: new.state, id: old.id)
  }

  /// Gives how many it has removed.
  func remove(_ state: RequestRecord.State, limit: Int) throws -> Int {
    try database.query(
      "DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE state = ? ORDER BY id LIMIT ?) RETURNING 1",
      .text(state.rawValue), .integer(Int64(limit))
    ) { _ in }.count
  }

  private func insert(_ tags: [String], state: RequestRecord.State, id: Int64) throws {
    for tag in tags {
      try database.run("INSERT INTO tags VALUES (?, ?, ?)", .text(state.rawValue), .text(tag), .integer(id))
    }
  }

  private static func record(from row: Row) -> RequestRecord {
    RequestRecord(
      id: row.integer(0), state: RequestRecord.State(rawValue: row.text(1)) ?? .damaged,
      attempts: Int(Int32(clamping: row.integer(2))), size: row.integer(3), content: row.blob(4) ?? Data(),
      reply: row.blob(5))
  }
}
