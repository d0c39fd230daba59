import Foundation
import Malibu
import MalibuStorage
import MalibuTesting
import TestSupport
import Testing

@Suite final class SharedTokenTests: Sendable {
  private let folder: TemporaryFolder
  private let store: FileTokenStore

  init() throws {
    folder = try TemporaryFolder()
    store = FileTokenStore(file: folder.file("token"))
    try store.save(Token(accessToken: "old", refreshToken: "r1"))
  }

  deinit { folder.remove() }

  private func signedServer() throws -> LoopbackServer {
    try LoopbackServer { .status($0.headers["Authorization"] == "Bearer new" ? 200 : 401) }
  }

  @Test func processesSpendARefreshTokenOnce() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { request in
      guard request.path == "/token" else {
        return .status(request.headers["Authorization"] == "Bearer new" ? 200 : 401)
      }
      return [.wait(for: gate), .json(#"{"access_token":"new","refresh_token":"r2"}"#)]
    }
    let children = try (0..<4).map { _ in
      try ChildProcess(
        Executable.built("Probe"), ["token", folder.file("token").path, server.url.absoluteString])
    }
    // Each has been refused, and one is refreshing.
    _ = try await server.waitForRequests(5, timeout: 120)
    gate.open()
    for child in children { #expect(try await child.waitForExit().output == "200\n") }
    #expect(server.requests.count { $0.path == "/token" } == 1)
    #expect(try store.load()?.refreshToken == "r2")
  }

  @Test func theStoreIsReadAgainAfterAFailedRefresh() async throws {
    let server = try signedServer()
    let first = client(for: server.url)
    let second = client(for: server.url)
    first.authenticator = TokenAuthenticator(store: store) { _ in throw NetworkError(kind: .unreachable) }
    second.authenticator = TokenAuthenticator(store: store) { _ in Token(accessToken: "new") }
    #expect(try await failure(of: first.request(.get("a"))).kind == .unreachable)
    #expect(try await second.request(.get("a")).value.isSuccess)
    #expect(try await first.request(.get("a")).value.isSuccess)
  }

  @Test func aSignOutDuringTheWaitForTheLockSpendsNothing() async throws {
    final class BusyStore: SharedTokenStore {
      let waiting = Promise<Void>()
      let released = Promise<Void>()
      let isBusy = Locked(true)

      func load() -> Token? { Token(accessToken: "old", refreshToken: "r1", expiresAt: .distantPast) }
      func save(_ token: Token?) {}
      func tryWriteLock() -> (@Sendable () -> Void)? { {} }

      func tryLock() -> (@Sendable () -> Void)? {
        waiting.resolve()
        guard !isBusy.value else { return nil }
        return { [released] in released.resolve() }
      }
    }
    let server = try signedServer()
    let busy = BusyStore()
    let refreshes = Locked(0)
    let tokens = TokenAuthenticator(store: busy) { _ in
      refreshes.withLock { $0 += 1 }
      return Token(accessToken: "new")
    }
    let api = client(for: server.url)
    api.authenticator = tokens
    let call = api.request(.get("a"))
    try await busy.waiting.timeout(60).value
    try tokens.setToken(nil)
    busy.isBusy.withLock { $0 = false }
    try await busy.released.timeout(60).value
    #expect(try await failure(of: call).kind == .invalidRequest)
    #expect(refreshes.value == 0)
  }

  @Test(arguments: [nil, Token(accessToken: "bob")], [false, true])
  func aRefreshDoesNotUndoAnothersSetToken(other: Token?, comesDuringRefresh: Bool) async throws {
    let server = try signedServer()
    let elsewhere = TokenAuthenticator(store: store) { _ in Token(accessToken: "unused") }
    let refreshes = Locked(0)
    let tokens = TokenAuthenticator(store: store) { _ in
      refreshes.withLock { $0 += 1 }
      try elsewhere.setToken(other)
      return Token(accessToken: "new")
    }
    let api = client(for: server.url)
    api.authenticator = tokens
    #expect(try tokens.token?.accessToken == "old")
    if !comesDuringRefresh { try elsewhere.setToken(other) }
    #expect(try await api.request(.get("a")).value.statusCode == 401)
    #expect(try store.load() == other)
    #expect(try tokens.token == other)
    #expect(refreshes.value == (comesDuringRefresh ? 1 : 0))
    #expect(server.requests.map { $0.headers["Authorization"] } == ["Bearer old"])
  }

  @Test func aSignOutOutlastsTheRefreshOfAnotherProcess() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer {
      $0.path == "/token" ? [.wait(for: gate), .json(#"{"access_token":"new"}"#)] : .status(401)
    }
    let child = try ChildProcess(
      Executable.built("Probe"), ["token", folder.file("token").path, server.url.absoluteString])
    _ = try await server.waitForRequests(2, timeout: 120)
    try TokenAuthenticator(store: store) { _ in Token(accessToken: "unused") }.setToken(nil)
    gate.open()
    #expect(try await child.waitForExit().output == "401\n")
    #expect(try store.load() == nil)
  }

  @Test func aStoreThatKeepsNothingSignsNobodyOut() async throws {
    struct Forgetful: TokenStore {
      func load() -> Token? { nil }
      func save(_ token: Token?) {}
    }
    let server = try signedServer()
    let issued = Locked(["new", "first"])
    let api = client(for: server.url)
    api.authenticator = TokenAuthenticator(store: Forgetful()) { _ in
      Token(accessToken: issued.withLock { $0.popLast() } ?? "none")
    }
    #expect(try await api.request(.get("a")).value.isSuccess)
    #expect(server.requests.map { $0.headers["Authorization"] } == ["Bearer first", "Bearer new"])
  }

  @Test func theWaitForTheLockTimesOut() async throws {
    let server = try signedServer()
    let api = client(for: server.url) { $0.timeout = 0.1 }
    try store.save(Token(accessToken: "old", expiresAt: .distantPast))
    api.authenticator = TokenAuthenticator(store: store) { _ in Token(accessToken: "new") }
    let lock = try File(folder.file("token.lock"), flags: O_RDWR | O_CREAT)
    defer { lock.unlock() }
    try #require(try lock.tryLock())
    let error = try await failure(of: api.request(.get("a")))
    #expect(error.kind == .timedOut && error.reason.contains("still refreshing"))
    #expect(try store.load()?.accessToken == "old")
  }
}
