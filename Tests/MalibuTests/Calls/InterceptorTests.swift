import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct InterceptorTests {
  static let signer = Intercepting(editing: { $0.headers["X-Tenant"] = $0.context[Tenant.self] })

  static func request(_ path: String, as tenant: String) -> Request {
    var request = Request.get(path)
    request.context[Tenant.self] = tenant
    return request
  }

  @Test func aRebuiltRequestKeepsItsTimeoutLimitAndProgress() async throws {
    let server = try LoopbackServer {
      $0.path == "/stall" ? .stall : .data(Data(count: $0.path == "/big" ? 200 : 50))
    }
    let api = client(for: server.url) {
      $0.timeout = 0.2
      $0.maxResponseSize = 100
      $0.interceptors = [
        Intercepting { request, next in try await next.send(PreparedRequest(url: request.url)) }
      ]
    }
    #expect(try await failure(of: api.request(.get("stall"))).reason.contains("0.2 seconds"))
    var big = Request.get("big")
    var small = Self.request("small", as: "acme")
    big.timeout = 60
    small.timeout = 60
    #expect(try await kind(of: api.request(big)) == .responseTooLarge)
    let counts = Locked<[Int64]>([])
    api.suspend()
    let promise = api.request(small).onProgress { progress in
      counts.withLock { $0.append(progress.completed) }
    }
    api.resume()
    #expect(try await promise.value.request.context[Tenant.self] == "acme")
    #expect(counts.value.last == 50)
  }

  @Test func interceptorsSeeTheInterimValueOfUpdates() async throws {
    let server = try LoopbackServer { .text("v\($0.number)") }
    let api = client(for: server.url) {
      $0.interceptors = [
        Intercepting { request, next in
          var reply = try await next.send(request)
          reply.body = ByteStream(try await reply.body.collect() + Data("!".utf8))
          return reply
        }
      ]
    }
    let typed = TypedRequest(.get("a")) { String(decoding: $0.data, as: UTF8.self) }
    let first = try await api.load(typed, cachePolicy: .networkOnlyUpdateCache).value.body
    let values = try await api.updates(typed, cachePolicy: .cacheFirstNetworkAlways).reduce(into: []) {
      $0.append($1.body)
    }
    #expect(values.count == 2 && values.first == first && values.last != first)
    #expect(values.allSatisfy { $0.hasSuffix("!") })
  }

  @Test func aRefusedInterimValueDoesNotPassAnInterceptorThatRebuildsReplies() async throws {
    let server = try LoopbackServer(replies: [.text("old"), .text("new")])
    let rebuild = Intercepting { request, next in
      let reply = try await next.send(request)
      return Reply(statusCode: reply.statusCode, headers: reply.headers, body: reply.body)
    }
    let refuseCached = Intercepting { request, next in
      let reply = try await next.send(request)
      guard reply.source == .network else { throw NetworkError(kind: .invalidResponse) }
      return reply
    }
    let api = client(for: server.url) { $0.interceptors = [rebuild, refuseCached] }
    let typed = TypedRequest(.get("a")) { String(decoding: $0.data, as: UTF8.self) }
    _ = try await api.load(typed, cachePolicy: .networkOnlyUpdateCache).value
    var values: [String] = []
    for try await update in api.updates(typed, cachePolicy: .cacheFirstNetworkAlways) {
      values.append(update.body)
    }
    #expect(values == ["new"])
  }

  @Test func aNetworkInterceptorSeesEachTryAndHopButNoCacheHit() async throws {
    let server = try LoopbackServer(replies: [
      .status(503), .status(301, headers: ["Location": "/b", "Set-Cookie": "c=1"]),
      .text("ok", headers: ["Cache-Control": "max-age=60"]),
    ])
    let seen = Locked<[String]>([])
    let api = client(for: server.url) {
      $0.retryPolicy = RetryPolicy(count: 1, backoff: Backoff(initial: 0.001, maximum: 0.001))
      $0.networkInterceptors = [
        Intercepting(editing: { request in
          let fields = ["Authorization", "Cookie"].compactMap { request.headers[$0] }
          seen.withLock { $0.append(([request.url.path] + fields).joined(separator: " ")) }
        })
      ]
    }
    api.authenticate(bearerToken: "t")
    _ = try await api.request(.get("a")).value
    #expect(try await api.request(.get("b")).value.source == .cache)
    #expect(seen.value == ["/a Bearer t", "/a Bearer t", "/b Bearer t c=1"])
  }

  @Test func aSecretThatANetworkInterceptorAddsStaysAtItsOrigin() async throws {
    let other = try LoopbackServer { _ in .status(200) }
    let server = try LoopbackServer { _ in .status(302, headers: ["Location": other.url.absoluteString]) }
    let api = client(for: server.url) {
      $0.sensitiveHeaders = ["X-Tenant"]
      $0.networkInterceptors = [Self.signer, Intercepting(editing: { $0.headers["X-Signature"] = "s" })]
    }
    _ = try await api.request(Self.request("a", as: "acme")).value
    func secrets(at server: LoopbackServer) -> [String?] {
      ["X-Tenant", "X-Signature"].map { server.requests.first?.headers[$0] }
    }
    #expect(secrets(at: server) == ["acme", "s"])
    #expect(other.requests.count == 1 && secrets(at: other) == [nil, nil])
  }

  @Test(
    arguments: [CachePolicy.useProtocolCachePolicy, .cacheFirstNetworkIfNotFoundOrExpired], [true, false])
  func oneTenantNeverGetsAnothersReply(policy: CachePolicy, isBelowCache: Bool) async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer {
      [.wait(for: gate), .text($0.headers["X-Tenant"] ?? "", headers: ["Cache-Control": "max-age=60"])]
    }
    let api = client(for: server.url) {
      $0.sensitiveHeaders = ["X-Tenant"]
      $0.mergesIdenticalRequests = true
      $0.cachePolicy = policy
      if isBelowCache { $0.networkInterceptors = [Self.signer] } else { $0.interceptors = [Self.signer] }
    }
    let together = when(["a", "b", "c"].map { api.request(Self.request("me", as: $0)).toString() })
    _ = try await server.waitForRequests(1)
    gate.open()
    #expect(try await together.value == ["a", "b", "c"])
    #expect(try await api.request(Self.request("me", as: "d")).toString().value == "d")
    #expect(
      try await api.request(Self.request("me", as: "a")).value.source == (isBelowCache ? .network : .cache))
  }

  @Test func aSensitiveHeaderIsHiddenInCommandsAndRecordings() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let server = try LoopbackServer { _ in .status(200) }
    var settings = SessionConfiguration.ephemeral
    settings.sensitiveHeaders = ["x-tenant"]
    let recorder = RecordingTransport()
    let api = Networking<Request>(sessionConfiguration: settings, transport: recorder)
    let response = try await api.request(.get(server.url, headers: ["X-Tenant": "acme"])).value
    try recorder.save(to: folder.file("a.har"))
    for text in [
      response.request.curlCommand(), try String(contentsOf: folder.file("a.har"), encoding: .utf8),
    ] {
      #expect(text.contains("X-Tenant") && !text.contains("acme"))
    }
  }

  @Test(arguments: [true, false]) func aLinkToAnotherOriginGetsNoCredentials(byHeader: Bool) async throws {
    let other = try LoopbackServer { _ in .text("") }
    let link = other.url.absoluteString
    let server = try LoopbackServer { _ in .text(link, headers: ["Link": "<\(link)>; rel=next"]) }
    var settings = SessionConfiguration.ephemeral
    settings.headers = ["X-Api-Key": "k"]
    let api = Networking<Request>(sessionConfiguration: settings)
    api.authenticate(bearerToken: "t")
    api.beforeEach = { $0.adding(parameters: ["api_key": "k"], headers: ["X-Session": "s"]) }
    let first = TypedRequest(.get(server.url)) { String(decoding: $0.data, as: UTF8.self) }
    let pages =
      byHeader ? api.pages(first) : api.pages(first) { $0.body.isEmpty ? nil : Request.get($0.body) }
    #expect(try await pages.reduce(0) { count, _ in count + 1 } == 2)
    func secrets(at server: LoopbackServer) -> [String] {
      server.requests.flatMap { sent in
        (["Authorization", "X-Api-Key", "X-Session"].map { sent.headers[$0] } + [sent.query]).compactMap {
          $0
        }
      }
    }
    #expect(secrets(at: server) == ["Bearer t", "k", "s", "api_key=k"])
    #expect(secrets(at: other).isEmpty)
  }

  @Test(arguments: [true, false]) func aWrappedTokenAuthenticatorCanRefreshOnItsOwnClient(rebuilds: Bool)
    async throws
  {
    struct Wrapper: Authenticator {
      let tokens: TokenAuthenticator
      let rebuilds: Bool
      var account: String { tokens.account }

      func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
        try await tokens.intercept(rebuilds ? PreparedRequest(url: request.url) : request, next: next)
      }
    }
    let server = try LoopbackServer {
      $0.path == "/token" ? .text("new") : .status($0.headers["Authorization"] == "Bearer new" ? 200 : 401)
    }
    let api = client(for: server.url, mode: .sync)
    let tokens = TokenAuthenticator(token: Token(accessToken: "old")) { [weak api] _ in
      Token(accessToken: try await #require(api).request(.post("token")).toString().value)
    }
    api.authenticator = Wrapper(tokens: tokens, rebuilds: rebuilds)
    #expect(try await api.request(.get("a")).value.statusCode == 200)
    #expect(server.requests.map { $0.headers["Authorization"] } == ["Bearer old", nil, "Bearer new"])
  }
}
