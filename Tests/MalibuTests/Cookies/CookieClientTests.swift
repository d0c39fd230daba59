import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct CookieClientTests {
  @Test func everyHopGivesAndGetsCookies() async throws {
    let server = try LoopbackServer(replies: [
      .status(302, headers: ["Location": "/b/1", "Set-Cookie": "a=1", "set-cookie": "b=2; Path=/b; Secure"]),
      .status(302, headers: ["Location": "/c", "Set-Cookie": "a=3; Path=/"]), .status(500),
    ])
    _ = try await client(for: server.url).request(.get("a")).value
    #expect(server.requests.map { $0.headers.values(for: "Cookie") } == [[], ["b=2; a=1"], ["a=3"]])
  }

  @Test func aRedirectToAnotherHostCarriesOnlyThatHostsCookies() async throws {
    let other = try LoopbackServer(replies: [.status(200)])
    let server = try LoopbackServer(replies: [
      .status(302, headers: ["Location": "http://localhost:\(other.port)/", "Set-Cookie": "a=1"])
    ])
    let api = client(for: server.url)
    try api.cookies.add(Cookie(name: "b", value: "2", domain: "localhost"))
    _ = try await api.request(.get("a", headers: ["Cookie": "own=1"])).value
    #expect(other.requests.map { $0.headers["Cookie"] } == ["b=2"])
  }

  @Test(.enabled(if: Httpbin.isAvailable, "httpbin is not installed"))
  func httpbinSetsReadsAndDeletes() async throws {
    let api = client(for: try await Httpbin.shared().url)
    func cookies(after resource: String) async throws -> [String: String] {
      try await api.request(.get(resource)).validate().decode(
        using: [String: String].self, rootKeys: ["cookies"]
      ).value
    }
    #expect(try await cookies(after: "cookies/set?a=1&b=x%20y%3Bz") == ["a": "1", "b": "x y;z"])
    #expect(try await cookies(after: "cookies/delete?b") == ["a": "1"])
    try api.cookies.removeAll()
    #expect(try await cookies(after: "cookies").isEmpty)
  }

  @Test func aHandSetCookieWinsByName() async throws {
    let rig = CookieRig()
    try await rig.set(["a=1", "b=2", "A=3"])
    #expect(try await rig.sent(headers: ["cookie": "a=own;c=4;"]) == "a=own; c=4; b=2; A=3")
  }

  @Test func severalHandSetLinesBecomeOne() async throws {
    struct Twice: Interceptor {
      func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
        var request = request
        request.headers.append("b=2", for: "Cookie")
        return try await next.send(request)
      }
    }
    #expect(
      try await CookieRig { $0.interceptors = [Twice()] }.sent(headers: ["Cookie": "a=1"]) == "a=1; b=2")
  }

  @Test func offNeitherAcceptsNorSends() async throws {
    let rig = CookieRig { $0.cookies = .off }
    try await rig.set(["a=1"])
    try rig.api.cookies.add(Cookie(name: "b", value: "2", domain: "www.example.com"))
    #expect(try await rig.sent(headers: ["Cookie": "own=1"]) == "own=1")
    #expect(rig.names == ["b"])
  }

  @Test func mocksNeverReachTheJar() async throws {
    let mocks = MockProvider<Request> { _ in Mock(headers: ["Set-Cookie": "a=1"]) }
    let api = client(for: try LoopbackServer.ReservedPort().url, mocks: mocks)
    #expect(try await api.request(.get("a")).value.headers["Set-Cookie"] == "a=1")
    #expect(api.cookies.all().isEmpty)
  }

  @Test func addsListsAndRemoves() async throws {
    let rig = CookieRig()
    let cookie = Cookie(name: "a", value: "1", domain: ".Example.COM")
    try rig.api.cookies.add(cookie)
    rig.api.beforeEach = { $0 }
    #expect(try await rig.sent() == "a=1")
    #expect(
      rig.api.cookies.all(for: CookieRig.site) == [
        Cookie(name: "a", value: "1", domain: "example.com", isHostOnly: false)
      ])
    #expect(try [rig.api.cookies.remove(cookie), rig.api.cookies.remove(cookie)] == [true, false])
    #expect(try await rig.sent() == "")
  }

  @Test(arguments: [
    Cookie(name: "a", value: "1; b=2", domain: "a.test"), Cookie(name: "a", value: "1\r\n", domain: "a.test"),
    Cookie(name: "a=b", value: "1", domain: "a.test"), Cookie(name: "a", value: "1", domain: "a b"),
    Cookie(name: "a", value: "1", domain: ".com"), Cookie(name: "a", value: "1", domain: "a.test", path: ""),
    Cookie(name: "__Host-a", value: "1", domain: "a.test"),
    Cookie(name: "a", value: "1", domain: "a.test", expires: Date(timeIntervalSince1970: .nan)),
  ])
  func refusesToAdd(cookie: Cookie) throws {
    let jar = CookieRig().api.cookies
    let error = try #require(throws: NetworkError.self) { try jar.add(cookie) }
    #expect(error.kind == .invalidRequest && jar.all().isEmpty)
  }
}
