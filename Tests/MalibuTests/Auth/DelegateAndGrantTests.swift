import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct DelegateAndGrantTests {
  final class Decider: SessionDelegate {
    let heard = Locked<[String]>([])

    func request(following redirect: Response, proposed: PreparedRequest) -> PreparedRequest? {
      var request = proposed
      request.headers["X-From"] = redirect.url.path
      return proposed.url.path == "/forbidden" ? nil : request
    }

    func didCollect(_ metrics: Metrics, for request: PreparedRequest) {
      heard.withLock { $0.append(request.url.path) }
    }
  }

  @Test func theDelegateChangesOrStopsEachRedirectAndHearsEachHop() async throws {
    let server = try LoopbackServer {
      .status(302, headers: ["Location": $0.path == "/a" ? "b" : "forbidden"])
    }
    let decider = Decider()
    let api = Networking<Request>(sessionConfiguration: .ephemeral, sessionDelegate: decider)
    let response = try await api.request(.get(server.url.appendingPathComponent("a"))).value
    #expect(response.statusCode == 302 && response.redirects.map(\.url.path) == ["/a"])
    #expect(server.requests.map { $0.headers["X-From"] } == [nil, "/a"])
    #expect(decider.heard.value == ["/a", "/b"])
  }

  @Test(arguments: ["file:///etc/hostname", "ftp://127.0.0.1/a", "http://"])
  func aRedirectToAnotherSchemeIsRefused(location: String) async throws {
    let server = try LoopbackServer { _ in .status(302, headers: ["Location": location]) }
    let error = try await failure(of: client(for: server.url).request(.get("a")))
    #expect(error.kind == .invalidResponse && error.response?.statusCode == 302)
  }

  @Test func aLate401UsesTheRefreshThatHasAlreadyEnded() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { request in
      if request.headers["Authorization"] == "Bearer new" { return .status(200) }
      return request.path == "/late" ? [.wait(for: gate), .status(401)] : .status(401)
    }
    let api = client(for: server.url)
    let refreshes = Locked(0)
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "old")) { _ in
      refreshes.withLock { $0 += 1 }
      return Token(accessToken: "new")
    }
    let late = api.request(.get("late")).validate()
    _ = try await server.waitForRequests(1)
    _ = try await when((0..<19).map { _ in api.request(.get("early")).validate() }).value
    gate.open()
    _ = try await late.value
    #expect(refreshes.value == 1)
  }

  @Test func theRefreshTokenGrantSendsAndRotatesTheToken() async throws {
    let server = try LoopbackServer { request in
      if request.path == "/token" {
        return .json(#"{"access_token":"new","refresh_token":"r2","token_type":"bearer"}"#)
      }
      return .status(request.headers["Authorization"] == "Bearer new" ? 200 : 401)
    }
    let api = client(for: server.url)
    let store = MemoryTokenStore(Token(accessToken: "old", refreshToken: "r 1"))
    api.authenticator = TokenAuthenticator(
      grant: .refreshToken(tokenUrl: "token", clientID: "app"), store: store)
    _ = try await api.request(.get("a")).validate().value
    #expect(
      server.requests.map(\.text) == ["", "client_id=app&grant_type=refresh_token&refresh_token=r%201", ""])
    #expect(store.load() == Token(accessToken: "new", refreshToken: "r2"))
  }

  @Test(arguments: [(NetworkError.Kind.tls, 3, 1), (.unreachable, 3, 4), (.unreachable, -1, 1)])
  func aTLSFailureIsNeverRetried(kind: NetworkError.Kind, count: Int, tries: Int) async throws {
    struct Failing: Transport {
      let kind: NetworkError.Kind
      let calls = Locked(0)

      func send(_ request: PreparedRequest) async throws -> Reply {
        calls.withLock { $0 += 1 }
        throw NetworkError(kind: kind)
      }
    }
    let transport = Failing(kind: kind)
    var request = Request.get("http://127.0.0.1/a")
    request.retryPolicy = RetryPolicy(count: count, backoff: Backoff(initial: 0, maximum: 0))
    let api = Networking<Request>(sessionConfiguration: .ephemeral, transport: transport)
    #expect(try await failure(of: api.request(request)).kind == kind)
    #expect(transport.calls.value == tries)
  }
}
