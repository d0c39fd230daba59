import Foundation
import MalibuTesting
import TestSupport
import Testing

@testable import Malibu

/// Work that was made as Ada, and goes on after Bob has signed in.
@Suite struct AccountSwitchTests {
  enum Way: CaseIterable {
    case fixed, setToken, ownAuthenticator, account, replacedAuthenticator

    /// Signs in as Ada, and gives the function that changes to Bob.
    func signIn(_ api: Networking<Request>) -> @Sendable () throws -> Void {
      let tokens = TokenAuthenticator(token: Token(accessToken: "ada")) { $0 }
      switch self {
      case .fixed:
        api.authenticate(bearerToken: "ada")
        return { api.authenticate(bearerToken: "bob") }
      case .setToken:
        api.authenticator = tokens
        return { try tokens.setToken(Token(accessToken: "bob")) }
      case .ownAuthenticator:
        let own = NamedAuthenticator("ada")
        api.authenticator = own
        return { own.name.withLock { $0 = "bob" } }
      case .account:
        api.offlineStore.account = "ada"
        api.authenticate(bearerToken: "ada")
        return {
          api.offlineStore.account = "bob"
          api.authenticate(bearerToken: "bob")
        }
      case .replacedAuthenticator:
        api.authenticator = tokens
        return { api.authenticator = NamedAuthenticator("bob") }
      }
    }
  }

  private let gate = LoopbackServer.Gate()
  private let retry = RetryPolicy(count: 1, backoff: Backoff(initial: 0.001, maximum: 0.001))

  private func tokens(at server: LoopbackServer) -> [String?] {
    server.requests.map { $0.headers["Authorization"] }
  }

  /// Only fixed credentials are kept. With any others the call fails.
  private func expectOutcome(of call: NetworkPromise, _ way: Way) async throws {
    if way == .fixed {
      #expect(try await call.value.isSuccess)
    } else {
      #expect(try await failure(of: call).isSignInChange)
    }
  }

  @Test(arguments: Way.allCases) func aCallThatWaitsForASlot(way: Way) async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    let switchToBob = way.signIn(api)
    api.suspend()
    let call = api.request(.post("a"))
    try switchToBob()
    api.resume()
    try await expectOutcome(of: call, way)
    if way != .fixed { #expect(try await !failure(of: call).wasSent) }
    _ = try await api.request(.get("b")).value
    #expect(tokens(at: server) == (way == .fixed ? ["Bearer ada", "Bearer bob"] : ["Bearer bob"]))
  }

  @Test(arguments: Way.allCases, [503, 307]) func aRetryOrARedirect(way: Way, status: Int) async throws {
    let server = try LoopbackServer(replies: [
      [.wait(for: gate), .status(status, headers: ["Location": "/b"])], .status(200),
    ])
    let api = client(for: server.url) { $0.retryPolicy = retry }
    let switchToBob = way.signIn(api)
    let call = api.request(.get("a"))
    _ = try await server.waitForRequests(1)
    try switchToBob()
    gate.open()
    try await expectOutcome(of: call, way)
    #expect(tokens(at: server) == (way == .fixed ? ["Bearer ada", "Bearer ada"] : ["Bearer ada"]))
  }

  @Test func aRetryGetsTheNewestTokenOfItsUser() async throws {
    let server = try LoopbackServer(replies: [[.wait(for: gate), .status(503)], .status(200)])
    let api = client(for: server.url) { $0.retryPolicy = retry }
    let old = jwt(#"{"sub":"ada","exp":1}"#)
    let new = jwt(#"{"sub":"ada","exp":2}"#)
    api.authenticate(bearerToken: old)
    let call = api.request(.get("a"))
    _ = try await server.waitForRequests(1)
    api.authenticate(bearerToken: new)
    gate.open()
    #expect(try await call.value.isSuccess)
    #expect(tokens(at: server) == ["Bearer \(old)", "Bearer \(new)"])
  }

  @Test func aRefreshFromAPlaceholderToAJWTStrandsNoCall() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url, mode: .sync)
    let fresh = jwt(#"{"sub":"ada"}"#)
    let seed = Token(accessToken: "", refreshToken: "r", expiresAt: .distantPast)
    api.authenticator = TokenAuthenticator(token: seed) { _ in Token(accessToken: fresh) }
    api.suspend()
    let calls = [api.request(.get("a")), api.request(.get("b"))]
    api.resume()
    for call in calls { #expect(try await call.value.isSuccess) }
    #expect(tokens(at: server) == ["Bearer \(fresh)", "Bearer \(fresh)"])
  }

  @Test func aRefreshThatGivesAnotherUsersTokenSendsNothing() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    let expired = Token(accessToken: jwt(#"{"sub":"ada"}"#), expiresAt: .distantPast)
    let authenticator = TokenAuthenticator(token: expired) { _ in Token(accessToken: jwt(#"{"sub":"bob"}"#)) }
    api.authenticator = authenticator
    let account = authenticator.account
    #expect(try await failure(of: api.request(.get("a"))).isSignInChange)
    #expect(server.requests.isEmpty && authenticator.account != account)
  }

  @Test(arguments: Way.allCases) func theNextChunkOfAnUpload(way: Way) async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    try Data("ab".utf8).write(to: folder.file("file"))
    let server = try LoopbackServer(replies: [
      .status(201, headers: ["Location": "/files/1"]),
      [.wait(for: gate), .status(204, headers: ["Upload-Offset": "1"])],
      .status(204, headers: ["Upload-Offset": "2"]),
    ])
    let api = client(for: server.url, in: folder)
    let switchToBob = way.signIn(api)
    let call = api.request(.upload(resumable: folder.file("file"), to: "files", chunkSize: 1))
    _ = try await server.waitForRequests(2)
    try switchToBob()
    gate.open()
    try await expectOutcome(of: call, way)
    #expect(tokens(at: server) == Array(repeating: "Bearer ada", count: way == .fixed ? 3 : 2))
  }

  @Test func aCallMadeJustBeforeSigningOutKeepsItsToken() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url) { $0.headers["Authorization"] = "Bearer guest" }
    api.authenticate(bearerToken: "ada")
    api.suspend()
    let call = api.request(.post("logout"))
    api.authenticate(authorizationHeader: nil)
    api.resume()
    _ = try await call.value
    #expect(tokens(at: server) == ["Bearer ada"])
  }

  @Test func aCallBoundToAStoredSignInKeepsNothing() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    api.authenticate(bearerToken: "ada")
    let stored = try #require(api.dispatcher.signIn?.id)
    func send() -> NetworkPromise {
      let call = api.dispatcher.makeCall(.post("a"), mock: nil, changing: { $0.bind(to: SignIn(id: stored)) })
      return api.dispatcher.dispatch(call)
    }
    _ = try await send().value
    api.authenticate(bearerToken: "bob")
    #expect(try await failure(of: send()).isSignInChange)
    #expect(tokens(at: server) == ["Bearer ada"])
  }
}
