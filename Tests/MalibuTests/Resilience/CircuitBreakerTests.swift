import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct CircuitBreakerTests {
  let clock = ManualClock()
  let gate = LoopbackServer.Gate()
  let server: LoopbackServer

  /// A path that is a number is answered with that status, under `/held` once the gate opens.
  init() throws {
    server = try LoopbackServer { [gate] request in
      let status = LoopbackServer.Reply.status(Int(request.path.suffix(3)) ?? 200)
      switch request.path {
      case "/stall": return .stall
      case "/cut": return [.head(headers: ["Content-Length": "9"]), .close]
      case "/hop": return .status(303, headers: ["Location": request.query ?? ""])
      case "/stale": return .text("old", headers: ["Cache-Control": "max-age=1, stale-if-error=600"])
      default: return request.path.hasPrefix("/held") ? [.wait(for: gate), status] : status
      }
    }
  }

  private func guarded(failures: Int = 2, configure: (inout SessionConfiguration) -> Void = { _ in })
    -> Networking<Request>
  {
    client(for: server.url) {
      $0.circuitBreaker = CircuitBreaker(failures: failures, cooldown: 10)
      $0.clock = clock
      configure(&$0)
    }
  }

  /// The status, or the kind of error, of each request in turn.
  @discardableResult
  private func get(_ paths: String..., on api: Networking<Request>) async -> String {
    var results: [String] = []
    for path in paths {
      do {
        results.append("\(try await api.request(.get(path)).value.statusCode)")
      } catch {
        results.append("\((error as? NetworkError)?.kind.description ?? "\(error)")")
      }
    }
    return results.joined(separator: " ")
  }

  @Test func onlyFailuresInARowOpenIt() async throws {
    let api = guarded()
    #expect(await get("500", "404", "429", "503", "200", "500", on: api) == "500 404 429 503 200 500")
    #expect(await get("cut", "200", on: api) == "connectionLost circuitOpen")
    let error = try await failure(of: api.request(.post("200")))
    #expect(!error.wasSent && error.reason.contains("10.0 more seconds"))
    #expect(server.requests.count == 7)
  }

  @Test func eachOriginHasItsOwnCircuit() async throws {
    let dead = try LoopbackServer.ReservedPort()
    let url = dead.url.absoluteString
    #expect(await get(url, url, url, "200", on: guarded()) == "unreachable unreachable circuitOpen 200")
  }

  @Test(arguments: [("200", "200 200"), ("404", "404 200"), ("500", "500 circuitOpen")])
  func theTrialDecides(trial: String, expected: String) async throws {
    let api = guarded()
    await get("500", "500", on: api)
    clock.advance(by: 9)
    #expect(await get("200", on: api) == "circuitOpen")
    clock.advance(by: 1)
    let promise = api.request(.get("held/" + trial))
    _ = try await server.waitForRequests(3)
    #expect(await get("200", on: api) == "circuitOpen")
    gate.open()
    #expect(try await "\(promise.value.statusCode) " + get("200", on: api) == expected)
  }

  @Test func aTrialThatAHookRefusesGivesItsPermitBack() async throws {
    let hook = Intercepting(editing: { if $0.url.path == "/refused" { throw CallRuleTests.Refused() } })
    let api = guarded { $0.networkInterceptors = [hook] }
    await get("500", "500", on: api)
    clock.advance(by: 10)
    #expect(await get("refused", "500", "200", on: api) == "Refused() 500 circuitOpen")
  }

  /// As when a signer cannot reach the service that has its key.
  @Test func aHooksOwnFailureIsNotTheOrigins() async throws {
    let hook = Intercepting(editing: { if $0.url.path == "/unsigned" { throw NetworkError(kind: .timedOut) } }
    )
    let api = guarded(failures: 1) { $0.networkInterceptors = [hook] }
    #expect(await get("unsigned", "200", on: api) == "timedOut 200")
  }

  @Test func aTryCountsForTheOriginThatAHookSendsItTo() async throws {
    let dead = try LoopbackServer.ReservedPort()
    let hook = Intercepting(editing: { [url = dead.url] in if $0.url.path == "/moved" { try $0.setURL(url) } }
    )
    let api = guarded(failures: 1) { $0.networkInterceptors = [hook] }
    #expect(await get("moved", "moved", "200", on: api) == "unreachable circuitOpen 200")
    withExtendedLifetime(dead) {}
  }

  /// In `.sync` mode the next call starts only when the cancelled one has ended.
  @Test func cancellationsCountForNothingAndFreeTheTrial() async throws {
    let api = client(for: server.url, mode: .sync) {
      $0.circuitBreaker = CircuitBreaker(failures: 1, cooldown: 10)
      $0.clock = clock
    }
    for round in 0..<2 {
      let promise = api.request(.get("stall"))
      _ = try await server.waitForRequests(2 * round + 1)
      promise.cancel()
      #expect(await get("500", "200", on: api) == "500 circuitOpen")
      clock.advance(by: 10)
    }
  }

  @Test func aTrialThatIsCancelledBeforeItStartsGivesItsPermitBack() async throws {
    let api = client(for: server.url) { $0.circuitBreaker = CircuitBreaker(failures: 1, cooldown: 0) }
    for _ in 0..<50 {
      api.request(.get("500")).cancel()
      var result = "circuitOpen"
      while result == "circuitOpen", !Task.isCancelled { result = await get("500", on: api) }
      #expect(result == "500")
    }
  }

  @Test(arguments: [("held/200", false, "circuitOpen"), ("held/500", true, "200")])
  func aResultFromAnEarlierStateIsIgnored(path: String, closesAgain: Bool, expected: String) async throws {
    let api = guarded(failures: 1)
    let early = api.request(.get(path))
    _ = try await server.waitForRequests(1)
    await get("500", on: api)
    if closesAgain {
      clock.advance(by: 10)
      await get("200", on: api)
    }
    gate.open()
    _ = try await early.value
    #expect(await get("200", on: api) == expected)
  }

  @Test func aTimeoutCounts() async throws {
    let api = guarded(failures: 1) { $0.timeout = 0.05 }
    #expect(await get("stall", "200", on: api) == "timedOut circuitOpen")
  }

  @Test(arguments: [(0.0, "circuitOpen"), (3, "200")])
  func aDeadlineCountsIfTheTryHadMostOfIt(spent: TimeInterval, expected: String) async throws {
    let slow = Intercepting { [clock] request, next in
      if request.url.path == "/stall" {
        try await clock.waitForSleep()
        clock.advance(by: spent)
      }
      return try await next.send(request)
    }
    let api = guarded(failures: 1) { $0.interceptors = [slow] }
    var request = Request.get("stall")
    request.deadline = 4
    let promise = api.request(request)
    _ = try await server.waitForRequests(1)
    clock.advance(by: 4 - spent)
    #expect(try await kind(of: promise) == .timedOut)
    #expect(await get("200", on: api) == expected)
  }

  @Test func retriesStopAtAnOpenCircuitWhichSaysThatOneWasSent() async throws {
    let api = guarded { $0.retryPolicy = RetryPolicy(count: 9, backoff: Backoff(initial: 0, maximum: 0)) }
    let error = try await failure(of: api.request(.get("503")))
    #expect(error.kind == .circuitOpen && error.wasSent && server.requests.count == 2)
  }

  @Test func aHopToAnOpenCircuitWasSent() async throws {
    let dead = try LoopbackServer.ReservedPort()
    let api = guarded(failures: 1)
    await get(dead.url.absoluteString, on: api)
    let error = try await failure(of: api.request(.post("hop?\(dead.url)", storePolicy: .offline)))
    #expect(error.kind == .circuitOpen && error.wasSent && !error.isStored)
  }

  @Test func anOfflineWriteIsStoredAndUsesNoAttempt() async throws {
    let api = guarded(failures: 1)
    await get("500", on: api)
    let error = try await failure(of: api.request(.post("201", storePolicy: .offline)))
    #expect(error.kind == .circuitOpen && error.isStored && !error.wasSent)
    _ = try await api.replay().value
    #expect(try api.offlineStore.pending().map(\.attempts) == [0])
    clock.advance(by: 3600)
    _ = try await api.replay().value
    #expect(server.requests.map(\.path) == ["/500", "/201"])
  }

  @Test func aStaleEntryAnswers() async throws {
    let api = guarded(failures: 1)
    await get("stale", "500", on: api)
    clock.advance(by: 5)
    #expect(await get("stale", "200", on: api) == "200 circuitOpen")
    #expect(server.requests.count == 2)
  }

  @Test func anOpenCircuitDoesNotWaitForTheRateLimit() async throws {
    let api = guarded(failures: 1) { $0.rateLimit = RateLimit(perSecond: 0.001) }
    #expect(await get("500", "200", on: api) == "500 circuitOpen")
  }

  @Test(arguments: [(0, 1.0), (1, -1.0), (1, Double.nan)]) func oddNumbersAreAnError(
    count: Int, cooldown: Double
  )
    async throws
  {
    let api = client(for: server.url) {
      $0.circuitBreaker = CircuitBreaker(failures: count, cooldown: cooldown)
    }
    #expect(await get("200", on: api) == "invalidRequest")
  }
}
