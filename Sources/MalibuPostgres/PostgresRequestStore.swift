import Foundation

/// Keeps an outbox in PostgreSQL 14 or later, where any number of processes on any machine share it.
///
/// It has at most three connections, and one more for each client that replays automatically. The schema `malibu`
/// is made or migrated on first use, or in the background as soon as a client has the store.
public final class PostgresRequestStore: SharedRequestStore {
  static let maxQueueLength: Int = 200
  /// How long a call goes on trying for the queue's lock.
  private static let lockLimit: TimeInterval = 15
  private static let preparationLimit: TimeInterval = 5
  /// How long a task waits to hear whether the schema is there.
  private static let lookUpLimit: TimeInterval = 1
  /// How many dead rows are worth a vacuum.
  private static let vacuumInterval: Int = 50_000

  private struct State {
    var isMigrated: Bool = false
    /// How long a writer may keep the others waiting while it does nothing.
    var patience: TimeInterval = 5
    var deadRows: Int = 0
    var isVacuuming: Bool = false
    var preparationStart: Instant?
    var wasSchemaMissing: Bool = false
  }

  /// The queue's name. Queues with different names do not see each other.
  public let queue: String

  /// It is `nil`, so a file's bytes are stored in its entry.
  public let folder: URL? = nil

  private let pool: SessionPool
  private let migrator: Migrator
  private let keepsTime: Bool
  private let state = Locked(State())
  /// Not empty during the first attempt to prepare the schema.
  private let firstPreparation = DispatchGroup()

  /// Creates a store, without connecting.
  /// - Parameters:
  ///   - url: A `postgresql://` URL. libpq takes what it leaves out from the `PG…` variables and `~/.pgpass`.
  ///   - queue: A name of 1 to 200 bytes.
  public convenience init(url: String, queue: String = "default") {
    self.init(url: url, queue: queue, keepsTime: true)
  }

  /// Without `keepsTime` its clients use their own clocks, which a test can move.
  package convenience init(url: String, queue: String, keepsTime: Bool) {
    self.init(url: url, queue: queue, keepsTime: keepsTime, migrator: Migrator())
  }

  init(url: String, queue: String, keepsTime: Bool, migrator: Migrator) {
    pool = SessionPool(url: url)
    self.queue = queue
    self.keepsTime = keepsTime
    self.migrator = migrator
  }

  /// Makes or migrates the schema now, without blocking a thread. It is safe beside live workers.
  public func migrate() async throws {
    try await withCheckedThrowingContinuation { (caller: CheckedContinuation<Void, any Error>) in
      Workers.startTask { Workers.whileBlocked { caller.resume(with: Result { try self.migrateNow() }) } }
    }
  }

  /// Has `body` read the rows as they are at one moment.
  public func read(_ body: (any StoreTransaction) throws -> Void) throws {
    // Only beginning is tried again. What `body` has done with the rows, such as exporting them, cannot be undone.
    let outcome: Result<Void, any Error> = try withSession { session in
      let transaction = try begin(on: session, patience: nil)
      return Result<Void, any Error> { try body(transaction) }
    }
    try outcome.get()
  }

  /// Runs `body` while no other write to the queue runs, and returns once its changes are durable.
  public func write(creating: Bool, _ body: (any StoreTransaction) throws -> Void) throws {
    try withSession { session in
      let transaction = try begin(on: session, patience: state.withLock { $0.patience })
      try body(transaction)
      try transaction.commit()
      vacuumIfDue(adding: transaction.deadRows)
    }
  }

  /// Whether there is an arrival, or a lane in one of these lines is due. It takes one query.
  public func hasWork(in lines: [LaneLine]) throws -> Bool {
    let horizon: Double? = keepsTime ? nil : .infinity
    let query = Query(
      "SELECT malibu.has_work($1, $2, $3, $4)", queue, lines.map(\.name), lines.map(\.owner), horizon)
    return try withSession { try $0.run([query]).map { $0.flag(0) }.contains(true) }
  }

  /// Listens on a connection of its own, unless that leads to a pooler.
  package func listen(_ wake: @escaping @Sendable () -> Void) -> any AnyObject & Sendable {
    Listener(queue: queue, pool: pool, wake: wake)
  }

  package static func isURL(_ text: String) -> Bool {
    text.hasPrefix("postgresql://") || text.hasPrefix("postgres://")
  }

  /// Whether anything was ever stored in the queue, or a worker has run on it. It does not make the schema.
  package func exists() throws -> Bool {
    guard try withSession(migrating: false, migrator.installedVersion) > 0 else { return false }
    let text = """
      SELECT EXISTS (SELECT FROM malibu.queues WHERE name = $1) OR EXISTS (SELECT FROM malibu.arrivals WHERE queue = $1)
      """
    return try withSession { try $0.run([Query(text, queue)]).map { $0.flag(0) }.contains(true) }
  }

  /// Makes or migrates the schema, and gives its version.
  @discardableResult
  package func migrateNow() throws -> Int64 {
    state.withLock { $0.isMigrated = false }
    return try withSession { _ in migrator.version }
  }

  package func serve(leasesOf length: TimeInterval) {
    // Leases are renewed when a third has passed, so the others' leases outlast a frozen writer.
    state.withLock { $0.patience = min($0.patience, max(1, length / 6)) }
  }

  /// Makes the schema on a thread of its own, which tries again until it succeeds or the store is released.
  package func prepare() {
    let isFirst = state.withLock { state in
      guard state.preparationStart == nil, !state.isMigrated else { return false }
      state.preparationStart = .now
      firstPreparation.enter()
      return true
    }
    guard isFirst else { return }
    Thread.detachNewThread { [weak self, firstPreparation] in
      var isDone = self?.migrateUnlessDone() ?? true
      firstPreparation.leave()
      var pause: TimeInterval = 0.25
      while !isDone {
        Thread.sleep(forTimeInterval: pause)
        pause = min(2 * pause, 10)
        isDone = self?.migrateUnlessDone() ?? true
      }
    }
  }

  func checkQueueName() throws {
    guard (1...Self.maxQueueLength).contains(queue.utf8.count), !queue.utf8.contains(0) else {
      throw NetworkError.postgres("the queue needs a name of 1 to \(Self.maxQueueLength) bytes, with no NUL")
    }
  }

  /// A statement runs on the caller's connection, which may work where the store's does not, and reports a missing
  /// schema itself. So a failure here is no reason to withhold it, or to make later callers wait.
  func awaitFirstPreparation() {
    guard let start = state.withLock({ $0.isMigrated ? nil : $0.preparationStart }) else { return }
    func wait(upTo limit: TimeInterval) {
      _ = firstPreparation.wait(timeout: .now() + max(0, limit - (.now - start)))
    }
    wait(upTo: Self.lookUpLimit)
    // Swift concurrency has few threads, so a task goes on waiting only if its statement would be sure to fail.
    let isInTask = withUnsafeCurrentTask { $0 != nil }
    if !isInTask || state.withLock({ $0.wasSchemaMissing }) { wait(upTo: Self.preparationLimit) }
  }

  /// Gives whether the schema is there.
  private func migrateUnlessDone() -> Bool {
    state.withLock { $0.isMigrated } || (try? withSession { _ in }) != nil
  }

  private func begin(on session: Session, patience: TimeInterval?) throws -> PostgresTransaction {
    let transaction = try PostgresTransaction(
      on: session, queue: queue, patience: patience, keepsTime: keepsTime)
    try migrator.refuseIfNewer(transaction.schemaVersion)
    return transaction
  }

  /// Runs `body`, and again after a failure that has changed nothing and may well have passed.
  private func withSession<Value>(migrating: Bool = true, _ body: (Session) throws -> Value) throws -> Value {
    try checkQueueName()
    let start: Instant = .now
    var repeats = 2
    while true {
      do {
        return try pool.withSession { session in
          if migrating, !state.withLock({ $0.isMigrated }) {
            try migrator.migrate(on: session) { state.withLock { $0.wasSchemaMissing = true } }
            if session.isInTransaction { try session.run([Query("ROLLBACK")]) }
            state.withLock { $0.isMigrated = true }
          }
          return try body(session)
        }
      } catch {
        guard let cause = error as? PostgresError ?? (error as? NetworkError)?.failureOfQuery else {
          throw error
        }
        if cause.isLockTimeout, .now - start < Self.lockLimit {
          evictFrozenWriter()
          continue
        }
        if cause.isMissingObject { state.withLock { $0.isMigrated = false } }
        guard repeats > 0, cause.isWorthRepeating || cause.isMissingObject else {
          throw NetworkError.unchanged(by: cause)
        }
        repeats -= 1
      }
    }
  }

  /// The server ends a transaction that stands idle, but not one whose client has stopped in the middle of a message.
  private func evictFrozenWriter() {
    let text = """
      SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
      WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
        AND classid = \(Migrator.queueLocks) AND objid = hashtext($1)::oid AND objsubid = 2
        AND wait_event_type = 'Client' AND state = 'active' AND query_start < now() - $2 * interval '1 second'
      """
    let patience = state.withLock { $0.patience }
    // Another role's session cannot be ended, and then the wait goes on to its limit.
    _ = try? pool.withSession { try $0.run([Query(text, queue, patience)]) }
  }

  /// Each claim steps over the dead rows at the front of a line, and autovacuum comes only once a minute. For a role
  /// that does not own the tables, the server skips this.
  private func vacuumIfDue(adding deadRows: Int) {
    let isDue = state.withLock { state in
      state.deadRows += deadRows
      guard state.deadRows >= Self.vacuumInterval, !state.isVacuuming else { return false }
      state.deadRows = 0
      state.isVacuuming = true
      return true
    }
    guard isDue else { return }
    Thread.detachNewThread { [pool, state] in
      _ = try? pool.withSession { try $0.run([Query("VACUUM (SKIP_LOCKED) malibu.lanes, malibu.arrivals")]) }
      state.withLock { $0.isVacuuming = false }
    }
  }
}

extension PostgresRequestStore: CustomReflectable {
  /// Its queue, without the URL, which may hold a password.
  public var customMirror: Mirror { Mirror(self, children: ["queue": queue]) }
}
