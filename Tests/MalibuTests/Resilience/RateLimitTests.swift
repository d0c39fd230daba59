import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct RateLimitTests {
  let clock = ManualClock()
  let server: LoopbackServer

  init() throws {
    server = try LoopbackServer { request in
      switch request.path {
      case "/hop": .status(302, headers: ["Location": "/end"])
      case "/busy": .status(503)
      case "/fresh": .text("x", headers: ["Cache-Control": "max-age=600"])
      default: CallKind.reply(to: request)
      }
    }
  }

  private func limited(_ limit: RateLimit, configure: (inout SessionConfiguration) -> Void = { _ in })
    -> Networking<Request>
  {
    client(for: server.url) {
      $0.rateLimit = limit
      $0.clock = clock
      configure(&$0)
    }
  }

  @Test func aBurstGoesAtOnceAndRefillsNoFurther() async throws {
    let api = limited(RateLimit(perSecond: 4, burst: 3))
    for _ in 0..<2 {
      for _ in 0..<3 { _ = try await api.request(.get("a")).value }
      let fourth = api.request(.get("a"))
      #expect(try await clock.waitForSleep() == 0.25)
      clock.advance(by: 0.25)
      _ = try await fourth.value
      clock.advance(by: 1000)
    }
    #expect(server.requests.count == 8)
  }

  /// With the system's clock a call has no task before the limiter, so calls reach it in their order.
  @Test func waitersGoInOrderAndCancelledOnesUseNothing() async throws {
    let log = EventLog()
    let api = client(for: server.url) {
      $0.rateLimit = RateLimit(perSecond: 50)
      $0.observers = [log]
    }
    _ = try await api.request(.get("first")).value
    // If these kept their tokens, the others would wait for longer than the test may take.
    for promise in (0..<20_000).map({ _ in api.request(.get("cancelled")) }).reversed() { promise.cancel() }
    let paths = (0..<10).map { "/\($0)" }
    _ = try await when(paths.map { api.request(.get($0)) }).value
    try await api.flushObservers()
    let started = log.events.value.filter { $0.kind == .attemptStarted }.compactMap { $0.request?.url.path }
    #expect(started.filter(paths.contains) == paths)
  }

  @Test func theNextWaiterTakesOverFromACancelledFirst() async throws {
    let api = limited(RateLimit(perSecond: 0.125))
    _ = try await api.request(.get("a")).value
    let first = api.request(.get("cancelled"))
    try await clock.waitForSleep()
    let second = api.request(.get("b"))
    clock.advance(by: 5)
    first.cancel()
    #expect(try await clock.waitForSleep() == 3)
    clock.advance(by: 3)
    _ = try await second.value
    #expect(server.requests.map(\.path) == ["/a", "/b"])
  }

  @Test(arguments: ["hop", "busy"]) func everyHopAndRetryCounts(path: String) async throws {
    let api = limited(RateLimit(perSecond: 1)) {
      $0.retryPolicy = RetryPolicy(count: 1, backoff: Backoff(initial: 0, maximum: 0))
    }
    let promise = api.request(.get(path))
    #expect(try await clock.waitForSleep() == 1)
    #expect(server.requests.count == 1)
    clock.advance(by: 1)
    _ = try await promise.value
    #expect(server.requests.count == 2)
  }

  @Test func otherOriginsAndCacheHitsDoNotWait() async throws {
    let other = try LoopbackServer { _ in .status(200) }
    let api = limited(RateLimit(perSecond: 0.001))
    _ = try await api.request(.get("fresh")).value
    #expect(try await api.request(.get("fresh")).value.source == .cache)
    #expect(try await api.request(.get(other.url)).value.isSuccess)
  }

  @Test func changingAHookKeepsTheCount() async throws {
    let api = limited(RateLimit(perSecond: 1))
    _ = try await api.request(.get("a")).value
    api.authenticate(bearerToken: "t")
    let second = api.request(.get("a"))
    #expect(try await clock.waitForSleep() == 1)
    second.cancel()
  }

  @Test(arguments: CallKind.allCases) func everyKindOfCallWaits(kind: CallKind) async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let api = kind.client(for: server.url, in: folder) {
      $0.rateLimit = RateLimit(perSecond: 0.125)
      $0.clock = clock
    }
    _ = try await api.request(.get("a")).value
    async let call: Void = kind.perform(.get("a"), on: api, in: folder)
    #expect(try await clock.waitForSleep() == 8)
    #expect(server.requests.count == 1)
    clock.advance(by: 8)
    try await call
    #expect(server.requests.count == 2)
  }

  @Test(arguments: [(0.0, 1), (-1.0, 1), (Double.nan, 1), (1.0, 0), (1.0, Int.min)])
  func aLimitThatAllowsNothingIsAnError(rate: Double, burst: Int) async throws {
    let api = limited(RateLimit(perSecond: rate, burst: burst))
    #expect(try await kind(of: api.request(.get("a"))) == .invalidRequest)
  }

  @Test(arguments: [(Double.infinity, 1), (1.0, Int.max), (Double.leastNonzeroMagnitude, 3)])
  func extremeLimitsWork(rate: Double, burst: Int) async throws {
    let api = limited(RateLimit(perSecond: rate, burst: burst))
    for _ in 0..<3 { #expect(try await api.request(.get("a")).value.isSuccess) }
  }

  @Test func theTableOfOriginsIsBoundedAndKeepsWhatIsInUse() throws {
    func origin(_ number: Int) throws -> Origin {
      try PreparedRequest(url: #require(URL(string: "http://h\(number).test"))).address.origin
    }
    var table = OriginTable<Int> { $0 < 0 }
    table.update(try origin(0), initial: -1) { _ in }
    for number in 2..<20_000 {
      table.update(try origin(number), initial: 0) { _ in }
      table.update(try origin(1), initial: 0) { $0 += 1 }
    }
    #expect(table.count <= 2 * OriginTable<Int>.generationSize + 1)
    #expect(try (0...2).map { table.update(try origin($0), initial: 7) { $0 } } == [-1, 19_998, 7])
  }
}
