import Foundation
import Malibu
import MalibuTesting
import Testing

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

@Suite struct HTTPCacheIsolationTests {
  private static let fresh = "Cache-Control: public, max-age=60"

  private func numbering() throws -> HTTPCacheRig { try HTTPCacheRig { .cacheCase(Self.fresh, "\($1)") } }

  private func body(_ api: Networking<Request>, _ request: Request = .get("a")) async throws -> String {
    try await api.request(request).timeout(60).value.cacheCaseBody
  }

  @Test(
    arguments: ["authenticate", "token", "preProcess", "jar", "Authorization", "X-API-Key", "Cookie"],
    [nil, "key"] as [String?])
  func accountsShareNothing(way: String, key: String?) async throws {
    let rig = try HTTPCacheRig { request, _ in
      guard request.path == "/a" else { return .cacheCase("Set-Cookie: id=" + request.path.dropFirst()) }
      let name = ["ann", "bob"].first { name in request.headers.contains { $0.value.hasSuffix(name) } }
      return .cacheCase(Self.fresh, name ?? "nobody")
    }
    for name in ["ann", "bob", "nobody", "ann", "bob", "nobody"] {
      var api = rig.anotherClient()
      var request = Request.get("a")
      request.cacheKey = key
      switch way {
      case _ where name == "nobody": api = rig.api
      case "authenticate": api.authenticate(bearerToken: name)
      case "token": api.authenticator = TokenAuthenticator(token: Token(accessToken: name)) { $0 }
      case "jar": _ = try await body(api, .get(name))
      case "preProcess":
        api.preProcessRequest = { request in
          var request = request
          request.setValue(name, forHTTPHeaderField: "Authorization")
          return request
        }
      default: request.headers[way] = "id=" + name
      }
      #expect(try await body(api, request) == name)
    }
    #expect(rig.server.requests.filter { $0.path == "/a" }.count == 3)
  }

  @Test func aRefreshKeepsTheAccountAndASignInDoesNot() async throws {
    let rig = try HTTPCacheRig { request, _ in
      let token = request.headers["Authorization"] ?? ""
      return request.path == "/b" && token == "Bearer old"
        ? .status(401) : .cacheCase(Self.fresh + "|Vary: Authorization", token)
    }
    let authenticator = TokenAuthenticator(token: Token(accessToken: "old")) { _ in Token(accessToken: "new")
    }
    rig.api.authenticator = authenticator
    var bodies = [try await body(rig.api), try await body(rig.api, .get("b")), try await body(rig.api)]
    try authenticator.setToken(Token(accessToken: "other"))
    bodies.append(try await body(rig.api))
    #expect(bodies == ["Bearer old", "Bearer new", "Bearer old", "Bearer other"])
  }

  @Test(arguments: [(fresh, "/a/b"), ("", "/a/b/a")]) func eachHopIsCached(lines: String, paths: String)
    async throws
  {
    let rig = try HTTPCacheRig { request, _ in
      request.path == "/a" ? .cacheCase("Location: /b|" + lines, status: 302) : .cacheCase(Self.fresh, "end")
    }
    try await rig.send()
    #expect(try await body(rig.api) == "end")
    #expect(rig.server.requests.map(\.path).joined() == paths)
  }

  @Test(
    arguments: [
      ("a", 200, "", true), ("a", 500, "", false), ("b", 200, "", false), ("b", 201, "Location: /a#x", true),
      ("b", 200, "Content-Location: a", true), ("b", 201, "Location: http://127.0.0.1:1/a", false),
    ] as [(String, Int, String, Bool)])
  func writesInvalidate(path: String, status: Int, lines: String, isGone: Bool) async throws {
    let rig = try HTTPCacheRig(.cacheCase(Self.fresh), .cacheCase(lines, status: status), .text("two"))
    try await rig.send()
    try await rig.send("Authorization: another", .put(path))
    #expect(try await body(rig.api) == (isGone ? "two" : "one"))
  }

  @Test(arguments: [true, false]) func anOvertakenGetIsNotStored(byWrite: Bool) async throws {
    let gate = LoopbackServer.Gate()
    let rig = try HTTPCacheRig([.wait(for: gate), .cacheCase(Self.fresh)], .cacheCase(Self.fresh, "two"))
    let slow = rig.api.request(.get("a"))
    _ = try await rig.server.waitForRequests(1)
    rig.clock.advance(by: 1)
    try await rig.send("", byWrite ? .put("a") : .get("a"))
    gate.open()
    _ = try await slow.value
    #expect(try await body(rig.api) == "two")
  }

  @Test func aGetAfterAWriteDoesNotJoinOneFromBefore() async throws {
    let gate = LoopbackServer.Gate()
    defer { gate.open() }
    let rig = try HTTPCacheRig([.wait(for: gate), .cacheCase(Self.fresh)], .cacheCase(Self.fresh, "two"))
    let api = rig.anotherClient(merges: true)
    let slow = api.request(.get("a"))
    _ = try await rig.server.waitForRequests(1)
    _ = try await body(api, .put("a"))
    #expect(try await body(api) == "two")
    slow.cancel()
  }

  @Test func mocksNeitherReadNorChangeTheCache() async throws {
    let rig = try numbering()
    let mock = Mock(headers: ["Cache-Control": "max-age=60"], data: Data("mock".utf8))
    let mocked = rig.anotherClient(mocks: MockProvider { _ in mock })
    let bodies = [
      try await body(mocked), try await body(rig.api), try await body(mocked),
      try await body(mocked, .put("a")), try await body(rig.api),
    ]
    #expect(bodies == ["mock", "1", "mock", "mock", "1"])
  }

  @Test func aReplayReachesTheServer() async throws {
    let rig = try numbering()
    try await rig.send()
    rig.api.middleware = { $0.reject(NetworkError(kind: .unreachable)) }
    #expect(try await failure(of: rig.api.request(.get("a", storePolicy: .offline))).isStored)
    rig.api.middleware = nil
    #expect(try await rig.api.replay().value.delivered.count == 1)
    #expect(rig.server.requests.count == 2)
  }
}
