import Foundation
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

@testable import MalibuPostgres

@Suite(.enabled(if: Postgres.isAvailable), .timeLimit(.minutes(3))) struct SchemaTests {
  @Test func keepsTheContract() async throws {
    let url = try await Postgres.shared().url
    try await RequestStoreContract { Fleet(url: url).store() }.verify()
  }

  @Test func manyStoresMakeItAtOnceAndAStatementIsAFirstUse() async throws {
    let fleet = try await Fleet(ownDatabase: true)
    let statements = (0..<6).map { _ in
      onThread {
        try SQLConnection(fleet.url).run(
          fleet.producer().offlineStore.statement(for: .post("http://127.0.0.1/")))
      }
    }
    _ = try await when(statements).value
    #expect(try fleet.producer().offlineStore.totals().pending == 6)
  }

  @Test func statementsThatRaceTheFirstWaitForTheSchema() async throws {
    let fleet = try await Fleet(ownDatabase: true)
    let store = fleet.producer().offlineStore
    let connections = try (0..<6).map { _ in try SQLConnection(fleet.url) }
    let statements = connections.map { sql in
      onThread { try sql.run(store.statement(for: .post("http://127.0.0.1/"))) }
    }
    _ = try await when(statements).value
    #expect(try store.totals().pending == 6)
  }

  @Test func aTaskWaitsForASchemaThatIsBeingMade() async throws {
    let fleet = try await Fleet(ownDatabase: true)
    let sql = try SQLConnection(fleet.url)
    try sql.run("SELECT pg_advisory_lock(\(Migrator.schemaLock), 0)")
    let store = fleet.producer().offlineStore
    let waiters =
      "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
    try await eventually { try !sql.run(waiters).isEmpty }
    // Longer than a task waits for a database that says nothing.
    let release = onThread { try sql.run("SELECT pg_advisory_unlock_all() FROM pg_sleep(1.1)") }
    try SQLConnection(fleet.url).run(store.statement(for: .post("http://127.0.0.1/")))
    _ = try await release.value
    #expect(try store.totals().pending == 1)
  }

  @Test func aStoreThatCouldNotMakeItTriesAgainByItself() async throws {
    let cluster = try await Postgres.shared()
    let name = "late_\(UInt64.random(in: .min ... .max))"
    let store = Fleet(url: cluster.url(database: name)).producer().offlineStore
    let statement = try store.statement(for: .post("http://127.0.0.1/"))
    try SQLConnection(cluster.url).run("CREATE DATABASE \(name)")
    let sql = try SQLConnection(cluster.url(database: name))
    try await eventually { (try? sql.run(statement)) != nil }
    #expect(try store.totals().pending == 1)
  }

  @Test func migratesBesideLiveWorkersWhichThenRefuseTheNewerSchema() async throws {
    let fleet = try await Fleet(ownDatabase: true)
    let server = try LoopbackServer { _ in .status(204) }
    try await fleet.connect().run(
      "select malibu.enqueue($1, 'POST', $2, lane => (n % 20)::text) from generate_series(1, 300) n",
      [fleet.queue, server.url.absoluteString])
    let workers = (0..<2).map { _ in fleet.worker { $0.offline.lease = 1 } }
    try await server.waitForRequests(20)

    var migrator = Migrator()
    migrator.steps.append(["lanes", "entries", "queues", "links"].map { "LOCK TABLE malibu.\($0)" })
    let newer = PostgresRequestStore(url: fleet.url, queue: fleet.queue, keepsTime: true, migrator: migrator)
    try await newer.migrate()
    for api in [workers[0], fleet.client()] {
      let error = try await storageError { try await api.enqueue(.write("late", to: server)) }
      #expect(error.reason.contains("schema malibu has version 2"))
    }
    let successor = fleet.worker { $0.offline.store = newer }
    try await eventually { try successor.offlineStore.totals().pending == 0 }
    #expect(Set(server.requests.map { $0.headers["Idempotency-Key"] }).count == 300)
    #expect(try await !Postgres.shared().log.contains("deadlock"))
  }

  @Test func aRoleThatMayNotMakeItIsToldToMigrateAndThenWorks() async throws {
    let cluster = try await Postgres.shared()
    let name = try cluster.makeDatabase()
    let admin = try SQLConnection(cluster.url(database: name))
    try admin.run("CREATE ROLE \(name) LOGIN PASSWORD '\(Postgres.password)'")
    let server = try LoopbackServer { _ in .status(204) }
    let api = Fleet(url: cluster.url(user: name, database: name)).producer()
    let error = try await storageError { try await api.enqueue(.write("early", to: server)) }
    #expect(error.reason.contains("malibu-outbox migrate"))

    try await PostgresRequestStore(url: cluster.url(database: name)).migrate()
    for grant in [
      "USAGE ON SCHEMA", "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA",
      "UPDATE ON ALL SEQUENCES IN SCHEMA",
    ] {
      try admin.run("GRANT \(grant) malibu TO \(name)")
    }
    try await api.enqueue(.write("late", to: server))
    api.offlineStore.isPaused = false
    #expect(try await api.offlineStore.drain(timeout: 60).remaining == 0)
    #expect(server.paths == ["/late"])
  }

  @Test func aBadURLOrQueueIsAnErrorThatHidesThePassword() async throws {
    let closed = try LoopbackServer.ReservedPort()
    let port = try await Postgres.shared().port
    let urls = [
      "postgresql://app:hunter2@127.0.0.1:\(closed.port)/shop",
      "postgresql://postgres:hunter2@127.0.0.1:\(port)/",
      "postgresql://app:hunter2%zz@127.0.0.1:\(closed.port)/",
      "postgresql://app:a@hunter2@127.0.0.1:\(closed.port)/",
      "postgresql://127.0.0.1:hunter2/a@127.0.0.1/", "mysql://app:hunter2@127.0.0.1/", "",
    ]
    for url in urls {
      let error = try await storageError {
        try await Fleet(url: url).client().enqueue(.post("http://127.0.0.1/"))
      }
      var shown = "\(error)"
      dump((error, Fleet(url: url).store()), to: &shown)
      #expect(!shown.contains("hunter2"))
    }
    for queue in ["", "a\0b", String(repeating: "q", count: 201)] {
      let error = try await storageError {
        try await PostgresRequestStore(url: urls[0], queue: queue).migrate()
      }
      #expect(error.reason.contains("queue"))
    }
  }
}
