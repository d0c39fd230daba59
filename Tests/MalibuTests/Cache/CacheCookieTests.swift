import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct CacheCookieTests {
  private static let fresh = "Cache-Control: max-age=60"
  private static let appPolicy = CachePolicy.cacheFirstNetworkIfNotFoundOrExpired

  private func body(_ api: Networking<Request>, _ request: Request = .get("a")) async throws -> String {
    try await api.request(request).timeout(60).value.cacheCaseBody
  }

  @Test(
    arguments: [
      (.separate, "", "123"), (.ignoring(["AWSALB"]), "", "111"),
      (.ignoring(["AWSALB"]), "|Vary: Cookie", "111"),
      (.ignoring(["awsalb"]), "", "123"), (.byVary, "", "111"), (.byVary, "|Vary: Cookie", "123"),
    ] as [(CacheCookiePolicy, String, String)], [CachePolicy.useProtocolCachePolicy, appPolicy])
  func aRollingCookie(row: (cookies: CacheCookiePolicy, lines: String, bodies: String), policy: CachePolicy)
    async throws
  {
    let server = try LoopbackServer {
      .cacheCase(Self.fresh + "|Set-Cookie: AWSALB=\($0.number)" + row.lines, "\($0.number)")
    }
    let api = client(for: server.url) {
      $0.cacheCookies = row.cookies
      $0.cachePolicy = policy
    }
    var bodies = ""
    for _ in 0..<3 { bodies += try await body(api) }
    #expect(bodies == row.bodies)
  }

  /// The server lets everything be cached, its sign-in links too, and never sends `Vary`.
  @Test(arguments: ["POST", "link", "redirecting link"], [CachePolicy.useProtocolCachePolicy, appPolicy])
  func usersNeverSeeEachOthersReplies(way: String, policy: CachePolicy) async throws {
    for rolls in [false, true] {
      let server = try LoopbackServer { request in
        let lines = Self.fresh + (rolls ? "|Set-Cookie: AWSALB=\(request.number)" : "")
        guard request.path != "/a" else {
          let name = ["ann", "bob"].first { request.headers["Cookie"]?.contains("id=" + $0) == true }
          return .cacheCase(lines, name ?? "nobody")
        }
        let name = String(request.path.dropFirst())
        let cookie = name == "nobody" ? "id=; Max-Age=0" : "id=" + name
        return .cacheCase(
          lines + "|Location: /a|Set-Cookie: " + cookie, name, status: way == "redirecting link" ? 302 : 200)
      }
      let api = client(for: server.url) {
        $0.cacheCookies = rolls ? .ignoring(["AWSALB"]) : .separate
        $0.cachePolicy = policy
      }
      for name in ["ann", "nobody", "bob", "ann", "bob", "nobody", "ann", "nobody", "bob", "ann", "bob"] {
        #expect(try await body(api, way == "POST" ? .post(name) : .get(name)) == name)
        #expect(try await body(api) == name)
        #expect(try await api.request(.get("a")).value.source == .cache)
      }
    }
  }

  @Test(arguments: [CacheCookiePolicy.byVary, .ignoring(["id"])])
  func aStricterClientDoesNotReadALooserOnesEntries(policy: CacheCookiePolicy) async throws {
    let rig = try HTTPCacheRig { request, _ in .cacheCase(Self.fresh, request.headers["Cookie"] ?? "nobody") }
    let loose = client(for: rig.server.url) {
      $0.cache = rig.cache
      $0.clock = rig.clock
      $0.cacheCookies = policy
    }
    #expect(try await body(loose, .get("a", headers: ["Cookie": "id=ann"])) == "id=ann")
    #expect(try await body(loose) == "id=ann")
    #expect(try await body(loose, .get("a", headers: ["Authorization": "bob"])) == "nobody")
    #expect(try await body(rig.api) == "nobody")
  }

  @Test(arguments: [200, 304], [false, true])
  func aBackgroundRevalidationSetsCookiesUnlessTheUserHasChanged(status: Int, signsIn: Bool) async throws {
    let gate = LoopbackServer.Gate()
    let rig = try HTTPCacheRig(
      .cacheCase("Cache-Control: max-age=1, stale-while-revalidate=600|ETag: \"1\""),
      [.wait(for: gate), .cacheCase("Cache-Control: max-age=1|Set-Cookie: id=late", status: status)])
    let ended = Promise<Void>()
    try await rig.send()
    rig.clock.advance(by: 5)
    let source = try await TaskLifetime.$current.withValue(TaskLifetime(ended)) {
      try await rig.send().source
    }
    #expect(source == .expiredCache)
    _ = try await rig.server.waitForRequests(2)
    if signsIn { try rig.api.cookies.add(Cookie(name: "id", value: "bob", domain: "127.0.0.1")) }
    gate.open()
    try await ended.timeout(60).value
    #expect(rig.api.cookies.all().map(\.value) == [signsIn ? "bob" : "late"])
  }

  @Test func aDigestAnswerKeepsItsUsersAccount() async throws {
    final class Keyring: SessionDelegate {
      let current = Locked<Credential?>(nil)
      func credential(for challenge: Challenge) -> Credential? { current.value }
    }
    let server = try LoopbackServer {
      $0.headers["Authorization"] == nil
        ? .status(401, headers: ["WWW-Authenticate": #"Digest realm="r", qop="auth", nonce="\#($0.number)""#])
        : .cacheCase(Self.fresh + "|Vary: Authorization")
    }
    let keyring = Keyring()
    let api = Networking<Request>(sessionConfiguration: .ephemeral, sessionDelegate: keyring)
    var sources: [Response.Source] = []
    for (name, password) in [("ann", "1"), ("ann", "1"), ("bob", "1"), ("ann", "2"), ("ann", "1")] {
      keyring.current.withLock { $0 = Credential(username: name, password: password) }
      sources.append(try await api.request(.get(server.url)).value.source)
    }
    #expect(sources == [.network, .cache, .network, .network, .cache])
  }
}

/// Resolves a promise once every task that inherited it has ended.
private final class TaskLifetime: Sendable {
  @TaskLocal static var current: TaskLifetime?
  private let ended: Promise<Void>

  init(_ ended: Promise<Void>) { self.ended = ended }
  deinit { ended.resolve() }
}
