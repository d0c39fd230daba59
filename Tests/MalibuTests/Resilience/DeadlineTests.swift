import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) final class DeadlineTests: Sendable {
  let clock = ManualClock()
  let folder: TemporaryFolder
  let server: LoopbackServer

  init() throws {
    folder = try TemporaryFolder()
    server = try LoopbackServer { request in
      let start: LoopbackServer.Reply = [
        .head(headers: ["Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"]),
        .chunk("data: 1\n\n"),
      ]
      switch request.path {
      case "/stall": return .stall
      case "/drip": return [start, .stall]
      case "/busy": return .status(503, headers: ["Retry-After": "3"])
      default: return CallKind.reply(to: request)
      }
    }
  }

  deinit { folder.remove() }

  private func limited(
    _ kind: CallKind = .request, mode: NetworkingMode = .async,
    configure: (inout SessionConfiguration) -> Void = { _ in }
  ) -> Networking<Request> {
    kind.client(for: server.url, in: folder, mode: mode) {
      $0.deadline = 5
      $0.clock = clock
      configure(&$0)
    }
  }

  private func request(_ path: String, deadline: TimeInterval?, policy: StorePolicy = .unspecified) -> Request
  {
    var request = policy == .unspecified ? Request.get(path) : Request.post(path, storePolicy: policy)
    request.deadline = deadline
    return request
  }

  /// Moves the clock on by a second at a time, so that a sleep which begins late is passed too.
  private func expiry(of promise: Promise<some Sendable>) async throws -> NetworkError {
    while promise.result == nil {
      if (try? await clock.waitForSleep(timeout: 0.05)) != nil { clock.advance(by: 1) }
      try Task.checkCancellation()
    }
    let error = try await failure(of: promise)
    #expect(error.kind == .timedOut && error.reason.contains("deadline"))
    return error
  }

  @Test(arguments: CallKind.allCases) func endsEveryKindOfCall(kind: CallKind) async throws {
    let api = limited(kind)
    let call = Promise { [folder] in try await kind.perform(.get("stall"), on: api, in: folder) }
    _ = try await server.waitForRequests(1)
    _ = try await expiry(of: call)
    try await server.waitForClientCloses(1)
  }

  @Test func worksOnTheSystemsClock() async throws {
    let error = try await failure(of: client(for: server.url).request(request("stall", deadline: 0.05)))
    #expect(error.kind == .timedOut && error.description.contains("/stall"))
  }

  @Test func theRequestsOwnWins() async throws {
    let api = limited()
    let endless = api.request(request("stall", deadline: .infinity))
    let long = api.request(request("stall", deadline: 60))
    _ = try await server.waitForRequests(2)
    #expect(try await clock.waitForSleep() == 60)
    #expect(try await expiry(of: long).wasSent)
    #expect(endless.result == nil)
    endless.cancel()
  }

  @Test func beforeEachCanSetOne() async throws {
    let api = limited { $0.deadline = nil }
    api.beforeEach = { given in
      var request = given
      request.deadline = 2
      return request
    }
    _ = try await expiry(of: api.request(.get("stall")))
  }

  @Test(arguments: [0, -1, Double.nan]) func oneThatHasPassedSendsNothing(seconds: Double) async throws {
    let error = try await failure(of: limited().request(request("a", deadline: seconds)))
    #expect(error.kind == .timedOut && !error.wasSent && server.requests.isEmpty)
  }

  enum Wait: CaseIterable { case middleware, slot, token, limiter }

  @Test(arguments: Wait.allCases, [StorePolicy.unspecified, .offline])
  func coversEachWaitAndAnOfflineWriteIsStored(wait: Wait, policy: StorePolicy) async throws {
    let api = limited(mode: .sync) { if wait == .limiter { $0.rateLimit = RateLimit(perSecond: 1e-6) } }
    switch wait {
    case .middleware: api.middleware = { _ in }
    case .slot: api.suspend()
    case .limiter: _ = try await api.request(.get("first")).value
    case .token:
      api.authenticator = TokenAuthenticator(token: Token(accessToken: "t", expiresAt: .distantPast)) { _ in
        try await Promise<Token>().value
      }
    }
    let error = try await expiry(of: api.request(request("a", deadline: nil, policy: policy)))
    #expect(!error.wasSent && error.isStored == (policy == .offline))
    #expect(try api.offlineStore.pending().count == (policy == .offline ? 1 : 0))
    #expect(!server.requests.contains { $0.path == "/a" })
  }

  @Test func aCallThatExpiredInTheQueueHoldsNoSlot() async throws {
    let api = limited(mode: .sync)
    api.suspend()
    _ = try await expiry(of: api.request(.get("a")))
    api.resume()
    _ = try await api.request(.get("b")).value
    #expect(server.requests.map(\.path) == ["/b"])
  }

  @Test func aRetryThatWouldPassItIsNotWaitedFor() async throws {
    let promise = limited { $0.retryPolicy = RetryPolicy(count: 9) }.request(.get("busy"))
    while clock.sleeps.count < 2 { await Task.yield() }
    clock.advance(by: 3)
    #expect(try await promise.value.statusCode == 503)
    #expect(server.requests.count == 2)
  }

  @Test func coversAStreamedBody() async throws {
    let log = EventLog()
    let body = try await limited { $0.observers = [log] }.stream(.get("drip")).body
    #expect(try await expiry(of: Promise { try await body.collect() }).wasSent)
    try await server.waitForClientCloses(1)
    #expect((await log.calls().first?.last?.error as? NetworkError)?.kind == .timedOut)
  }

  @Test func closesAStreamThatNobodyReads() async throws {
    let body = try await limited().stream(.get("drip")).body
    while clock.sleeps.isEmpty { await Task.yield() }
    clock.advance(by: 5)
    try await server.waitForClientCloses(1)
    #expect(try await kind(of: Promise { try await body.collect() }) == .timedOut)
  }

  @Test(arguments: ["drip", "ends"]) func endsALoopOverEvents(path: String) async throws {
    let api = limited()
    let first = Promise<Void>()
    let loop = Promise { for try await _ in api.events(.get(path)) { first.resolve() } }
    try await first.value
    _ = try await expiry(of: loop)
  }

  @Test func anOpenSocketOutlivesIt() async throws {
    let echo = try LoopbackServer { _ in
      .webSocket { peer in if let message = try peer.receive() { try peer.send(message) } }
    }
    let socket = try await limited().webSocket(.get(echo.url))
    clock.advance(by: 60)
    try await socket.send(.text("hi"))
    #expect(try await socket.messages.first { _ in true } == .text("hi"))
  }

  @Test func aWriteThatWaitsBehindAnotherStaysStored() async throws {
    let api = limited()
    let ahead = api.request(request("stall", deadline: .infinity, policy: .durable))
    #expect(try await expiry(of: api.request(request("a", deadline: 2, policy: .durable))).isStored)
    #expect(try api.offlineStore.pending().map(\.request.deadline) == [.infinity, 2])
    ahead.cancel()
  }

  @Test(arguments: [0, -1, Double.nan], [StorePolicy.offline, .durable])
  func aStoredWriteThatHadNoTimeLeftIsDelivered(seconds: Double, policy: StorePolicy) async throws {
    let api = limited { $0.deadline = nil }
    _ = try? await api.request(request("a", deadline: seconds, policy: policy)).value
    _ = try await api.replay().value
    #expect(try api.offlineStore.pending().isEmpty && server.requests.map(\.path) == ["/a"])
  }

  @Test(arguments: [(0.01, 60.0), (90, 90)])
  func aDeliveryHasAtLeastAMinute(given: TimeInterval, allowed: TimeInterval) async throws {
    let api = limited()
    _ = try await api.enqueue(request("stall", deadline: given, policy: .durable))
    _ = try await server.waitForRequests(1)
    #expect(try await clock.waitForSleep() == allowed)
    api.cancelAllRequests()
  }

  @Test func aWriteWhoseCommitOutlastsItIsStoredOnce() async throws {
    let store = FaultyStore()
    let insertions = Locked(0)
    let api = limited(mode: .sync) { $0.offline.store = store }
    store.refuses.withLock { [clock] in
      $0 = { changes in
        guard changes.entries.contains(where: { $0.content != nil }) else { return false }
        insertions.withLock { $0 += 1 }
        guard insertions.value == 1 else { return false }
        clock.advance(by: 5)
        // The deadline cancels the task that is storing, which cannot suspend here.
        let end = ContinuousClock.now + .seconds(60)
        while !Task.isCancelled, .now < end { sched_yield() }
        return false
      }
    }
    // Having expired while it waited for its slot, the write goes to the store without a try.
    var write = request("a", deadline: nil, policy: .offline)
    write.delivery.expiresAfter = 1
    api.suspend()
    let promise = api.request(write)
    _ = try await clock.waitForSleep()
    clock.advance(by: 2)
    api.resume()
    let error = try await failure(of: promise)
    _ = try await api.request(request("after", deadline: .infinity)).value
    #expect(insertions.value == 1 && [.timedOut, .expired].contains(error.kind), "\(error)")
  }

  @Test func aBackgroundDownloadStaysOnOffer() async throws {
    let api = limited(.backgroundDownload)
    let download = api.download(.get("drip"), to: folder.file("a"))
    _ = try await server.waitForRequests(1)
    _ = try await expiry(of: download)
    #expect(try api.unfinishedTransfers().count == 1)
  }

  @Test func aCallThatEndsLeavesNoTimer() async throws {
    _ = try await limited().request(.get("a")).value
    #expect(clock.sleeps.isEmpty)
  }
}
