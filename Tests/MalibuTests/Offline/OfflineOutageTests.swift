import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineOutageTests {
  /// A server that is down until it is told otherwise.
  private final class Flaky: Transport {
    let state = Locked((isUp: false, tries: 0))
    let status: Int?

    init(status: Int?) { self.status = status }

    func send(_ request: PreparedRequest) async throws -> Reply {
      let isUp = state.withLock { state in
        state.tries += 1
        return state.isUp
      }
      guard let status = isUp ? 201 : status else { throw NetworkError(kind: .unreachable) }
      return Reply(statusCode: status)
    }
  }

  private let clock = ManualClock()

  private func rig(_ configure: (inout SessionConfiguration) -> Void = { _ in }) throws -> OfflineRig {
    try OfflineRig { [clock] in
      $0.clock = clock
      configure(&$0)
    }
  }

  @Test func writesThatJoinABackOffWaitForItAndAreThenTriedUnasked() async throws {
    let rig = try rig { $0.offline.maxAttempts = 5 }
    let isUp = Locked(false)
    let server = try rig.serve { _ in .status(isUp.value ? 201 : 503) }
    for index in 0..<50 { try await OfflineRig.expectStored(rig.post("\(index)", .durable)) }
    #expect(server.paths == ["/0"])
    let last = try #require(try rig.store.pending().last)
    #expect(last.lastFailure?.statusCode == 503 && last.attempts == 0 && !last.mayHaveArrived)
    #expect(try #require(last.nextAttempt) > clock.now)
    let events = rig.store.events
    clock.advance(by: try await clock.waitForSleep())
    try await OfflineRig.wait(for: .postponed, in: events)
    isUp.withLock { $0 = true }
    clock.advance(by: try await clock.waitForSleep())
    #expect(try await server.waitForRequests(52).dropFirst(2).map(\.path) == (0..<50).map { "/\($0)" })
    #expect(try rig.failed.isEmpty)
  }

  @Test(arguments: [503, 401, nil], [1, 500])
  func anOutageOfAnHourFailsNothingAndCostsAFewTriesForEachStep(status: Int?, lanes: Int) async throws {
    let server = Flaky(status: status)
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = "http://127.0.0.1"
    settings.clock = clock
    settings.offline.store = MemoryRequestStore()
    let api = Networking<Request>(sessionConfiguration: settings, transport: server)
    api.offlineStore.startAutomaticReplay()
    var writes = 0
    for _ in 0..<120 {
      for _ in 0..<4 {
        try await OfflineRig.expectStored(api.request(.write("a", lane: "\(writes % lanes)")))
        writes += 1
      }
      clock.advance(by: 30)
    }
    // An hour has at most 33 steps: nine that double, and then one every 150 to 300 seconds.
    #expect((10...33 * 3 + 10).contains(server.state.value.tries))
    // A try that is still failing when the drain begins would start a back-off longer than the drain.
    _ = try await api.replay().value
    server.state.withLock { $0.isUp = true }
    _ = try await api.offlineStore.drain(timeout: 60)
    let totals = try api.offlineStore.totals()
    #expect(totals.pending == 0 && totals.setAside == 0)
  }

  @Test func firstTriesInNewLanesShareTheirOriginsBackOff() async throws {
    let server = Flaky(status: nil)
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = "http://127.0.0.1"
    settings.clock = clock
    settings.offline.store = MemoryRequestStore()
    let api = Networking<Request>(sessionConfiguration: settings, transport: server)
    for index in 0..<360 {
      var request = Request.write("a", lane: "\(index)")
      request.storePolicy = .offline
      try await OfflineRig.expectStored(api.request(request))
      clock.advance(by: 10)
    }
    #expect(server.state.value.tries <= 33 * 3 + 10)
  }

  @Test func aBackOffOutlivesItsClientAndOnlyReplayCutsItShort() async throws {
    let rig = try rig()
    let server = try rig.serve(replies: [.status(503), .status(201), .status(201)])
    try await OfflineRig.expectStored(rig.post("a", .durable))
    try await rig.waitUntilIdle()
    let next = rig.anotherClient { $0.clock = clock }
    try await OfflineRig.expectStored(next.request(.write("b")))
    #expect(server.paths == ["/a"])
    #expect(try await next.replay().value.delivered.count == 2)
  }

  @Test func theRetryAfterOfTheLaneThatFindsAnOriginBackHoldsNoOther() async throws {
    let rig = try rig()
    try await rig.fill([.write("a", lane: "a"), .write("b", lane: "b")])
    rig.store.startAutomaticReplay()
    try await rig.replay()
    let server = try rig.serve {
      $0.number == 1 ? .status(429, headers: ["Retry-After": "3600"]) : .status(201)
    }
    clock.advance(by: try await clock.waitForSleep())
    #expect(try await server.waitForRequests(2).map(\.path).sorted() == ["/a", "/b"])
    await rig.store.stop()
  }

  @Test func aClockThatIsSetBackDoesNotProlongABackOff() async throws {
    let rig = try rig()
    let server = try rig.serve(replies: [.status(503), .status(201), .status(201)])
    try await OfflineRig.expectStored(rig.post("a", .durable))
    try await rig.waitUntilIdle()
    let next = rig.anotherClient { $0.clock = ManualClock(now: clock.now - 86_400) }
    #expect(try await next.request(.write("b")).timeout(60).value.statusCode == 201)
    #expect(server.paths == ["/a", "/a", "/b"])
  }

  @Test(arguments: [false, true])
  func aTryThatWasSentAndLostUsesUpAnAttempt(timesOut: Bool) async throws {
    let rig = try rig { $0.offline.maxAttempts = 2 }
    var lost = Request.write("lost")
    lost.timeout = timesOut ? 0.2 : nil
    try await rig.fill([lost, .write("next")])
    let server = try rig.serve { $0.path == "/next" ? .status(201) : timesOut ? .stall : .close }
    try await rig.replay()
    #expect(try rig.store.pending().first?.attempts == 1)
    try await rig.replay()
    let failed = try #require(try rig.store.failed().first)
    #expect(failed.lastFailure?.kind == (timesOut ? .timedOut : .connectionLost) && failed.mayHaveArrived)
    #expect(try rig.pending.isEmpty && server.paths.last == "/next")
  }

  @Test(arguments: ["bad gzip", "too large", "cut"])
  func aSuccessfulHeadIsADeliveryWhateverItsBody(fault: String) async throws {
    let rig = try rig { $0.maxResponseSize = 100 }
    let seen = Locked<[Int]>([])
    let server = try rig.serve { _ in
      switch fault {
      case "bad gzip": .text("\u{1F}\u{8B} not gzip", headers: ["Content-Encoding": "gzip"])
      case "too large": .generated(count: 1000)
      default: [.raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab"), .close]
      }
    }
    rig.store.onDelivery = { _, response in seen.withLock { $0.append(response.statusCode) } }
    let error = try await failure(of: rig.post("a", .durable))
    try await rig.replay()
    #expect(!error.isStored && error.wasSent && seen.value == [200])
    #expect(try rig.pending.isEmpty && rig.failed.isEmpty && server.requests.count == 1)
  }

  @Test func classifyOverridesTheTable() async throws {
    let rig = try rig {
      $0.offline.classify = { entry, _ in
        ["gone": .delivered, "busy": .retry, "bad": .fail][entry.request.resource]
      }
    }
    try await rig.fill(["gone", "busy", "bad", "plain"].map { .write($0, lane: $0) })
    let server = try rig.serve { .status($0.path == "/gone" ? 404 : 200) }
    #expect(try await rig.replay().delivered.map(\.statusCode).sorted() == [200, 404])
    #expect(try rig.pending == ["busy"] && rig.failed == ["bad"] && server.requests.count == 4)
  }

  @Test func drainGoesOnAfterEachBackOff() async throws {
    let rig = try OfflineRig()
    try await rig.fill("a", "b")
    let server = try rig.serve(replies: [.status(503), .status(201), .status(201)])
    let report = try await rig.store.drain(timeout: 60)
    #expect(report.delivered.count == 2 && report.remaining == 0 && report.interruption == nil)
    #expect(server.paths == ["/a", "/a", "/b"])
  }

  @Test func drainEndsWhenItsTimeIsUpAndKeepsWhatIsLeft() async throws {
    let rig = try rig()
    try await rig.fill("a", "b")
    let server = try rig.serve(replies: [.status(201), .stall])
    async let drained = rig.store.drain(timeout: 5)
    _ = try await server.waitForRequests(2)
    clock.advance(by: try await clock.waitForSleep())
    let report = try await drained
    #expect(report.delivered.count == 1 && report.remaining == 1 && report.interruption?.kind == .timedOut)
    try await server.waitForClientCloses(1)
    #expect(try rig.store.pending().map(\.mayHaveArrived) == [true])
  }
}
