import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What a call reads and when, and that it neither hangs nor outlives its use.
@Suite(.timeLimit(.minutes(3))) struct CallLifetimeTests {
  /// Resolves a promise when it is freed.
  final class Marker: Sendable {
    let freed: Promise<Void>

    init(_ freed: Promise<Void>) { self.freed = freed }
    deinit { freed.resolve() }
  }

  let server: LoopbackServer

  init() throws { server = try LoopbackServer { CallKind.reply(to: $0) } }

  /// Tells which task-local value it was freed under.
  final class Witness: Sendable, RequestContextKey {
    typealias Value = Witness

    let freed: Promise<String?>

    init(_ freed: Promise<String?>) { self.freed = freed }
    deinit { freed.resolve(Trace.id) }
  }

  @Test func aContextIsNeverFreedInsideAnotherCall() async throws {
    let api = client(for: server.url)
    @Sendable func send(witnessedBy freed: Promise<String?>) async throws {
      var request = Request.get("a")
      request.context[Witness.self] = Witness(freed)
      _ = try await api.request(request).value
    }
    for _ in 0..<30 {
      let freed = Promise<String?>()
      try await send(witnessedBy: freed)
      _ = try await Trace.$id.withValue("another call") { api.request(.get("a")) }.value
      #expect(try await freed.value == nil)
    }
  }

  struct Rotating: RequestConvertible {
    static let shelf = Locked("old")
    static var baseUrl: (any URLStringConvertible)? { nil }
    static var headers: [String: String] { ["X-Shelf": shelf.value] }
    var request: Request { .get("a") }
  }

  @Test func endpointHeadersAreReadWhenTheSlotComes() async throws {
    for level in [LogLevel.none, .error] {
      var settings = SessionConfiguration.ephemeral
      settings.baseUrl = server.url
      let api = Networking<Rotating>(sessionConfiguration: settings)
      api.logger = NetworkLogger(level: level)
      Rotating.shelf.withLock { $0 = "old" }
      api.suspend()
      let promise = api.request(Rotating())
      Rotating.shelf.withLock { $0 = "new" }
      api.resume()
      _ = try await promise.value
    }
    #expect(server.requests.map { $0.headers["X-Shelf"] } == ["new", "new"])
  }

  @Test func aRefreshSeesTheTaskLocalsOfItsOnlyCaller() async throws {
    let api = client(for: server.url)
    let seen = Locked<String?>(nil)
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "a", expiresAt: .distantPast)) { _ in
      seen.withLock { $0 = Trace.id }
      return Token(accessToken: "b")
    }
    _ = try await Trace.$id.withValue("7") { try await api.request(.get("a")).value }
    #expect(seen.value == "7")
  }

  @Test func aReplyThatAnInterceptorKeptHasTheNewCallsContext() async throws {
    let kept = Locked<Reply?>(nil)
    let memo = Intercepting { request, next in
      if let reply = kept.value { return reply }
      let reply = try await next.send(request)
      kept.withLock { $0 = reply }
      return reply
    }
    let api = client(for: server.url) { $0.interceptors = [memo] }
    for tenant in ["a", "b"] {
      var request = Request.get("a")
      request.context[Tenant.self] = tenant
      #expect(try await api.request(request).value.request.context[Tenant.self] == tenant)
    }
  }

  @Test(arguments: [20, 600]) func aDetachedRefreshIsNotStuckBehindTheCallsThatWaitForIt(count: Int)
    async throws
  {
    let api = client(for: server.url)
    let allMade = Promise<Void>()
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "a", expiresAt: .distantPast)) { _ in
      try await allMade.value
      _ = try await Task.detached {
        try await api.request(.post("token", headers: ["Authorization": "Basic x"])).value
      }.value
      return Token(accessToken: "b")
    }
    defer {
      api.cancelAllRequests()
      api.authenticator = nil
    }
    let promises = (0..<count).map { _ in api.request(.get("a")) }
    allMade.resolve()
    #expect(try await promises[0].value.request.headers["Authorization"] == "Bearer b")
  }

  @Test func anOfflineRequestInARefreshDoesNotHang() async throws {
    let api = client(for: server.url)
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "a", expiresAt: .distantPast)) { _ in
      _ = try? await api.request(.post("token", storePolicy: .offline)).value
      return Token(accessToken: "b")
    }
    defer {
      api.cancelAllRequests()
      api.authenticator = nil
    }
    #expect(try await api.request(.post("a", storePolicy: .durable)).value.statusCode == 200)
    #expect(try await server.waitForRequests(2).map(\.path) == ["/a", "/token"])
  }

  @Test func anUnreadValueOfUpdatesIsFreed() async throws {
    let made = Promise<Void>()
    let freed = Promise<Void>()
    let api = client(for: server.url)
    try api.cache.store(Data(), for: Request.get("a"))
    let request = TypedRequest(.get("a")) { response -> Marker in
      defer { if response.source == .network { made.resolve() } }
      return Marker(response.source == .network ? freed : Promise())
    }
    for try await first in api.updates(request, cachePolicy: .cacheFirstNetworkAlways) {
      #expect(!first.isFinal)
      try await made.value
      break
    }
    try await freed.value
  }

  @Test(arguments: CallKind.allCases) func aPromiseThatIsKeptDoesNotKeepItsClient(kind: CallKind) async throws
  {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let freed = Promise<Void>()
    func use() async throws -> NetworkPromise {
      let api = kind.client(for: server.url, in: folder) { [marker = Marker(freed)] in
        $0.interceptors = [Intercepting(editing: { _ in withExtendedLifetime(marker) {} })]
      }
      try await kind.perform(.get("a"), on: api, in: folder)
      return api.request(.get("a"))
    }
    let kept = try await use()
    try await freed.value
    #expect(try await kept.value.statusCode == 200)
  }

  @Test(arguments: ["none", "beforeEach", "middleware"], [NetworkingMode.sync, .async])
  func cancellingAtAnyMomentFreesTheSlot(hook: String, mode: NetworkingMode) async throws {
    let api = client(for: server.url, mode: mode)
    if hook == "beforeEach" { api.beforeEach = { $0 } }
    if hook == "middleware" { api.middleware = { gate in DispatchQueue.global().async { gate.resolve() } } }
    var random = SeededGenerator(seed: 1)
    for round in 0..<200 {
      let promise = api.request(.get("a"))
      for _ in 0..<Int.random(in: 0..<20, using: &random) { await Task.yield() }
      if round.isMultiple(of: 7) { api.cancelAllRequests() } else { promise.cancel() }
    }
    #expect(try await api.request(.get("a")).value.statusCode == 200)
  }
}
