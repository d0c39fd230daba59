import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct TokenRefreshTests {
  private struct SignedOut: Error {}

  private let old = Token(accessToken: "old")
  private let new = Token(accessToken: "new")
  private let server: LoopbackServer

  init() throws {
    server = try LoopbackServer {
      if $0.path == "/token" { return .json(#"{"access_token":"new","expires_in":"3600"}"#) }
      return .status($0.headers["Authorization"] == "Bearer new" ? 200 : 401)
    }
  }

  @Test func twentyRefusalsCauseOneRefresh() async throws {
    let api = client(for: server.url)
    api.authenticator = TokenAuthenticator(
      grant: .clientCredentials(tokenUrl: "token", clientID: "a", clientSecret: "b"),
      store: MemoryTokenStore(old))
    for promise in (0..<20).map({ _ in api.request(.get("a")) }) {
      #expect(try await promise.value.isSuccess)
    }
    #expect(server.requests.filter { $0.path == "/token" }.map(\.text) == ["grant_type=client_credentials"])
  }

  @Test(arguments: [true, false]) func aSecondRefusalIsFinal(isExpired: Bool) async throws {
    let api = client(for: server.url)
    let first = Token(accessToken: "first", expiresAt: isExpired ? .distantPast : nil)
    api.authenticator = TokenAuthenticator(token: first) { _ in old }
    #expect(try await api.request(.get("a")).value.statusCode == 401)
    #expect(
      server.requests.map { $0.headers["Authorization"] } == [
        isExpired ? "Bearer old" : "Bearer first", "Bearer old",
      ])
  }

  @Test func aValidTokenOutlivesAFailedRefresh() async throws {
    let server = try LoopbackServer { .status($0.path == "/token" ? 503 : 200) }
    let clock = ManualClock()
    let api = client(for: server.url) { $0.clock = clock }
    api.authenticator = TokenAuthenticator(
      grant: .refreshToken(tokenUrl: "token", clientID: "a"),
      store: MemoryTokenStore(Token(accessToken: "old", refreshToken: "r", expiresAt: clock.now + 25)))
    for seconds in [0.0, 1, 14] {
      clock.advance(by: seconds)
      #expect(try await api.request(.get("a")).value.request.headers["Authorization"] == "Bearer old")
    }
    #expect(server.requests.map(\.path) == ["/token", "/a", "/a", "/token", "/a"])
    clock.advance(by: 10)
    #expect(try await failure(of: api.request(.get("a"))).response?.statusCode == 503)
  }

  @Test func aRefreshMayUseTheSameSerialClient() async throws {
    let api = client(for: server.url, mode: .sync)
    defer { api.authenticator = nil }
    api.middleware = { $0.resolve() }
    api.authenticator = TokenAuthenticator(token: old) { _ in
      _ = try await api.request(.get("token")).then { (_: Response) -> NetworkPromise in
        api.request(.get("token"))
      }.value
      return new
    }
    #expect(try await api.request(.get("a")).timeout(60).value.isSuccess)
  }

  @Test(arguments: [true, false]) func aRefreshOutlivesItsCallerButNotASignIn(signsIn: Bool) async throws {
    let api = client(for: server.url)
    let started = Promise<Void>()
    let answer = Promise<Token>()
    let authenticator = TokenAuthenticator(token: old) { _ in
      started.resolve()
      return try await answer.value
    }
    api.authenticator = authenticator
    let first = api.request(.get("a"))
    try await started.timeout(60).value
    if signsIn {
      try authenticator.setToken(new)
      #expect(try await first.timeout(60).value.statusCode == 401)
    }
    first.cancel()
    answer.resolve(signsIn ? old : new)
    #expect(try await api.request(.get("a")).timeout(60).value.isSuccess)
  }

  @Test func aFailedRefreshLosesNoStoredRequest() async throws {
    let api = client(for: server.url)
    api.authenticator = TokenAuthenticator(token: old) { _ in throw NetworkError(kind: .unreachable) }
    #expect(try await failure(of: api.request(.post("a", storePolicy: .offline))).isStored)
    #expect(server.requests.count == 1)
    api.authenticator = TokenAuthenticator(token: old) { _ in throw SignedOut() }
    #expect(try await api.replay().value.remaining == 1)
  }

  @Test(arguments: [true, false]) func aFailedRefreshKeepsATransfer(isOwnError: Bool) async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    var settings = SessionConfiguration.background
    settings.directory = folder.url
    settings.baseUrl = server.url
    let api = Networking<Request>(sessionConfiguration: settings)
    api.authenticator = TokenAuthenticator(token: old) { _ in
      throw isOwnError ? SignedOut() : NetworkError(kind: .invalidRequest)
    }
    _ = try? await api.download(.get("a"), to: folder.file("a")).value
    #expect(try api.unfinishedTransfers().count == 1)
  }
}
