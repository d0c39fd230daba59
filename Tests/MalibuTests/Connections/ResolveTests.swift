import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

struct ResolveTests {
  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed")) func hostAndTLSKeepTheName() async throws {
    let certificate = try await CertificateAuthority.shared().issue(names: ["DNS:api.example.test"])
    let nginx = try await Nginx(
      certificate: certificate, server: #"location = /echo { return 200 "$host $ssl_server_name"; }"#)
    let api = client(for: nginx.url) {
      $0.proxy = .direct
      $0.tls.trustedCertificates = nginx.trustedCertificates
      $0.resolve = ["API.example.test.": ["127.0.0.1"], "other.example.test": ["127.0.0.1"]]
    }
    for url in [nginx.httpsUrl, nginx.http2Url] {
      let port = try #require(url.port)
      let echo = try await api.request(.get("https://api.example.test:\(port)/echo")).toString().value
      #expect(echo == "api.example.test api.example.test")
      #expect(try await kind(of: api.request(.get("https://other.example.test:\(port)/echo"))) == .tls)
    }
    try await nginx.stop()
  }

  @Test(arguments: ["127.0.0.1", "[::ffff:127.0.0.1]"])
  func itHoldsForLaterConnectionsAndForSockets(address: String) async throws {
    let server = try LoopbackServer(handler: CallKind.reply)
    let host = "api.example.test:\(server.port)"
    let api = client(for: try #require(URL(string: "http://\(host)"))) {
      $0.proxy = .direct
      $0.resolve = ["api.example.test": [address]]
    }
    for _ in 0..<2 {
      _ = try await api.request(.get("a")).value
      server.closeIdleConnections()
    }
    try await api.webSocket(.get("a")).close()
    #expect(server.requests.map { $0.headers["Host"] } == [host, host, host])
  }

  @Test(
    arguments: [
      (["a.test": []], "has no address"),
      (["a.test": ["b.test"]], #""b.test", which is not an IP address"#),
      (["a.test": ["127.0.0.1:80"]], "not an IP address"),
      (["a.test:80": ["127.0.0.1"]], "not for a host name"),
      (["*": ["127.0.0.1"]], "not for a host name"),
      (["127.1": ["127.0.0.1"]], "not for a host name"),
      (["a.test": ["127.0.0.1"], "A.test.": ["127.0.0.1"]], "same host"),
    ] as [([String: [String]], String)])
  func aBadEntryIsNamed(entries: [String: [String]], words: String) async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let error = try await failure(of: client(for: server.url) { $0.resolve = entries }.request(.get("a")))
    #expect(error.kind == .invalidRequest && error.reason.contains(words), "\(error)")
    #expect(server.connectionCount == 0)
  }

  @Test func aProxyThatWouldIgnoreAnEntryIsRefused() async throws {
    let proxy = try LoopbackServer { _ in .status(204) }
    let api = client(for: proxy.url) {
      $0.proxy = .server(proxy.url)
      $0.resolve = ["a.test": ["127.0.0.1"]]
    }
    #expect(try await kind(of: api.request(.get("http://a.test:\(proxy.port)"))) == .invalidRequest)
    #expect(proxy.connectionCount == 0)
  }

  /// libcurl takes every name under `localhost` for the loopback address.
  @Test func anEntryOutlastsACrawlThatEmptiesTheDNSCache() async throws {
    let server = try LoopbackServer { _ in .status(200, headers: ["Connection": "close"]) }
    let api = client(for: server.url) {
      $0.resolve = ["fixed.test": ["127.0.0.1"]]
      $0.proxy = .direct
    }
    for number in 0..<600 {
      let host = number.isMultiple(of: 100) || number == 599 ? "fixed.test" : "h\(number).localhost"
      #expect(try await api.request(.get("http://\(host):\(server.port)/")).value.isSuccess)
    }
  }

  @Test func aCrawlMovesToNewPoolsWhichReuseAndCloseTheirConnections() async throws {
    let nginx = try await Nginx(server: "location = /a { return 200; }")
    let port = try #require(nginx.url.port)
    let api = client(for: nginx.url) { $0.proxy = .direct }
    @Sendable func get(_ number: Int) -> NetworkPromise {
      api.request(.get("http://h\(number).localhost:\(port)/a")).validate()
    }
    _ = try await when(Array(0..<4300), limit: 8) { get($0).map { _ in } }.value
    #expect(try await get(4299).value.metrics.isReusedConnection)
    // The first pool and the current one are left. The one between them had 256 more.
    #expect(api.statistics.total.connections <= 512)
    try await nginx.stop()
  }
}
