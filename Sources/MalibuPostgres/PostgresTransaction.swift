import Foundation

/// One transaction on a queue. Its changes travel with the next query, or with the commit.
final class PostgresTransaction: SharedStoreTransaction {
  /// How many bytes of changes are kept back, and of arrivals are taken at once.
  private static let pageBytes: Int = 16 << 20
  private static let entries: String =
    "SELECT id, state, lane, owner, in_line, origin, priority, size, notes, NULL::bytea FROM malibu.entries "

  let now: Date?
  let schemaVersion: Int64
  private(set) var hasArrivals: Bool
  /// How many rows of lanes and arrivals it leaves dead.
  private(set) var deadRows: Int = 0

  private let session: Session
  private let name: String
  private let queue: Int64
  private var knownTotals = StoreTotals()
  private var unsent: [Query] = []
  private var hasChanged: Bool = false
  private var leavesWork: Bool = false

  /// Begins a read or, with a `patience`, a write. That is how long it waits for the queue's lock, and how long the
  /// server lets it stand idle with the lock.
  init(on session: Session, queue name: String, patience: TimeInterval?, keepsTime: Bool) throws {
    let isolation = patience == nil ? "REPEATABLE READ READ ONLY" : "READ COMMITTED"
    let rows = try session.run([
      Query("BEGIN ISOLATION LEVEL " + isolation),
      Query("SELECT * FROM malibu.open($1, $2)", name, patience.map { Int64($0 * 1000) }),
    ])
    defer { withExtendedLifetime(rows) {} }
    guard let row = rows.map({ $0 }).first else { throw NetworkError.postgres("malibu.open gave no row") }
    self.session = session
    self.name = name
    schemaVersion = row.integer(0)
    queue = row.integer(1)
    now = keepsTime ? Date(timeIntervalSince1970: row.real(2)) : nil
    hasArrivals = row.flag(3)
    knownTotals.pending = Int(Int32(clamping: row.integer(4)))
    knownTotals.setAside = Int(Int32(clamping: row.integer(5)))
    knownTotals.bytes = row.integer(6)
    knownTotals.lastID = row.integer(7)
  }

  /// Commits without waiting for the disk, which frees the queue's lock, and then waits in a second transaction. So
  /// workers share flushes instead of taking turns at them. Whoever builds on these changes is later in the log.
  ///
  /// A ``PostgresError`` means that nothing has changed.
  func commit() throws {
    guard hasChanged else {
      try session.run([Query("COMMIT")])
      return
    }
    let commitPosition = unsent.count
    unsent += [Query("COMMIT AND CHAIN"), Query("SELECT malibu.flush()"), Query("COMMIT")]
    let noticePosition = unsent.count
    // A transaction that notifies holds a lock of the whole server while it commits, so this one does nothing else.
    if leavesWork { unsent.append(Query("SELECT pg_notify('malibu', $1)", name)) }
    do {
      try session.run(unsent)
    } catch let error as PostgresError where error.isAboutConnection || error.position >= commitPosition {
      guard error.position < noticePosition else { return }
      guard !error.isIdleTimeout else { throw error }
      throw NetworkError.postgres(
        "it is unknown whether PostgreSQL has committed the change, since it failed meanwhile", cause: error)
    }
  }

  func totals() -> StoreTotals { knownTotals }

  func entries(_ query: EntryQuery) throws -> [RequestRecord] {
    try run(statement(for: query)).map { row in
      RequestRecord(
        id: row.integer(0), state: RequestRecord.State(rawValue: row.text(1)) ?? .damaged,
        lane: LaneKey(name: row.text(2), owner: row.text(3)), isInLine: row.flag(4), origin: row.text(5),
        priority: row.integer(6), size: row.integer(7), notes: row.data(8), content: row.data(9))
    }
  }

  func lanes(_ query: LaneQuery) throws -> [LaneRecord] {
    switch query {
    case .keys(let keys):
      return try lanes(
        Query("SELECT * FROM malibu.lanes_by_key($1, $2, $3)", queue, keys.map(\.name), keys.map(\.owner)))
    case .first(let lines, let limit):
      return try lanes(
        Query(
          "SELECT * FROM malibu.first_lanes($1, $2, $3, $4)", queue, lines.map(\.name), lines.map(\.owner),
          Int64(limit: limit)))
    case .ownedByOthers(let owners):
      // It steps from each owner to the next in the index, so the lanes of `owners` are not read.
      let text =
        "SELECT * FROM malibu.lanes WHERE queue = $1 AND owner >= $2 AND head > 0 ORDER BY owner LIMIT 1"
      var next = try lanes(Query(text, queue, ""))
      while let owner = next.first?.key.owner, owners.contains(owner) {
        next = try lanes(Query(text, queue, owner + "\u{1}"))
      }
      return next
    }
  }

  func marks(_ keys: [String]) throws -> [String: Int64] {
    let rows = try run(
      Query("SELECT key, value FROM malibu.marks WHERE key = ANY ($2) AND queue = $1", queue, keys))
    return Dictionary(rows.map { ($0.text(0), $0.integer(1)) }) { first, _ in first }
  }

  func takeArrivals(limit: Int) throws -> [RequestRecord] {
    guard hasArrivals else { return [] }
    let text = """
      DELETE FROM malibu.arrivals WHERE ctid = ANY (ARRAY(
        SELECT place FROM (
          SELECT place, sum(size) OVER (ORDER BY id) - size AS ahead FROM (
            SELECT ctid AS place, id, coalesce(length(head), 0) + coalesce(length(body), 0) AS size
            FROM malibu.arrivals WHERE queue = $1 ORDER BY id LIMIT $2) page) sized
        WHERE ahead < $3))
      RETURNING id, date_part('epoch', made_at), head, body
      """
    let arrivals = try run(Query(text, name, Int64(limit: limit), Int64(Self.pageBytes))).map {
      Arrival(id: $0.integer(0), madeAt: $0.real(1), head: $0.data(2), body: $0.data(3))
    }
    hasArrivals = arrivals.count >= limit || arrivals.reduce(0) { $0 + $1.size } >= Self.pageBytes
    hasChanged = hasChanged || !arrivals.isEmpty
    deadRows += arrivals.count
    return arrivals.sorted { $0.id < $1.id }.map(\.record)
  }

  func apply(_ changes: StoreChanges) throws {
    for record in changes.entries { try record.checkFitsInPostgres() }
    if !changes.removedEntries.isEmpty {
      try add(Query("SELECT malibu.remove_entries($1, $2)", queue, changes.removedEntries))
    }
    try save(changes.entries)
    try change(
      changes.removedLinks,
      by: """
        DELETE FROM malibu.links WHERE ctid = ANY (ARRAY(
          SELECT (SELECT ctid FROM malibu.links WHERE id = k.id AND queue = $1 AND tag || '' = k.tag COLLATE "C")
          FROM unnest($2, $3) AS k (id, tag)))
        """)
    try change(
      changes.links,
      by:
        "INSERT INTO malibu.links SELECT id, $1, tag FROM unnest($2, $3) AS k (id, tag) ON CONFLICT DO NOTHING"
    )
    if case let keys = changes.removedLanes, !keys.isEmpty {
      try add(Query("SELECT malibu.remove_lanes($1, $2, $3)", queue, keys.map(\.name), keys.map(\.owner)))
    }
    try save(changes.lanes)
    try save(changes.marks)
    deadRows += changes.removedLanes.count + changes.lanes.count
    leavesWork = leavesWork || changes.leavesWork
    guard let totals = changes.totals else { return }
    knownTotals = totals
    try add(
      Query(
        "SELECT malibu.save_totals($1, $2, $3, $4, $5)", name, Int64(totals.pending), Int64(totals.setAside),
        totals.bytes, totals.lastID))
  }

  private func statement(for query: EntryQuery) -> Query {
    switch query {
    case .ids(let ids, let withContent):
      return Query("SELECT * FROM malibu.entries_by_id($1, $2, $3)", queue, ids, withContent)
    case .heads(let keys):
      return Query("SELECT * FROM malibu.heads($1, $2, $3)", queue, keys.map(\.name), keys.map(\.owner))
    case .line(let key, let after, let limit):
      let clauses =
        "WHERE queue = $1 AND lane = $2 AND owner = $3 AND in_line AND id + 0 > $4 ORDER BY id + 0 LIMIT $5"
      return Query(Self.entries + clauses, queue, key.name, key.owner, after, Int64(limit: limit))
    case .list(let state, let lane, let owner, let after, let limit):
      let list =
        state == .pending && lane != nil
        ? "in_line AND lane = $3 AND CASE state WHEN $2 THEN true END"
        : "state = $2 AND lane = coalesce($3, lane)"
      let clauses =
        "WHERE queue = $1 AND \(list) AND owner = coalesce($4, owner) AND id + 0 > $5 ORDER BY id + 0 LIMIT $6"
      return Query(Self.entries + clauses, queue, state.rawValue, lane, owner, after, Int64(limit: limit))
    case .newest(let state, let limit):
      let clauses = "WHERE queue = $1 AND state = $2 ORDER BY id + 0 DESC LIMIT $3"
      return Query(Self.entries + clauses, queue, state.rawValue, Int64(limit: limit))
    case .linked(let tag, let before, let limit):
      let clauses = """
        WHERE queue = $1 AND id = ANY (ARRAY(
          SELECT id FROM malibu.links WHERE queue = $1 AND tag = $2 AND id + 0 < $3 ORDER BY id + 0 DESC LIMIT $4))
        ORDER BY id DESC
        """
      return Query(Self.entries + clauses, queue, tag, before, Int64(limit: limit))
    }
  }

  private func lanes(_ query: Query) throws -> [LaneRecord] {
    try run(query).map { row in
      LaneRecord(
        key: LaneKey(name: row.text(0), owner: row.text(1)), line: row.text(2), rank: row.integer(3),
        dueAt: row.real(4), head: row.integer(5), origin: row.text(6), lease: row.text(7), notes: row.data(8))
    }
  }

  /// A parameter cannot be larger than 1 GB, so large entries go in several statements.
  private func save(_ records: [RequestRecord]) throws {
    var rest = records[...]
    while !rest.isEmpty {
      var size = 0
      let page = rest.prefix { record in
        defer { size += (record.content?.count ?? 0) + (record.notes?.count ?? 0) }
        return size < Self.pageBytes
      }
      rest = rest.dropFirst(page.count)
      try add(
        Query(
          "SELECT malibu.save_entries($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)", queue, page.map(\.id),
          page.map(\.state.rawValue), page.map(\.lane.name), page.map(\.lane.owner), page.map(\.isInLine),
          page.map(\.origin), page.map(\.priority), page.map(\.size), page.map(\.notes), page.map(\.content)))
    }
  }

  private func save(_ lanes: [LaneRecord]) throws {
    guard !lanes.isEmpty else { return }
    try add(
      Query(
        "SELECT malibu.save_lanes($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)", queue, lanes.map(\.key.name),
        lanes.map(\.key.owner), lanes.map(\.line), lanes.map(\.rank), lanes.map(\.dueAt), lanes.map(\.head),
        lanes.map(\.origin), lanes.map(\.lease), lanes.map(\.notes)))
  }

  private func save(_ marks: [String: Int64]) throws {
    guard !marks.isEmpty else { return }
    let saving = """
      INSERT INTO malibu.marks SELECT key, $1, value FROM unnest($2, $3) AS k (key, value)
      ON CONFLICT (key, queue) DO UPDATE SET value = excluded.value
      """
    try add(Query(saving, queue, Array(marks.keys), Array(marks.values)))
    // Finding the lowest takes a sort, so it is done about once for every 10,000 marks, whoever writes them.
    guard Int.random(in: 0..<10_000) < marks.count else { return }
    let trimming = """
      DELETE FROM malibu.marks WHERE queue = $1
        AND value < (SELECT value FROM malibu.marks WHERE queue = $1 ORDER BY value DESC LIMIT 1 OFFSET $2)
      """
    try add(Query(trimming, queue, Int64(StoreChanges.markLimit)))
  }

  private func change(_ links: [EntryLink], by text: String) throws {
    if !links.isEmpty { try add(Query(text, queue, links.map(\.id), links.map(\.tag))) }
  }

  private func add(_ change: Query) throws {
    hasChanged = true
    unsent.append(change)
    guard unsent.count >= 64 || unsent.reduce(0, { $0 + $1.bytes.count }) >= Self.pageBytes else { return }
    try reporting { try session.run(exchange(&unsent, with: [])) }
  }

  private func run(_ query: Query) throws -> Rows {
    try reporting { try session.run(exchange(&unsent, with: []) + [query]) }
  }

  /// The rules and the store's callers know only `.storage` errors.
  @discardableResult
  private func reporting(_ roundTrip: () throws -> Rows) throws -> Rows {
    do {
      return try roundTrip()
    } catch let error as PostgresError {
      throw NetworkError.unchanged(by: error)
    }
  }
}

extension Int64 {
  /// PostgreSQL refuses a negative limit.
  fileprivate init(limit: Int) { self.init(Swift.max(0, limit)) }
}

extension RequestRecord {
  static let maxContentSize: Int = 128 << 20

  /// An index refuses a long row. That must not wait to show until a worker writes the entry's lane.
  package func checkFitsInPostgres() throws {
    guard lane.name.utf8.count <= 512, lane.owner.utf8.count <= 1024, origin.utf8.count <= 512 else {
      throw NetworkError(
        kind: .invalidRequest, reason: "its lane, account or host has too long a name for PostgreSQL to index"
      )
    }
    guard content?.count ?? 0 <= Self.maxContentSize else {
      throw NetworkError(kind: .invalidRequest, reason: "it is larger than this store's limit of 128 MiB")
    }
  }
}
