import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct ServiceTokenTests {
  @Test func signsFromAuthenticatingUntilSigningOut() async throws {
    let server = try LoopbackServer.issuingTokens()
    let store = MemoryTokenStore()
    let locator = ServiceLocator(at: server.base, store: store)
    let early = try locator.search
    #expect(try await early.text() == "nobody")
    _ = try await when((1...8).map { _ in locator.authenticate() }).value
    #expect(try await [early.text(), locator.accounts.text()] == ["Bearer t1", "Bearer t1"])
    #expect(server.tokenRequests.map(\.text) == ["grant_type=client_credentials"])
    #expect(server.tokenRequests.first?.headers["Authorization"] == "Basic YXBwOnNlY3JldA==")
    try locator.signOut()
    #expect(try await early.text() == "nobody")
    #expect(store.load() == nil)
  }

  @Test func whatWasCachedUnsignedIsNotGivenOnceSigned() async throws {
    let server = try LoopbackServer.issuingTokens {
      $0.method == "GET"
        ? .text($0.headers["Authorization"] ?? "nobody", headers: ["Cache-Control": "max-age=600"]) : nil
    }
    let locator = ServiceLocator(at: server.base)
    #expect(try await locator.search.text() == "nobody")
    try await locator.authenticate().value
    #expect(try await locator.search.text() == "Bearer t1")
    try locator.signOut()
    #expect(try await locator.search.text() == "nobody")
  }

  @Test func servicesShareOneRefresh() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer.issuingTokens {
      $0.headers["Authorization"] == "Bearer t1" ? [.wait(for: gate), .status(401)] : nil
    }
    let locator = ServiceLocator(at: server.base)
    try await locator.authenticate().value
    let replies = try (0..<10).map {
      try ($0 % 2 == 0 ? locator.search : locator.accounts).request(.get("\($0)")).toString()
    }
    try await server.waitForRequests(11)
    gate.open()
    #expect(try await Set(when(replies).value) == ["Bearer t2"])
    #expect(server.tokenRequests.count == 2)
  }

  @Test func aRefusedLoginCanBeTriedAgain() async throws {
    let refuses = Locked(true)
    let server = try LoopbackServer.issuingTokens { _ in refuses.value ? .status(401) : nil }
    let locator = ServiceLocator(at: server.base)
    #expect(try await failure(of: locator.authenticate()).response?.statusCode == 401)
    #expect(try await locator.search.request(.get("a")).value.statusCode == 401)
    #expect(server.tokenRequests.count == 1)
    refuses.withLock { $0 = false }
    try await locator.authenticate().value
    #expect(try await locator.search.text() == "Bearer t1")
  }

  @Test func signingOutOvertakesALogin() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .json(#"{"access_token": "late"}"#)] }
    let locator = ServiceLocator(at: server.base)
    let login = locator.authenticate()
    try await server.waitForRequests(1)
    try locator.signOut()
    gate.open()
    #expect(try await failure(of: login).reason.contains("signed out"))
    #expect(try locator.token == nil)
  }

  @Test func middlewareCanAuthenticate() async throws {
    let server = try LoopbackServer.issuingTokens()
    let locator = ServiceLocator(at: server.base, mode: .sync)
    locator.client.middleware = { [weak locator] gate in locator?.authenticate().done { gate.resolve() } }
    #expect(try await locator.search.text() == "Bearer t1")
    withExtendedLifetime(locator) {}
  }

  @Test func aSavedTokenSignsAfterARestartButOnlyWhereItIsFrom() async throws {
    let server = try LoopbackServer.issuingTokens()
    let other = try LoopbackServer.issuingTokens()
    let file = try TemporaryFolder().file("token.json")
    func launch(_ url: String, key: String = "app") -> ServiceLocator {
      ServiceLocator(at: url, key: key, store: FileTokenStore(file: file))
    }
    try await launch(server.base + "/live").authenticate().value
    for stranger in [
      launch(other.base + "/live"), launch(server.base + "/staging"), launch(server.base + "/live", key: "b"),
    ] {
      #expect(try await stranger.search.text() == "nobody")
      try stranger.signOut()
    }
    let restarted = launch(server.base + "/live/")
    #expect(try await restarted.search.text() == "Bearer t1")
    try await restarted.authenticate().value
    #expect(server.tokenRequests.count == 1)
  }

  @Test func anAbsoluteURLOfAnotherEnvironmentIsNotSigned() async throws {
    let server = try LoopbackServer.issuingTokens()
    let other = try LoopbackServer.issuingTokens()
    let locator = ServiceLocator(at: server.base + "/live")
    try await locator.authenticate().value
    for url in [other.base + "/live/a", server.base + "/live2/a", server.base + "/live/../staging/a"] {
      #expect(try await locator.search.text(url) == "nobody")
    }
    #expect(try await locator.search.text(server.base + "/live/a") == "Bearer t1")
  }

  @Test func aRedirectToAnotherEnvironmentIsNotSigned() async throws {
    let server = try LoopbackServer.issuingTokens { request in
      request.query.map { .status(302, headers: ["Location": $0]) }
    }
    let locator = ServiceLocator(at: server.base + "/live")
    try await locator.authenticate().value
    #expect(try await locator.search.text("a?/staging/b") == "nobody")
    #expect(try await locator.search.text("a?/live/b") == "Bearer t1")
  }

  @Test func aTokenPutInTheStoreBelongsToTheFirstEnvironment() async throws {
    let server = try LoopbackServer.issuingTokens()
    let store = MemoryTokenStore(Token(accessToken: "mine"))
    #expect(try await ServiceLocator(at: server.base + "/a", store: store).search.text() == "Bearer mine")
    #expect(try await ServiceLocator(at: server.base + "/b", store: store).search.text() == "nobody")
  }

  @Test func aStoreThatLosesTheEnvironmentIsRefused() async throws {
    struct Lossy: TokenStore {
      func load() -> Token? { Token(accessToken: "whose") }
      func save(_ token: Token?) {}
    }
    let server = try LoopbackServer.issuingTokens()
    let error = try await failure(
      of: ServiceLocator(at: server.base, store: Lossy()).search.request(.get("a")))
    #expect(error.kind == .storage && error.reason.contains("Codable"))
    #expect(server.requests.isEmpty)
  }
}
