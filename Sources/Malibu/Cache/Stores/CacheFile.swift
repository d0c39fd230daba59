import Foundation
import MalibuStorage

/// A disk cache's database. docs/contributing/formats.md describes the format.
struct CacheFile: Sendable {
  private enum Write {
    case use(CacheKey, TimeInterval)
    case change(CacheChange)

    /// Roughly the bytes that it adds to the log.
    var cost: Int {
      guard case .change(.store(let entry, _, let size, _)) = self else { return 4096 }
      return size + (entry.group?.utf8.count ?? 0) + 4096
    }
  }

  private static let schema = Schema(
    name: "cache", survivesPowerLoss: false, yieldsToExit: true,
    migrations: [
      """
      CREATE TABLE entries (
        resource TEXT NOT NULL, account TEXT NOT NULL, variant TEXT NOT NULL, cache_group BLOB, expires REAL NOT NULL,
        used REAL NOT NULL, size INTEGER NOT NULL, content BLOB NOT NULL);
      CREATE UNIQUE INDEX entries_by_key ON entries (resource, account, variant);
      CREATE INDEX entries_by_use ON entries (used);
      CREATE INDEX entries_by_group ON entries (cache_group) WHERE cache_group IS NOT NULL;
      CREATE TABLE totals (bytes INTEGER NOT NULL);
      INSERT INTO totals VALUES (0);
      CREATE TRIGGER count_insert AFTER INSERT ON entries BEGIN UPDATE totals SET bytes = bytes + new.size; END;
      CREATE TRIGGER count_delete AFTER DELETE ON entries BEGIN UPDATE totals SET bytes = bytes - old.size; END;
      """
    ])

  private let reader: Connection
  private let writer: Connection

  init(at url: URL) {
    reader = Connection(to: url, schema: Self.schema)
    writer = Connection(to: url, schema: Self.schema)
  }

  func entries(for key: CacheKey) throws -> [CacheEntry] {
    try startingOverIfDamaged {
      try reader.ifItExists { database in
        try database.query(
          "SELECT variant, cache_group, expires, content, rowid FROM entries WHERE resource = ? AND account = ?",
          .text(key.resource), .text(key.account)
        ) { (order: $0.integer(4), entry: Self.entry(from: $0)) }
      }
    }?.sorted { $0.order < $1.order }.compactMap(\.entry) ?? []
  }

  /// Changes whenever another process writes to the file. It is `nil` while there is no file.
  func version() throws -> Int64? {
    try writer.ifItExists { try $0.query("PRAGMA data_version") { $0.integer(0) } }?.first
  }

  func resourceHashes() throws -> Set<Int> {
    Set(try writer.ifItExists { try $0.query("SELECT resource FROM entries") { $0.text(0).hashValue } } ?? [])
  }

  func size() throws -> Int { try startingOverIfDamaged { try reader.ifItExists(Self.size) } ?? 0 }

  /// Makes the changes in order, and notes the uses. `maxSize` bounds the log if no change has a limit.
  func apply(_ changes: [CacheChange], uses: [CacheKey: TimeInterval], maxSize: Int) throws {
    var limit: Int?
    for case .store(_, _, _, let given) in changes { limit = min(given, limit ?? given) }
    // Uses come first, since they decide what is evicted.
    let writes = uses.map { Write.use($0.key, $0.value) } + changes.map(Write.change)
    func write(to database: Database) throws {
      let log = CacheLog(of: database, slack: Self.slack(for: limit ?? maxSize))
      try log.write(writes, cost: \.cost) { batch, hasRoom in
        var spare = 0
        for write in batch {
          try Self.perform(write, hasRoom: hasRoom, uses: uses, in: database)
          guard hasRoom, case .change(.store) = write, let limit else { continue }
          // The file never shrinks, so each entry frees pages for the next. It is measured only when it may be full.
          spare -= 4 * write.cost
          if spare < 0 { spare = try Self.evict(downTo: limit, in: database) }
        }
      }
    }
    guard !writes.isEmpty else { return }
    try startingOverIfDamaged {
      if limit == nil { _ = try writer.ifItExists(write) } else { try writer.creating(write) }
    }
  }

  /// How far the pages in use may pass the limit, and how long the log may get.
  private static func slack(for limit: Int) -> Int { max(limit / 16, 256 << 10) }

  /// Unlike stored requests, a cache can be made again, and one that stayed damaged would never hit.
  private func startingOverIfDamaged<Outcome>(_ work: () throws -> Outcome) throws -> Outcome {
    do {
      return try work()
    } catch let error as NetworkError where error.underlyingError is Database.Damage {
      Connection.destroy(reader, writer)
      return try work()
    }
  }

  private static func perform(
    _ write: Write, hasRoom: Bool, uses: [CacheKey: TimeInterval], in database: Database
  ) throws {
    switch write {
    case .use(let key, let time):
      guard hasRoom else { return }
      try database.run(
        "UPDATE entries SET used = ?1 WHERE resource = ?2 AND account = ?3 AND used <> ?1", .real(time),
        .text(key.resource), .text(key.account))
    case .change(.store(let entry, let key, _, _)) where !hasRoom:
      try apply(.remove(.variant(entry.variant, of: key)), uses: uses, to: database)
    case .change(let change):
      try apply(change, uses: uses, to: database)
    }
  }

  private static func apply(_ change: CacheChange, uses: [CacheKey: TimeInterval], to database: Database)
    throws
  {
    switch change {
    case .store(let entry, let key, let size, _):
      try apply(.remove(.variant(entry.variant, of: key)), uses: uses, to: database)
      let expires = entry.expires?.timeIntervalSince1970 ?? .infinity
      try database.run(
        "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", .text(key.resource), .text(key.account),
        .text(entry.variant),
        .blob(entry.group.map { Data($0.utf8) }), .real(expires.isNaN ? 0 : expires), .real(uses[key] ?? 0),
        .integer(Int64(size)),
        .blob(content(of: entry)))
    case .remove(.variant(let variant, let key)):
      try database.run(
        "DELETE FROM entries WHERE resource = ? AND account = ? AND variant = ?", .text(key.resource),
        .text(key.account), .text(variant))
    case .remove(.resource(let resource)):
      try database.run("DELETE FROM entries WHERE resource = ?", .text(resource))
    case .remove(.group(let group)):
      try database.run("DELETE FROM entries WHERE cache_group = ?", .blob(Data(group.utf8)))
    case .remove(.expired(let date)):
      try database.run("DELETE FROM entries WHERE expires <= ?", .real(date.timeIntervalSince1970))
    case .remove(.all): try database.run("DELETE FROM entries")
    }
  }

  /// Gives how many more bytes the file may then take.
  private static func evict(downTo limit: Int, in database: Database) throws -> Int {
    while true {
      // Entries that fill their pages badly can take twice their size.
      let (total, free) = try database.sizes()
      let spare = try limit - max(size(in: database), Int(total - free) - slack(for: limit))
      guard spare < 0 else { return spare }
      let oldest = try database.query("SELECT rowid FROM entries ORDER BY used LIMIT 1") {
        $0.integer(0)
      }
      guard let row = oldest.first else { return 0 }
      try database.run("DELETE FROM entries WHERE rowid = ?", .integer(row))
    }
  }

  private static func size(in database: Database) throws -> Int {
    try database.query("SELECT bytes FROM totals") { Int($0.integer(0)) }.first ?? 0
  }

  /// The status and the two times on one line, a line for each field, an empty line, and the body.
  private static func content(of entry: CacheEntry) -> Data {
    var bytes: [UInt8] = []
    bytes.reserveCapacity(512 + entry.data.count)
    bytes +=
      "\(entry.statusCode) \(entry.requested.timeIntervalSince1970) \(entry.received.timeIntervalSince1970)\n"
      .utf8
    for (name, value) in entry.headers where name.isToken && value.isFieldValue {
      bytes += name.utf8
      bytes.append(UInt8(ascii: ":"))
      bytes += value.utf8
      bytes.append(UInt8(ascii: "\n"))
    }
    bytes.append(UInt8(ascii: "\n"))
    entry.data.withUnsafeBytes { bytes += $0 }
    return Checksum.seal(Data(bytes))
  }

  private static func entry(from row: Row) -> CacheEntry? {
    guard let content = row.blob(3).flatMap(Checksum.open) else { return nil }
    var first: [String] = []
    var block = HeaderBlock()
    let bodyStart: Int? = content.withUnsafeBytes { raw in
      var rest = raw.bindMemory(to: UInt8.self)
      while let end = rest.firstIndex(of: UInt8(ascii: "\n")) {
        let line = UnsafeBufferPointer(rebasing: rest[..<end])
        rest = UnsafeBufferPointer(rebasing: rest[(end + 1)...])
        if line.isEmpty { return raw.count - rest.count }
        if first.isEmpty {
          first = String(decoding: line, as: UTF8.self).pieces(separatedBy: " ")
        } else {
          block.append(line: line)
        }
      }
      return nil
    }
    guard let bodyStart, first.count == 3, let status = Int(first[0]),
      let requested = Double(first[1]),
      let received = Double(first[2])
    else { return nil }
    return CacheEntry(
      variant: row.text(0), statusCode: status, headers: Headers(block),
      data: Data(content.dropFirst(bodyStart)),
      requested: Date(timeIntervalSince1970: requested), received: Date(timeIntervalSince1970: received),
      expires: row.real(2) < .infinity ? Date(timeIntervalSince1970: row.real(2)) : nil,
      group: row.blob(1).map { String(decoding: $0, as: UTF8.self) })
  }
}
