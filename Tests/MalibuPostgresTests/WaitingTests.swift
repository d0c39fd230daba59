import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

/// What callers do while the database does not answer. Holding a lock on its tables makes it hang.
@Suite(.enabled(if: Postgres.isAvailable), .timeLimit(.minutes(3))) struct WaitingTests {
  /// More than Swift concurrency has threads.
  private static let many: Int = 4 * ProcessInfo.processInfo.activeProcessorCount + 20

  let fleet: Fleet
  let sql: SQLConnection
  let server: LoopbackServer

  init() async throws {
    fleet = try await Fleet(ownDatabase: true)
    sql = try await fleet.connect()
    server = try LoopbackServer { _ in .status(204) }
  }

  /// A call in `body` that waited for the database would fail when its time is up.
  private func whileHanging<Value>(_ body: () async throws -> Value) async throws -> Value {
    try sql.run("BEGIN")
    try sql.run("LOCK TABLE malibu.queues")
    let value = try await body()
    try sql.run("COMMIT")
    return value
  }

  private func write(_ path: String, _ policy: StorePolicy = .durable, lane: String = "") -> Request {
    var request = Request.write(path, to: server, lane: lane)
    request.storePolicy = policy
    return request
  }

  @Test func noCallHoldsACooperativeThread() async throws {
    let metrics = MetricsRecorder()
    let api = fleet.client { $0.observers = [metrics] }
    try await api.offlineStore.perform { try $0.totals() }
    let (replies, counts) = try await whileHanging {
      let counts = (0..<Self.many).map { _ in
        Task { try await api.offlineStore.perform { try $0.failed().count } }
      }
      let calls = (0..<Self.many).map { number in
        Task {
          _ = try api.offlineStore.statement(for: write("unused"))
          #expect(!metrics.prometheusText().contains("malibu_outbox_pending_requests{"))
          return [StorePolicy.durable, .offline].map {
            api.request(write("\(number)", $0, lane: "\($0)\(number)"))
          }
        }
      }
      var replies: [NetworkPromise] = []
      for call in calls { replies += try await call.value }
      #expect(replies.allSatisfy { $0.result == nil } && server.requests.isEmpty)
      return (replies, counts)
    }
    #expect(try await when(replies).value.allSatisfy { $0.statusCode == 204 })
    for count in counts { #expect(try await count.value == 0) }
    #expect(server.requests.count == 2 * Self.many)
  }

  @Test func callsFromOneThreadKeepTheirOrderBehindArrivals() async throws {
    try sql.run(
      "select malibu.enqueue($1, 'POST', $2, lane => 'other', not_before => now() + '1 day') from generate_series(1, 2100)",
      [fleet.queue, "\(server.url)/"])
    let api = fleet.client()
    var first = write("0")
    first.delivery.notBefore = Date() + 3600
    try await whileHanging {
      api.request(first)
      for number in 1..<520 { api.request(write("\(number)", number % 3 == 0 ? .offline : .durable)) }
    }
    try await api.enqueue(write("520"))
    let stored = try await api.offlineStore.perform { try $0.pending(lane: "").map(\.request.resource) }
    #expect(stored == (0...520).map { "\(server.url)/\($0)" } && server.requests.isEmpty)
  }

  @Test func aCancelledCallIsStoredAndNotSent() async throws {
    let api = fleet.client()
    let replies = try await whileHanging {
      let replies = ["a", "b"].map { api.request(write($0)) }
      api.cancelAllRequests()
      return replies
    }
    await api.offlineStore.stop()
    for reply in replies { await #expect(throws: CancellationError.self) { try await reply.value } }
    let stored = try fleet.producer().offlineStore.pending()
    #expect(stored.map(\.mayHaveArrived) == [false, false] && server.requests.isEmpty)
    #expect(try await api.replay().value.delivered.count == 2)
  }

  @Test func aDrainIncludesWhatIsStillBeingStored() async throws {
    let api = fleet.client()
    let report = try await whileHanging {
      for number in 0..<600 { api.request(write("\(number)", lane: "\(number % 50)")) }
      return Task { try await api.offlineStore.drain(timeout: 120) }
    }
    #expect(try await report.value.remaining == 0 && server.requests.count == 600)
  }

  @Test func aFailureToStoreReachesThePromiseOrElseTheLog() async throws {
    let api = fleet.client { $0.offline.limits.maxEntries = 0 }
    let lines = Locked<[String]>([])
    api.logger.level = .error
    api.logger.output = LogOutput { line in lines.withLock { $0.append(line) } }
    let reply = try await whileHanging {
      api.request(write("cancelled")).cancel()
      return api.request(write("awaited"))
    }
    _ = try await storageError { _ = try await reply.value }
    try await eventually { lines.value.contains { $0.contains("/cancelled") } }
  }

  @Test func gaugesAreAsOfTheLastReading() async throws {
    let metrics = MetricsRecorder()
    let api = fleet.producer { $0.observers = [metrics] }
    func shows(_ count: Int) -> Bool {
      metrics.prometheusText().split(separator: "\n").contains {
        $0.hasPrefix("malibu_outbox_pending_requests{") && $0.hasSuffix(" \(count)")
      }
    }
    try await api.enqueue(write("a"))
    await metrics.refresh()
    #expect(shows(1))
    try await api.enqueue(write("b"))
    try await eventually { shows(2) }
  }
}
