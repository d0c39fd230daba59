import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// The deadline together with tokens, the cache and resumable uploads.
@Suite(.timeLimit(.minutes(3))) struct DeadlineInteractionTests {
  private let clock = ManualClock()

  private func limited(_ server: LoopbackServer, configure: (inout SessionConfiguration) -> Void = { _ in })
    -> Networking<Request>
  {
    client(for: server.url) {
      $0.deadline = 5
      $0.clock = clock
      configure(&$0)
    }
  }

  private func passDeadline() async throws {
    try await clock.waitForSleep(timeout: 10)
    clock.advance(by: 5)
  }

  @Test(arguments: [false, true])
  func anOfflineWriteIsStoredIfOnlyA401CameBeforeTheWaitForAToken(hasEarlierTry: Bool) async throws {
    let server = try LoopbackServer(replies: (hasEarlierTry ? [.status(503)] : []) + [.status(401)])
    let refreshing = Promise<Void>()
    let log = EventLog()
    let api = limited(server) {
      $0.retryPolicy = RetryPolicy(count: 1, backoff: Backoff(initial: 0, maximum: 0))
      $0.observers = [log]
    }
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "t")) { _ in
      refreshing.resolve()
      return try await Promise<Token>().value
    }
    let write = api.request(.post("a", storePolicy: .offline))
    try await refreshing.value
    try await passDeadline()
    let error = try await failure(of: write)
    #expect(error.kind == .timedOut && error.wasSent && error.isStored == !hasEarlierTry)
    #expect(try api.offlineStore.pending().count == (hasEarlierTry ? 0 : 1))
    // The refresh is not over.
    #expect(await !log.calls()[0].contains { $0.kind == .tokenRefreshed })
  }

  @Test(arguments: [CachePolicy.networkFirstCacheIfFailed, .useProtocolCachePolicy], [false, true])
  func theCacheStandsInAsAfterATimeout(policy: CachePolicy, merges: Bool) async throws {
    let server = try LoopbackServer(replies: [
      .text("old", headers: ["Cache-Control": "max-age=1, stale-if-error=600"]), .stall,
    ])
    let api = limited(server) { $0.mergesIdenticalRequests = merges }
    _ = try await api.request(.get("a"), cachePolicy: policy).value
    clock.advance(by: 2)
    let second = api.request(.get("a"), cachePolicy: policy)
    try await server.waitForRequests(2)
    try await passDeadline()
    #expect(try await second.value.data == Data("old".utf8))
  }

  @Test(arguments: [CachePolicy.cacheFirstNetworkRefresh, .useProtocolCachePolicy])
  func itEndsARefreshInTheBackground(policy: CachePolicy) async throws {
    let server = try LoopbackServer(replies: [
      .text("old", headers: ["Cache-Control": "max-age=1, stale-while-revalidate=600"]), .stall,
    ])
    let log = EventLog()
    let api = limited(server) { $0.observers = [log] }
    _ = try await api.request(.get("a"), cachePolicy: policy).value
    clock.advance(by: 2)
    _ = try await api.request(.get("a"), cachePolicy: policy).value
    try await server.waitForRequests(2)
    try await passDeadline()
    #expect((await log.calls(after: 3).last?.last?.error as? NetworkError)?.kind == .timedOut)
  }

  @Test func anUploadBeginsNoWaitThatWouldPassIt() async throws {
    let server = try LoopbackServer {
      $0.path == "/files"
        ? .status(201, headers: ["Location": "/files/1"]) : .status(503, headers: ["Retry-After": "60"])
    }
    let folder = try TemporaryFolder()
    let api = client(for: server.url, in: folder) {
      $0.deadline = 5
      $0.clock = clock
    }
    let upload = api.request(.upload(resumable: try folder.write("x", to: "file"), to: "files"))
    #expect(try await upload.timeout(20).value.statusCode == 503)
    withExtendedLifetime(folder) {}
  }

  @Test func itEndsTheWaitOfAuthenticate() async throws {
    let server = try LoopbackServer { _ in .stall }
    var settings = SessionConfiguration.ephemeral
    settings.deadline = 5
    settings.clock = clock
    let locator = ServiceLocator(
      services: [], environment: ServerEnvironment(baseUrl: server.url), applicationKey: "k",
      applicationSecret: "s", sessionConfiguration: settings)
    let signIn = locator.authenticate()
    try await server.waitForRequests(1)
    try await passDeadline()
    #expect(try await kind(of: signIn) == .timedOut)
  }
}
