import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport

/// Delivery from PostgreSQL, with the default settings of a cluster on the same machine.
struct FleetSuite: Suite {
  enum Trial: Codable {
    case bareGets(server: URL)
    case deliver(Workload)
    case wake(database: String, server: URL, writes: Int)
  }

  struct Workload: Codable {
    var database: String
    var server: String
    /// How many deliveries are timed, how many come before those, and how many entries wait behind them.
    var timed: Int = 50_000
    var earlier: Int = 2000
    var behind: Int = 2000
    var lanes: Int = 1000
    var workers: Int = 1
    /// A worker has at most 64 requests in flight. The other lanes that it holds hide the time of a commit.
    var concurrentLanes: Int = 1000

    func with(_ change: (inout Workload) -> Void) -> Trial {
      var changed = self
      change(&changed)
      return .deliver(changed)
    }
  }

  let name: String = "fleet"

  func run() async throws -> [Comparison] {
    let cluster = try await Postgres(waitsForDisk: true)
    let nginx = try await Nginx.shared().url
    let usual = Workload(database: cluster.url, server: "\(nginx)/protocol")
    let rates = try await compare(
      "Delivery from PostgreSQL, 64 in flight",
      [
        ("bare libcurl's GETs", .bareGets(server: nginx)), ("1,000 lanes, all held", .deliver(usual)),
        ("1,000 lanes, 64 held", usual.with { $0.concurrentLanes = 64 }),
      ])
    let sizes = try await compare(
      "Delivery from a large queue",
      [
        ("1,000 lanes", .deliver(usual)), ("1,000,000 waiting", usual.with { $0.behind = 1_000_000 }),
        (
          "100,000 lanes",
          usual.with {
            $0.lanes = 100_000
            $0.behind = 150_000
          }
        ),
        ("1,000,000 delivered before", usual.with { $0.earlier = 1_000_000 }),
      ], rounds: 1)
    let slow = try LoopbackServer { _ in [.delay(0.05), .status(204)] }
    var patient = Workload(
      database: cluster.url, server: "\(slow.url)", timed: 2000, earlier: 200, behind: 200)
    patient.concurrentLanes = 16
    let workers = try await compare(
      "Delivery, 50 ms a request, 16 lanes each",
      [("1 worker", .deliver(patient)), ("4 workers", patient.with { $0.workers = 4 })], rounds: 1)
    let pooler = try await cluster.startPooler()
    let wake = try await compare(
      "From a commit to the server",
      [
        ("an idle worker", .wake(database: cluster.url, server: nginx, writes: 100)),
        ("through PgBouncer", .wake(database: pooler.url, server: nginx, writes: 10)),
      ], rounds: 1)
    withExtendedLifetime((cluster, slow, pooler)) {}
    return [rates, sizes, workers, wake]
  }

  func perform(_ trial: Trial) async throws -> Figures {
    switch trial {
    case .bareGets(let server):
      let url = server.appendingPathComponent("1k.json")
      return try await BareCurlLoad(url: url, width: 64, expectedSize: 1024).measure()
    case .deliver(let workload): return try await deliver(workload)
    case .wake(let database, let server, let writes):
      return try await wake(database, sendingTo: server, writes: writes)
    }
  }

  private func deliver(_ workload: Workload) async throws -> Figures {
    let sql = try await emptyDatabase(workload.database)
    let workers = (0..<workload.workers).map { _ in worker(workload.database, lanes: workload.concurrentLanes)
    }
    let watcher = worker(workload.database, lanes: 1).offlineStore
    let total = try fill(watcher, for: workload, through: sql)
    try sql.run("CHECKPOINT")
    func wait(untilPending count: Int) async throws -> Int {
      let end: ContinuousClock.Instant = .now + .seconds(900)
      while .now < end {
        let totals = try watcher.totals()
        guard totals.setAside == 0 else { break }
        if totals.pending <= count { return totals.pending }
        try await Task.sleep(for: .milliseconds(20))
      }
      throw BenchmarkError("Not every entry was delivered.")
    }
    for worker in workers { worker.offlineStore.startAutomaticReplay() }
    let before = try await wait(untilPending: total - workload.earlier)
    let figures = try await Figures {
      let start: ContinuousClock.Instant = .now
      let count = try await before - wait(untilPending: total - workload.earlier - workload.timed)
      return Array(repeating: start.secondsAgo / Double(count), count: count)
    }
    for worker in workers { await worker.offlineStore.stop() }
    return figures
  }

  /// Stores an entry in each lane, and has the server copy those, which takes a tenth of the time of storing all.
  private func fill(_ store: OfflineStore, for workload: Workload, through sql: SQLConnection) throws -> Int {
    let rounds = (workload.earlier + workload.timed + workload.behind + workload.lanes - 1) / workload.lanes
    try sql.run(
      """
      SELECT count(malibu.enqueue('default', 'POST', $1, to_json(repeat('x', 198))::text, n::text))
      FROM generate_series(1, $2) n
      """, [workload.server, "\(workload.lanes)"])
    guard try store.totals().pending == workload.lanes else {
      throw BenchmarkError("Not every entry was stored.")
    }
    try sql.run(
      """
      WITH firsts AS MATERIALIZED (SELECT * FROM malibu.entries) INSERT INTO malibu.entries
      SELECT id + n * 1e9::bigint, state, lane, owner, in_line, origin, priority, size, notes, content, queue
      FROM generate_series(1, $1 - 1) n, LATERAL (SELECT * FROM firsts WHERE n > 0 OFFSET 0) e
      """, ["\(rounds)"])
    try sql.run(
      "UPDATE malibu.queues SET pending = pending * $1, bytes = bytes * $1, last_id = last_id + $1 * 1e9::bigint",
      ["\(rounds)"])
    return rounds * workload.lanes
  }

  /// Times each write from just before its commit until its reply has come. Each follows the last so closely that
  /// a worker which polls has its longest wait.
  private func wake(_ database: String, sendingTo server: URL, writes: Int) async throws -> Figures {
    let sql = try await emptyDatabase(database)
    let api = worker(database, lanes: 8)
    defer { withExtendedLifetime(api) {} }
    let store = api.offlineStore
    let (replies, reply) = AsyncStream<Void>.makeStream()
    store.onDelivery = { _, _ in reply.yield() }
    store.startAutomaticReplay()
    return try await Figures {
      var latencies: [TimeInterval] = []
      for _ in 0..<writes {
        try await Task.sleep(for: .milliseconds(30))
        let start: ContinuousClock.Instant = .now
        try sql.run(store.statement(for: .post("\(server)/protocol")))
        for await _ in replies { break }
        latencies.append(start.secondsAgo)
      }
      return latencies
    }
  }

  private func emptyDatabase(_ url: String) async throws -> SQLConnection {
    let sql = try SQLConnection(url)
    try sql.run("DROP SCHEMA IF EXISTS malibu CASCADE")
    try await PostgresRequestStore(url: url).migrate()
    return sql
  }

  private func worker(_ database: String, lanes: Int) -> Networking<Request> {
    var settings = SessionConfiguration.ephemeral
    settings.maxConnectionsPerHost = 64
    settings.offline.store = PostgresRequestStore(url: database)
    settings.offline.maxConcurrentLanes = lanes
    return Networking(sessionConfiguration: settings)
  }
}
