import Foundation
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

@testable import MalibuPostgres

/// Several workers on one queue, and what happens when one of them or the database fails.
@Suite(.enabled(if: Postgres.isAvailable), .timeLimit(.minutes(3))) struct WorkerTests {
  /// Its first reply waits for `gate`.
  private func server(holdingFirstFor gate: LoopbackServer.Gate, thenAnswering status: Int = 204) throws
    -> LoopbackServer
  {
    let isFirst = Locked(true)
    return try LoopbackServer { _ in
      isFirst.withLock { exchange(&$0, with: false) } ? [.wait(for: gate), .status(status)] : .status(204)
    }
  }

  @Test func workersShareTheLanes() async throws {
    let fleet = try await Fleet()
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .status(204)] }
    let workers = (0..<3).map { _ in fleet.worker { $0.offline.maxConcurrentLanes = 2 } }
    let producer = fleet.producer()
    for number in 0..<12 {
      try await producer.enqueue(.write("\(number)", to: server, lane: "\(number % 6)"))
    }
    #expect(try await Set(server.waitForRequests(6).map(\.path)) == Set((0..<6).map { "/\($0)" }))
    gate.open()
    try await eventually { try workers[0].offlineStore.totals().pending == 0 }
    #expect(server.requests.count == 12)
    withExtendedLifetime(workers) {}
  }

  @Test func aWideWorkerSettlesOneResultAmongManySlowOnesAndGivesAllItsLanesBack() async throws {
    let fleet = try await Fleet()
    let gate = LoopbackServer.Gate()
    let slow = try LoopbackServer { _ in [.wait(for: gate), .status(204)] }
    let quick = try LoopbackServer { _ in .status(204) }
    let sql = try await fleet.connect()
    try sql.run(
      "select malibu.enqueue($1, 'POST', $2, lane => n::text) from generate_series(1, 400) n",
      [fleet.queue, "\(slow.url)/"])
    let producer = fleet.producer()
    for path in ["a", "b", "c"] { try await producer.enqueue(.write(path, to: quick)) }
    let api = fleet.worker { settings in
      settings.offline.maxConcurrentLanes = 500
      settings.maxConnectionsPerHost = 4
    }
    #expect(try await quick.waitForRequests(3).map(\.path) == ["/a", "/b", "/c"])
    await api.offlineStore.stop()
    let leased =
      "select count(*) from malibu.lanes, malibu.queues q where queue = q.id and q.name = $1 and lease <> ''"
    #expect(try sql.run(leased, [fleet.queue]) == ["0"])
    gate.open()
  }

  @Test(arguments: [SIGKILL, SIGSTOP]) func aSilentWorkersLaneIsTakenOverAndItSettlesNothing(signal: Int32)
    async throws
  {
    let fleet = try await Fleet()
    let gate = LoopbackServer.Gate()
    let server = try server(holdingFirstFor: gate, thenAnswering: 400)
    let producer = fleet.producer()
    for path in ["a", "b"] { try await producer.enqueue(.write(path, to: server)) }
    let silent = try fleet.workerProcess(lease: 2)
    try await server.waitForRequests(1)
    silent.kill(signal)
    gate.open()

    // The successor keeps the entry in the store while the other wakes up with its refusal.
    let successor = fleet.client { $0.offline.lease = 2 }
    let woken = Promise<Void>()
    successor.offlineStore.onDelivery = { _, _ in try await woken.value }
    successor.offlineStore.startAutomaticReplay()
    try await server.waitForRequests(2)
    silent.kill(SIGCONT)
    silent.kill(SIGTERM)
    try await silent.waitForExit()
    woken.resolve()
    try await eventually { try producer.offlineStore.totals().pending == 0 }
    #expect(try server.paths == ["/a", "/a", "/b"] && successor.offlineStore.failed().isEmpty)
    #expect(Set(server.requests.map { $0.headers["Idempotency-Key"] }).count == 2)
  }

  @Test func aSlowRequestRenewsItsLeaseAndAStoppedWorkerGivesItBack() async throws {
    let fleet = try await Fleet()
    let server = try server(holdingFirstFor: LoopbackServer.Gate())
    let first = fleet.worker { $0.offline.lease = 6 }
    try await first.enqueue(.write("slow", to: server))
    try await server.waitForRequests(1)
    let second = fleet.worker()
    let store = fleet.store()
    func lane() throws -> LaneRecord? {
      var lane: LaneRecord?
      try store.read { lane = try $0.lanes(.keys([LaneKey(name: "", owner: "")])).first }
      return lane
    }
    let leased = try #require(try lane())
    try await eventually { try lane()?.dueAt ?? 0 > leased.dueAt }
    #expect(try lane()?.lease == leased.lease && server.requests.count == 1)
    await first.offlineStore.stop()
    #expect(try lane()?.lease != leased.lease)
    try await eventually { try second.offlineStore.totals().pending == 0 }
    #expect(server.paths == ["/slow", "/slow"])
  }

  @Test func aWriterThatFreezesLosesTheLockAndChangesNothing() async throws {
    let fleet = try await Fleet()
    let frozen = fleet.store()
    frozen.serve(leasesOf: 1)
    let hasLock = Promise<Void>()
    let thaw = DispatchSemaphore(value: 0)
    let write = onThread {
      var seen: [Int] = []
      try frozen.write(creating: true) { rows in
        seen.append(try rows.totals().pending)
        var changes = StoreChanges()
        changes.marks["run \(seen.count)"] = 1
        try rows.apply(changes)
        guard seen.count == 1 else { return }
        _ = try rows.marks([])
        hasLock.resolve()
        thaw.wait()
      }
      return seen
    }
    try await hasLock.value
    try await fleet.producer().enqueue(.post("http://127.0.0.1/"))
    thaw.signal()
    #expect(try await write.value == [0, 1])
    var marks: [String: Int64] = [:]
    try frozen.read { marks = try $0.marks(["run 1", "run 2"]) }
    #expect(marks == ["run 2": 1])
  }

  @Test func aWriterThatStopsInTheMiddleOfAMessageIsEvicted() async throws {
    let fleet = try await Fleet()
    // A COPY that gets no data is active, and waits for its client.
    let stuck = try await fleet.connect()
    try stuck.run("BEGIN")
    try stuck.run("SELECT malibu.open($1, 1000)", [fleet.queue])
    try stuck.run("CREATE TEMPORARY TABLE sink (n integer)")
    _ = try? stuck.run("COPY sink FROM STDIN")
    try await fleet.producer { $0.offline.lease = 1 }.enqueue(.post("http://127.0.0.1/"))
    #expect(throws: SQLConnection.Failure.self) { try stuck.run("SELECT 1") }
  }

  @Test func aCommitWhoseFateIsUnknownSaysSoAndIsNotRepeated() async throws {
    let fleet = try await Fleet(ownDatabase: true)
    try await fleet.connect().run(
      "CREATE OR REPLACE FUNCTION malibu.flush() RETURNS void LANGUAGE sql AS 'SELECT pg_terminate_backend(pg_backend_pid())'"
    )
    let api = fleet.producer()
    let error = try await storageError { try await api.enqueue(.post("http://127.0.0.1/")) }
    #expect(error.reason.contains("unknown whether"))
    #expect(try api.offlineStore.totals().pending == 1)
  }

  @Test func aReadThatLosesItsConnectionFailsAndIsNotRepeated() async throws {
    let fleet = try await Fleet(ownDatabase: true)
    let sql = try await fleet.connect()
    let store = fleet.store()
    let cut = """
      SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
      WHERE datname = current_database() AND state = 'idle in transaction'
      """
    var runs = 0
    _ = try await storageError {
      try store.read { rows in
        runs += 1
        if runs == 1 { try sql.run(cut) }
        _ = try rows.marks(["any"])
      }
    }
    #expect(runs == 1)
  }

  @Test func aConnectionToAStandbyIsRefusedOrMadeAgain() async throws {
    let cluster = try await Postgres.shared()
    let name = try cluster.makeDatabase()
    let fleet = Fleet(url: cluster.url(database: name))
    let admin = try await fleet.connect()
    try admin.run("ALTER DATABASE \(name) SET default_transaction_read_only = on")
    let error = try await storageError { try await fleet.store().migrate() }
    #expect(error.reason.contains("read-only"))

    // Only the connections that are made by now stay read-only.
    let lenient = Fleet(url: fleet.url + "&target_session_attrs=any")
    let store = lenient.store()
    try await store.migrate()
    try admin.run("ALTER DATABASE \(name) RESET default_transaction_read_only")
    let api = lenient.producer { $0.offline.store = store }
    try await api.enqueue(.post("http://127.0.0.1/"))
    #expect(try api.offlineStore.totals().pending == 1)
  }

  @Test func listenersHearCommitsOfTheirQueueAndLetGoOfTheirConnection() async throws {
    let fleet = try await Fleet(ownDatabase: true)
    let sql = try await fleet.connect()
    let wakes = Locked(0)
    var listener: AnyObject? = fleet.store().listen { wakes.withLock { $0 += 1 } }
    try await eventually { wakes.value == 1 }
    try sql.run("select malibu.enqueue('another', 'POST', 'http://127.0.0.1/')")
    try sql.run("select malibu.enqueue($1, 'POST', 'http://127.0.0.1/')", [fleet.queue])
    try await eventually { wakes.value == 2 }
    try await fleet.producer().enqueue(.post("http://127.0.0.1/"))
    try await eventually { wakes.value == 3 }
    withExtendedLifetime(listener) {}
    listener = nil
    try await eventually { try sql.run(Self.sessions) == ["0"] }
  }

  @Test func anIdleWorkerMakesOneQueryASecondOnFewConnections() async throws {
    let cluster = try await Postgres.shared()
    let name = try cluster.makeDatabase()
    let fleet = Fleet(url: cluster.url(database: name))
    let sql = try await fleet.connect()
    try sql.run("ALTER DATABASE \(name) SET log_statement = 'all'")
    let api = fleet.worker()
    var later = Request.post("http://127.0.0.1/")
    later.delivery.notBefore = Date() + 3600
    let writes = (0..<50).map { _ in Promise { [later] in try await api.enqueue(later) } }
    _ = try await when(
      writes + (0..<10).map { _ in onThread { try api.offlineStore.pending() }.then { _ in writes[0] } }
    ).value
    #expect(try Int(sql.run(Self.sessions)[0]) ?? .max <= SessionPool.size + 1)

    func isQuiet() -> Bool {
      let last = cluster.log.split(separator: "\n").filter { $0.contains("LOG:  execute") }.suffix(2)
      return last.count == 2 && last.allSatisfy { $0.contains("malibu.has_work") }
    }
    try await eventually(isQuiet)
    let start: ContinuousClock.Instant = .now
    let before = cluster.log.ranges(of: "LOG:  execute").count
    try await eventually { cluster.log.ranges(of: "LOG:  execute").count >= before + 3 }
    #expect(.now - start >= .seconds(1.9) && isQuiet())
    withExtendedLifetime(api) {}
  }

  @Test func worksThroughPgBouncerInTransactionMode() async throws {
    let pooler = try await Postgres.shared().startPooler()
    let database = try await Postgres.shared().makeDatabase()
    let fleet = Fleet(url: pooler.url.replacing("/postgres?", with: "/\(database)?"))
    try await RequestStoreContract { Fleet(url: fleet.url).store() }.verify()
    let server = try LoopbackServer { _ in .status(204) }
    let workers = [fleet.worker(), fleet.worker()]
    let sql = try await fleet.connect()
    for number in 0..<20 {
      try sql.run(workers[0].offlineStore.statement(for: .write("\(number)", to: server)))
    }
    try await server.waitForRequests(20)
    #expect(server.paths == (0..<20).map { "/\($0)" })
    // Nothing is left on the server connections, which the app shares.
    for _ in 0..<6 {
      #expect(try sql.run("SELECT pg_listening_channels()").isEmpty)
      #expect(try sql.run("SHOW enable_seqscan") + sql.run("SHOW synchronous_commit") == ["on", "on"])
    }
    withExtendedLifetime((pooler, workers)) {}
  }

  @Test func aCrashOfTheDatabaseLosesNothingAndNeedsNoRestart() async throws {
    let cluster = try await Postgres()
    let fleet = Fleet(url: cluster.url)
    let gate = LoopbackServer.Gate()
    let server = try server(holdingFirstFor: gate)
    let api = fleet.worker()
    for path in ["a", "b"] { try await api.enqueue(.write(path, to: server)) }
    try await server.waitForRequests(1)
    try await cluster.stop(crashing: true)
    gate.open()
    let error = try await storageError { try await api.enqueue(.write("lost", to: server)) }
    #expect(error.reason.contains("nothing has changed") && !"\(error)".contains(Postgres.password))

    try await cluster.start()
    try SQLConnection(fleet.url).run(api.offlineStore.statement(for: .write("c", to: server)))
    try await server.waitForRequests(3)
    #expect(server.paths == ["/a", "/b", "/c"])
    let listening = "SELECT count(*) FROM pg_stat_activity WHERE query = 'LISTEN malibu'"
    try await eventually { try SQLConnection(fleet.url).run(listening) == ["1"] }
    withExtendedLifetime(api) {}
  }

  private static let sessions: String =
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'malibu'"
}
