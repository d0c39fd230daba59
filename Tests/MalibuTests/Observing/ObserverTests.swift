import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct ObserverTests {
  private let log = EventLog()
  private let attempt = "attemptStarted attemptEnded"

  private func observed(_ url: URL, configure: (inout SessionConfiguration) -> Void = { _ in })
    -> Networking<Request>
  {
    client(for: url) {
      $0.observers = [log]
      configure(&$0)
    }
  }

  @Test(arguments: CallKind.allCases) func everyKindOfCallStartsAndFinishesOnce(kind: CallKind) async throws {
    let server = try LoopbackServer { CallKind.reply(to: $0) }
    let folder = try TemporaryFolder()
    let api = kind.client(for: server.url, in: folder) { $0.observers = [log] }
    var request = Request.get("a")
    request.label = "route"
    request.context[Tenant.self] = "acme"
    try await kind.perform(request, on: api, in: folder)
    let calls = await log.calls(after: kind == .replay ? 2 : 1)
    let expected =
      switch kind {
      case .replay: ["started stored finished", "started \(attempt) finished"]
      case .durable: ["started stored \(attempt) finished"]
      default: ["started \(attempt) finished"]
      }
    #expect(calls.map(\.kinds) == expected)
    #expect(calls[0].allSatisfy { $0.label == "route" && $0.context[Tenant.self] == "acme" })
    #expect(calls[0].allSatisfy { $0.origin == "http://127.0.0.1:\(server.port)" })
    #expect(calls.last?.last?.statusCode == (kind == .socket ? 101 : 200))
    #expect(calls.last?.last?.storedID == calls[0].last?.storedID)
  }

  @Test(arguments: CallKind.allCases) func everyKindOfCallFinishesAfterAFailure(kind: CallKind) async throws {
    let server = try LoopbackServer { _ in .close }
    let folder = try TemporaryFolder()
    let api = kind.client(for: server.url, in: folder) { $0.observers = [log] }
    await #expect(throws: NetworkError.self) { try await kind.perform(.get("a"), on: api, in: folder) }
    let last = try #require(await log.calls(after: kind == .replay ? 2 : 1).last)
    #expect(last.kinds.hasSuffix("\(attempt) finished"))
    #expect(last.suffix(2).map { ($0.error as? NetworkError)?.kind } == [.connectionLost, .connectionLost])
  }

  @Test func triesHopsAndRetriesComeInOrder() async throws {
    let server = try LoopbackServer(replies: [
      .close, .status(503, headers: ["Retry-After": "2"]), .status(302, headers: ["Location": "/b"]),
      .text("ok"),
    ])
    let clock = ManualClock()
    let api = observed(server.url) {
      $0.clock = clock
      $0.retryPolicy = RetryPolicy(count: 2, backoff: Backoff(initial: 0, maximum: 0))
    }
    api.request(.put("a", parameters: ["b": 1]))
    clock.advance(by: try await clock.waitForSleep())
    let events = await log.calls()[0]
    #expect(
      events.kinds
        == "started \(attempt) retryScheduled \(attempt) retryScheduled \(attempt) redirected \(attempt) finished"
    )
    let retries = events.filter { $0.kind == .retryScheduled }
    #expect((retries.first?.error as? NetworkError)?.kind == .connectionLost)
    #expect(retries.last?.statusCode == 503 && retries.last?.delay == 2)
    let ends = events.filter { $0.kind == .attemptEnded }
    #expect(ends.map(\.attempt) == [1, 2, 3, 4] && ends.map(\.statusCode) == [nil, 503, 302, 200])
    #expect(ends.last?.metrics?.bytesReceived == 2 && ends.last?.request?.url.path == "/b")
    #expect(events.allSatisfy { $0.request?.body == nil })
    #expect(events.map(\.date) == events.map(\.date).sorted())
  }

  @Test func aCancelledCallEndsItsAttemptFirst() async throws {
    let server = try LoopbackServer { _ in .stall }
    let promise = observed(server.url).request(.get("a"))
    try await server.waitForRequests(1)
    promise.cancel()
    let events = await log.calls()[0]
    #expect(events.kinds == "started \(attempt) finished")
    #expect(events.suffix(2).allSatisfy { $0.error is CancellationError })
    try await server.waitForClientCloses(1)
  }

  @Test func aMockAndAnInvalidRequestAreHeardToo() async throws {
    let api = observed(try #require(URL(string: "http://127.0.0.1:1")))
    api.mockProvider = MockProvider<Request> { _ in Mock(json: [1]) }
    _ = try await api.request(.get("a")).value
    _ = try? await api.request(.get("a", headers: ["X": "a\nb"])).value
    let calls = await log.calls(after: 2)
    #expect(calls.map(\.kinds) == ["started \(attempt) finished", "started finished"])
    #expect(calls[0].last?.source == .mock && calls[1].last?.error != nil)
  }

  @Test func aCacheHitHasNoAttemptAndItsRefreshIsACallOfItsOwn() async throws {
    let server = try LoopbackServer { _ in .text("a", headers: ["Cache-Control": "max-age=600"]) }
    let api = observed(server.url)
    for policy in [CachePolicy.useProtocolCachePolicy, .useProtocolCachePolicy, .cacheFirstNetworkRefresh] {
      _ = try await api.request(.get("a"), cachePolicy: policy).value
    }
    let sent = "started \(attempt) finished"
    let hit = "started cacheHit finished"
    #expect(await log.calls(after: 4).map(\.kinds) == [sent, hit, hit, sent])
  }

  @Test func aTokenRequestIsACallOfItsOwn() async throws {
    let server = try LoopbackServer { _ in .text(#"{"access_token":"t","token_type":"bearer"}"#) }
    let api = observed(server.url)
    api.authenticator = TokenAuthenticator(
      grant: .clientCredentials(tokenUrl: "token", clientID: "a", clientSecret: "b"))
    _ = try await api.request(.get("a")).value
    #expect(
      await log.calls(after: 2).map(\.kinds) == [
        "started tokenRefreshed \(attempt) finished", "started \(attempt) finished",
      ])
  }

  @Test func aStreamFinishesWithItsBody() async throws {
    let server = try LoopbackServer { _ in
      [.raw(Data("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf".utf8)), .close]
    }
    let api = observed(server.url)
    let reply = try await api.stream(.get("a"))
    try await api.flushObservers()
    #expect(log.events.value.kinds == "started \(attempt)")
    _ = try? await reply.body.collect()
    #expect((await log.calls()[0].last?.error as? NetworkError)?.kind == .connectionLost)
  }

  @Test func aBlockedObserverHoldsUpNoCall() async throws {
    struct Blocking: CallObserver {
      let gate = DispatchSemaphore(value: 0)
      func observe(_ event: CallEvent) {
        gate.wait()
        gate.signal()
      }
    }
    let server = try LoopbackServer { _ in .text("ok") }
    let blocking = Blocking()
    let api = observed(server.url) { $0.observers.insert(blocking, at: 0) }
    for _ in 0..<50 { _ = try await api.request(.get("a")).value }
    #expect(await log.calls(after: 50).count == 50)
    blocking.gate.signal()
    try await api.flushObservers()
  }

  @Test func anObserverThatIsFarBehindMissesWholeCalls() async throws {
    final class Slow: CallObserver {
      let gate = DispatchSemaphore(value: 0)
      let seen = Locked<[String]>([])
      func observe(_ event: CallEvent) {
        if seen.value.isEmpty { gate.wait() }
        seen.withLock { $0.append("\(event.kind)") }
      }
      func didMissCalls(count: Int) { seen.withLock { $0.append("missed \(count)") } }
    }
    let slow = Slow()
    let queue = ObserverQueue(slow, maxBacklog: 2)
    let monitors = (0..<5).map { _ in CallMonitor(sinks: [queue]) }
    for monitor in monitors { monitor.start(CallDescription(.get("a"), origin: nil, trace: nil)) }
    for monitor in monitors { monitor.finish() }
    slow.gate.signal()
    try await queue.flush().value
    #expect(slow.seen.value == ["started", "started", "missed 3", "finished", "finished"])
  }
}
