import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct PolicyAccountTests {
  enum SignIn: CaseIterable { case bearer, basic, token, cookie, preProcess, beforeEach }

  private func signIn(_ user: String, by way: SignIn, to rig: PolicyRig) async throws {
    switch way {
    case .bearer: rig.api.authenticate(bearerToken: user)
    case .basic: rig.api.authenticate(username: user, password: "p")
    case .token: rig.api.authenticator = TokenAuthenticator(token: Token(accessToken: user)) { $0 }
    case .cookie:
      rig.reply(with: .status(204, headers: ["Set-Cookie": "session=\(user)"]))
      try await rig.send(.post("login"))
      rig.reply(with: nil)
    case .preProcess:
      rig.api.preProcessRequest = {
        var request = $0
        request.setValue(user, forHTTPHeaderField: "X-API-Key")
        return request
      }
    case .beforeEach:
      rig.api.beforeEach = {
        var request = $0
        request.headers["Authorization"] = user
        return request
      }
    }
  }

  @Test(arguments: SignIn.allCases, [nil, "key"]) func accountsAreKeptApart(way: SignIn, key: String?)
    async throws
  {
    let rig = try PolicyRig()
    let request = PolicyRig.request(key: key)
    for user in ["ann", "bob"] {
      try await signIn(user, by: way, to: rig)
      try await rig.expect("miss", request)
      rig.reply(with: .text(user))
      try await rig.send(request)
      try await rig.expect("\(user) cache", request)
    }
    try await signIn("ann", by: way, to: rig)
    try await rig.expect("ann cache", request)
    #expect(try rig.api.cache.response(for: request)?.data == Data("ann".utf8))
  }

  @Test(arguments: [nil, "key"]) func aRefreshKeepsTheAccountEvenOffline(key: String?) async throws {
    let rig = try PolicyRig()
    let request = PolicyRig.request(key: key)
    let isOnline = Locked(true)
    let first = Token(accessToken: "first", expiresAt: rig.clock.now + 100)
    rig.api.authenticator = TokenAuthenticator(token: first) { [clock = rig.clock] _ in
      guard isOnline.value else { throw NetworkError(kind: .unreachable) }
      return Token(accessToken: "second", expiresAt: clock.now + 100)
    }
    try await rig.send(request)
    rig.clock.advance(by: 200)
    try await rig.send(.get("b"))
    #expect(rig.server.requests.last?.headers["Authorization"] == "Bearer second")
    try await rig.expect("v2 cache", .get("b"))
    isOnline.withLock { $0 = false }
    rig.clock.advance(by: 200)
    for policy in [CachePolicy.cacheOnly, .networkFirstCacheIfFailed, .cacheFirstNetworkRefresh] {
      try await rig.expect("v1 expiredCache", request, policy)
    }
  }

  @Test func aRedirectThatSignsInIsNotStoredForWhoeverAskedFirst() async throws {
    let server = try LoopbackServer {
      $0.path == "/a"
        ? .status(302, headers: ["Location": "/home/me", "Set-Cookie": "session=ann; Path=/home"])
        : $0.path == "/b"
          ? .status(302, headers: ["Location": "/open"]) : .text($0.headers["Cookie"] ?? "all")
    }
    let rig = try PolicyRig { $0.baseUrl = server.url }
    rig.api.authenticate(bearerToken: "app")
    try await rig.expect("session=ann network", .get("a"), .networkOnlyUpdateCache)
    try await rig.expect("miss")
    try await rig.send(.get("b"))
    try await rig.expect("all cache", .get("b"))
    #expect(server.requests.count == 4)
  }
}
