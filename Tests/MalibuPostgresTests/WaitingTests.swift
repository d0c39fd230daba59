import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

@testable import MalibuOutbox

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

  private func withDeadline(_ given: Request) -> Request {
    var request = given
    request.deadline = 5
    return request
  }

  private func expectStoringGoesOn(_ reply: NetworkPromise, advancing clock: ManualClock) async throws {
    try await eventually {
      clock.advance(by: 1)
      return reply.result != nil
    }
    let error = try await #require(throws: NetworkError.self) { try await reply.value }
    #expect(error.kind == .timedOut && error.reason.contains("storing the request goes on"))
    #expect(error.wasSent && !error.isStored)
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

  @Test func aTaskGetsItsStatementFromAClientThatCannotCheckTheSchema() async throws {
    try sql.run("BEGIN")
    try sql.run("LOCK TABLE malibu.version")
    let store = fleet.producer().offlineStore
    let patient = onThread { try store.statement(for: write("thread")) }
    let statement = try store.statement(for: write("task"))
    #expect(patient.result == nil)
    try sql.run(statement)
    try sql.run("COMMIT")
    _ = try await patient.value
    #expect(try await store.perform { try $0.totals().pending } == 1)
  }

  @Test(arguments: [NetworkingMode.async, .sync])
  func stopStoresWhatWouldHaveGoneAtOnce(mode: NetworkingMode) async throws {
    let api = fleet.client(mode: mode)
    let stopped = try await whileHanging {
      for path in ["a", "b"] { api.request(write(path, .offline, lane: path)) }
      return api.offlineStore.outbox.stop()
    }
    try await stopped.value
    #expect(try fleet.producer().offlineStore.totals().pending == 2 && server.requests.isEmpty)
  }

  @Test(arguments: [NetworkingMode.async, .sync], [StorePolicy.durable, .offline])
  func aDeadlineEndsTheWaitAndStoringGoesOn(mode: NetworkingMode, policy: StorePolicy) async throws {
    let clock = ManualClock()
    let api = fleet.client(mode: mode) { $0.clock = clock }
    try await whileHanging {
      let reply = api.request(withDeadline(write("late", policy)))
      try await expectStoringGoesOn(reply, advancing: clock)
      #expect(try await api.request(.get("\(server.url)/next")).value.statusCode == 204)
    }
    #expect(try await server.waitForRequests(2).map(\.path) == ["/next", "/late"])
  }

  @Test(arguments: [false, true])
  func aDeadlineEndsTheWaitToStoreAFailedAttempt(failsEarlier: Bool) async throws {
    let clock = ManualClock()
    let api = fleet.client { $0.clock = clock }
    let gate = Promise<Promise<Void>>()
    api.middleware = { gate.resolve($0) }
    let reply = api.request(withDeadline(write("late", .offline)))
    let middleware = try await gate.value
    try await whileHanging {
      if failsEarlier { middleware.reject(NetworkError(kind: .unreachable)) }
      try await expectStoringGoesOn(reply, advancing: clock)
    }
    await api.offlineStore.stop()
    #expect(try fleet.producer().offlineStore.totals().pending == 1)
  }

  @Test func aDrainEndsWithWhatIsKnown() async throws {
    let api = fleet.producer()
    try await api.enqueue(write("stored"))
    #expect(try await api.replay().value.remaining == 1)
    let new = fleet.client()
    try await whileHanging {
      api.request(write("waiting"))
      async let report = api.offlineStore.drain(timeout: 0.01)
      _ = try await storageError { try await new.offlineStore.drain(timeout: 0.01) }
      let known = try await report
      #expect(known.remaining == 2 && known.interruption?.kind == .timedOut)
    }
  }

  @Test func whatWaitsForTheDatabaseIsLimited() async throws {
    let api = fleet.client()
    var large = write("large", .offline)
    large.body = .data(Data(count: 32 << 20))
    try await whileHanging {
      let accepted = (0..<7).map { _ in api.request(large) }
      let error = try await storageError { _ = try await api.request(large).value }
      #expect(error.reason.contains("256 MiB") && accepted.allSatisfy { $0.result == nil })
      api.cancelAllRequests()
    }
    #expect(try await api.offlineStore.perform { try $0.totals().pending } == 0)
    let accepted = api.request(large)
    #expect(accepted.result == nil)
    accepted.cancel()

    var counts = HandoverCounts()
    #expect(throws: NetworkError.self) { for _ in 0...131_072 { try counts.begin(size: 0) } }
    #expect(counts.waiting == 131_072)
  }

  @Test func inSyncModeNothingOvertakesACallThatWaitsForItsPlace() async throws {
    let api = fleet.client(mode: .sync)
    let replies = try await whileHanging {
      (0..<6).map { api.request(write("\($0)", $0 % 2 == 0 ? .offline : .unspecified)) }
    }
    _ = try await when(replies).value
    #expect(server.paths == (0..<6).map { "/\($0)" })
  }

  @Test(arguments: [NetworkError.Kind.unreachable, .invalidRequest])
  func anAttemptThatFailsBeforeItHasItsPlaceIsJudgedAfterwards(kind: NetworkError.Kind) async throws {
    let api = fleet.client(mode: .sync)
    api.middleware = { $0.reject(NetworkError(kind: kind)) }
    let reply = try await whileHanging {
      let reply = api.request(write("a", .offline))
      await #expect(throws: NetworkError.self) { try await api.request(write("b", .unspecified)).value }
      return reply
    }
    let error = try await #require(throws: NetworkError.self) { try await reply.value }
    #expect(error.kind == kind && error.isStored == (kind == .unreachable))
    #expect(try fleet.producer().offlineStore.totals().pending == (error.isStored ? 1 : 0))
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
