import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct RedirectFollowingTests {
  @Test(.enabled(if: Httpbin.isAvailable)) func followsTwentyAtMost() async throws {
    let url = try await Httpbin.shared().url
    let response = try await client(for: url).request(.get("redirect/20")).value
    #expect(response.redirects.count == 20 && response.url.path == "/get")
    #expect(try await failure(of: client(for: url).request(.get("redirect/21"))).kind == .tooManyRedirects)
    #expect(
      try await client(for: url) { $0.followsRedirects = false }.request(.get("redirect/1")).value.statusCode
        == 302)
  }

  @Test(arguments: [301, 302, 303, 307, 308], [true, false])
  func carriesOnlyWhatItShould(status: Int, isSameOrigin: Bool) async throws {
    let other = try LoopbackServer { _ in .status(200) }
    let location = (isSameOrigin ? "" : other.url.absoluteString) + "/b%20c"
    let server = try LoopbackServer(replies: [.status(status, headers: ["Location": location]), .status(200)])
    _ = try await client(for: server.url).request(.post("a", parameters: ["n": 1], headers: ["X-Own": "s"]))
      .value
    let last = try #require((isSameOrigin ? server : other).requests.last)
    #expect([last.method, last.text] == (status < 307 ? ["GET", ""] : ["POST", #"{"n":1}"#]))
    #expect([last.target, last.headers["X-Own"]] == ["/b%20c", isSameOrigin ? "s" : nil])
  }

  @Test(arguments: [302, 307, 308], [true, false])
  func aReplayFollowsOnlyTheSameRequestAndOrigin(status: Int, isSameOrigin: Bool) async throws {
    let other = try LoopbackServer { _ in .status(200) }
    let location = (isSameOrigin ? "" : other.url.absoluteString) + "/b"
    let server = try LoopbackServer(replies: [.status(status, headers: ["Location": location]), .status(200)])
    let response = try? await client(for: server.url).request(.post("a", storePolicy: .durable)).value
    #expect((response?.statusCode == 200) == (isSameOrigin && status > 302))
    #expect(other.requests.isEmpty)
  }

  @Test(.enabled(if: Nginx.isAvailable)) func httpsLeadsToHttpOnlyIfAllowed() async throws {
    let plain = try LoopbackServer { _ in .status(200) }
    let nginx = try await Nginx(server: "location = /down { return 302 \(plain.url)/; }")
    func get(allowing: Bool) -> NetworkPromise {
      client(for: nginx.httpsUrl) {
        $0.tls.trustedCertificates = nginx.trustedCertificates
        $0.allowsInsecureRedirects = allowing
      }.request(.get("down"))
    }
    #expect(try await failure(of: get(allowing: false)).kind == .invalidResponse)
    #expect(try await get(allowing: true).value.isSuccess)
    try await nginx.stop()
  }
}
