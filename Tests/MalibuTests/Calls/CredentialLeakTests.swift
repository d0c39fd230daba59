import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// The less obvious ways in which a secret could reach another origin, another call or a log.
@Suite(.timeLimit(.minutes(3))) final class CredentialLeakTests: Sendable {
  let folder: TemporaryFolder
  let server: LoopbackServer
  let other: LoopbackServer
  let gate: LoopbackServer.Gate

  init() throws {
    folder = try TemporaryFolder()
    let other = try LoopbackServer { CallKind.reply(to: $0) }
    let gate = LoopbackServer.Gate()
    self.other = other
    self.gate = gate
    server = try LoopbackServer { [elsewhere = other.url] request in
      switch request.path {
      case "/linked": .text("1", headers: ["Link": "<\(elsewhere)/2>; rel=\"next\""])
      case "/local": .text("1", headers: ["Link": "</last>; rel=\"next\""])
      case "/moved": .status(302, headers: ["Location": "/last"])
      case "/oauth": .status(307, headers: ["Location": "\(elsewhere)/oauth"])
      case "/missing": .status(404)
      case "/cookie": .text("1", headers: ["Set-Cookie": "a=b"])
      case "/slow": [.wait(for: gate), .text(request.headers["Authorization"] ?? "none")]
      default: CallKind.reply(to: request)
      }
    }
  }

  deinit { folder.remove() }

  private var leaked: [String] { other.requests.compactMap { $0.headers["Authorization"] } }
  private func typed(_ request: Request) -> TypedRequest<Data> { TypedRequest(request) { $0.data } }
  private func baseless() -> Networking<Request> { CallKind.request.client(for: nil, in: folder) }
  @Test(arguments: ["interceptor", "preProcess", "beforeEach", "network"])
  func aHooksTokenDoesNotFollowALink(hook: String) async throws {
    let sign = Intercepting(editing: { $0.headers["Authorization"] = "Bearer t" })
    let api = client(for: server.url) {
      if hook == "interceptor" { $0.interceptors = [sign] }
      if hook == "network" { $0.networkInterceptors = [sign] }
    }
    if hook == "preProcess" {
      api.preProcessRequest = {
        var request = $0
        request.setValue("Bearer t", forHTTPHeaderField: "Authorization")
        return request
      }
    }
    if hook == "beforeEach" {
      api.beforeEach = {
        var request = $0
        request.headers["Authorization"] = "Bearer t"
        return request
      }
    }
    for try await _ in api.pages(typed(.get("linked"))) {}
    #expect(other.requests.count == 1)
    #expect(leaked == [])
  }

  @Test func theBaseURLsPasswordStaysWhenAnInterceptorMovesTheRequest() async throws {
    let base = try #require(URL(string: "http://ada:pw@127.0.0.1:\(server.port)"))
    let api = client(for: base) {
      $0.interceptors = [Intercepting(editing: { [other] in try $0.setURL(other.url) })]
    }
    _ = try await api.request(.get("a")).value
    #expect(leaked == [])
  }

  final class Mover: SessionDelegate {
    let target: URL
    init(target: URL) { self.target = target }
    func request(following response: Response, proposed: PreparedRequest) async throws -> PreparedRequest? {
      var moved = proposed
      try moved.setURL(target)
      return moved
    }
  }

  @Test func theTokenStaysWhenTheDelegateMovesARedirect() async throws {
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = server.url
    let delegate = Mover(target: other.url)
    let api = Networking<Request>(sessionConfiguration: settings, sessionDelegate: delegate)
    api.authenticate(bearerToken: "t")
    _ = try await api.request(.get("moved")).value
    withExtendedLifetime(delegate) {}
    #expect(other.requests.count == 1)
    #expect(leaked == [])
  }

  private func clientWhoseHookGivesTheHost() -> Networking<Request> {
    let api = baseless()
    api.authenticate(bearerToken: "t")
    api.beforeEach = { [url = server.url] in
      var request = $0
      if !request.resource.hasPrefix("http") { request.resource = "\(url)/\(request.resource)" }
      return request
    }
    return api
  }

  @Test func linksAreFollowedWhenBeforeEachGivesTheHost() async throws {
    for try await _ in clientWhoseHookGivesTheHost().pages(typed(.get("local"))) {}
    #expect(server.requests.map(\.path) == ["/local", "/last"])
  }

  @Test func theTokenStaysFromANextPageWhenBeforeEachGivesTheHost() async throws {
    let pages = clientWhoseHookGivesTheHost().pages(typed(.get("a"))) { [url = other.url] _ in
      Request.get(url)
    }
    for try await _ in pages.prefix(2) {}
    #expect(other.requests.count == 1)
    #expect(leaked == [])
  }

  @Test func theTokenStaysFromAStoredNextPage() async throws {
    let api = baseless()
    api.authenticate(bearerToken: "t")
    let pages = api.pages(typed(.get(server.url))) { [url = other.url] _ -> Request? in
      var next = Request.post(url)
      next.storePolicy = .durable
      return next
    }
    for try await _ in pages.prefix(2) {}
    #expect(other.requests.count == 1)
    #expect(leaked == [])
  }

  /// Runs `inner`, and builds each request that it sends anew.
  struct Rebuilding: Authenticator {
    struct Below: Transport {
      let next: any Transport
      func send(_ request: PreparedRequest) async throws -> Reply {
        try await next.send(
          PreparedRequest(
            method: request.method, url: request.url, headers: request.headers, body: request.body))
      }
    }

    let inner: TokenAuthenticator
    var account: String { inner.account }
    func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
      try await inner.intercept(request, next: Below(next: next))
    }
  }

  @Test(arguments: [false, true]) func aTokenRequestFollowsNoRedirect(isRebuilt: Bool) async throws {
    var grant = OAuth2Grant.clientCredentials(tokenUrl: "oauth", clientID: "app", clientSecret: "hush")
    grant.clientAuthentication = .form
    let api = client(for: server.url)
    let tokens = TokenAuthenticator(grant: grant)
    if isRebuilt { api.authenticator = Rebuilding(inner: tokens) } else { api.authenticator = tokens }
    _ = try? await api.request(.get("a")).value
    #expect(other.requests.map(\.text) == [])
  }

  @Test func aNetworkInterceptorsSecretParameterStaysFromARedirect() async throws {
    let sign = Intercepting(editing: { try $0.setURL("\($0.url)?api_key=k") })
    let api = client(for: server.url) { $0.networkInterceptors = [sign] }
    _ = try await api.request(.get("oauth")).value
    #expect(other.requests.map(\.query) == [nil])
  }

  @Test func mergingKeepsAccountsApart() async throws {
    let api = client(for: server.url) { $0.mergesIdenticalRequests = true }
    let promises = ["a", "b"].map { api.request(.get("slow", headers: ["Authorization": $0])) }
    _ = try await server.waitForRequests(2)
    gate.open()
    #expect(try await promises[0].value.data == Data("a".utf8))
    #expect(try await promises[1].value.data == Data("b".utf8))
  }

  @Test func mergingDoesNotGiveASignedCallAnUnsignedReply() async throws {
    let sign = Intercepting(editing: { $0.headers["Authorization"] = $0.context[Tenant.self] })
    let api = client(for: server.url) {
      $0.mergesIdenticalRequests = true
      $0.networkInterceptors = [sign]
    }
    let anonymous = api.request(.get("slow"))
    _ = try await server.waitForRequests(1)
    var request = Request.get("slow")
    request.context[Tenant.self] = "acme"
    let signed = api.request(request).toString()
    _ = try await server.waitForRequests(2)
    gate.open()
    #expect(try await signed.value == "acme")
    _ = try await anonymous.value
  }

  @Test func anotherOriginCannotSetCookiesThroughANetworkInterceptor() async throws {
    let move = Intercepting(editing: { [port = server.port] in
      if $0.url.path == "/cookie" { try $0.setURL("http://localhost:\(port)/cookie") }
    })
    let api = client(for: server.url) { $0.networkInterceptors = [move] }
    _ = try await api.request(.get("cookie")).value
    _ = try await api.request(.get("a")).value
    #expect(server.requests.last?.headers["Cookie"] == nil)
  }

  struct HeaderErrorLogger: ErrorLogging {
    let level: LogLevel
    init(level: LogLevel) { self.level = level }
    func log(_ error: any Error, to output: LogOutput) {
      let headers = (error as? NetworkError)?.response?.request.headers ?? [:]
      output.write(
        output.redaction.apply(to: headers).map { "\($0.name): \($0.value)" }.joined(separator: ","))
    }
  }

  @Test func anErrorLoggersRedactionKnowsSensitiveHeaders() async throws {
    let api = client(for: server.url) {
      $0.headers = ["X-Tenant": "acme"]
      $0.sensitiveHeaders = ["X-Tenant"]
    }
    let logged = Promise<String>()
    api.logger = NetworkLogger(level: .error)
    api.logger.errorLogger = HeaderErrorLogger.self
    api.logger.output = LogOutput { logged.resolve($0) }
    _ = try? await api.request(.get("missing")).validate().value
    let entry = try await logged.value
    #expect(!entry.contains("acme"))
  }
}
