import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.enabled(if: Nginx.isAvailable, "nginx is not installed")) struct HTTPVersionTests {
  /// An nginx with one more port, which speaks only cleartext HTTP/2.
  private struct Peer {
    let port: LoopbackServer.ReservedPort
    let nginx: Nginx

    init(_ directives: String = "") async throws {
      port = try LoopbackServer.ReservedPort()
      // As a proxy, nginx reads each body before it answers. libcurl 7 can lose a reply that comes earlier.
      nginx = try await Nginx(
        server: """
          listen 127.0.0.1:\(port.port) http2; \(directives)
          location = /read { proxy_pass \(Nginx.shared().url)/protocol; add_header X-Connection $connection; }
          """)
    }

    func api(configure: (inout SessionConfiguration) -> Void = { _ in }) -> Networking<Request> {
      client(for: port.url) {
        $0.httpVersion = .http2PriorKnowledge
        configure(&$0)
      }
    }
  }

  private func connection(of call: NetworkPromise) async throws -> String {
    try #require(try await call.value.headers["X-Connection"])
  }

  @Test(arguments: [
    (HTTPVersionPolicy.automatic, "HTTP/1.1"), (.http2, "HTTP/2.0"), (.http1, "HTTP/1.1"),
    (.http2PriorKnowledge, "HTTP/2.0"),
  ])
  func overTLS(version: HTTPVersionPolicy, spoken: String) async throws {
    let nginx = try await Nginx.shared()
    let api = client(for: nginx.http2Url) {
      $0.httpVersion = version
      $0.tls.trustedCertificates = nginx.trustedCertificates
    }
    #expect(try await api.request(.get("protocol")).toString().value == spoken)
    #expect(try await api.request(.get("\(nginx.httpsUrl)/protocol")).toString().value == "HTTP/1.1")
  }

  @Test func byDefaultNoBodyThatNginxCutsPassesAsWhole() async throws {
    let upstream = try LoopbackServer { _ in
      .init(
        [.head(headers: ["Transfer-Encoding": "chunked"])]
          + Array(repeating: .chunk(Data(count: 20_000)), count: 10) + [.close])
    }
    let nginx = try await Nginx(server: "location / { proxy_pass \(upstream.url); proxy_http_version 1.1; }")
    let api = client(for: nginx.http2Url) { $0.tls.trustedCertificates = nginx.trustedCertificates }
    _ = try await api.request(.get("protocol")).value
    for call in (0..<200).map({ api.request(.get("\($0)")) }) {
      #expect(try await kind(of: call) == .connectionLost)
    }
    try await nginx.stop()
  }

  @Test func byDefaultNoReplyIsLostThatNginxGivesBeforeReadingTheBody() async throws {
    let nginx = try await Nginx(server: "keepalive_requests 200;")
    let api = client(for: nginx.http2Url) { $0.tls.trustedCertificates = nginx.trustedCertificates }
    let calls = (0..<2000).map { api.request(.post("protocol", parameters: ["a": $0])).validate() }
    #expect(try await when(calls).timeout(60).value.count == 2000)
    try await nginx.stop()
  }

  @Test func cleartextRequestsShareOneConnection() async throws {
    let peer = try await Peer()
    let api = peer.api()
    var connections = Set<String>()
    for call in (0..<300).map({ _ in api.request(.get("connection")).toString() }) {
      connections.insert(try await call.value)
    }
    for request in [Request.get("read"), .post("read", parameters: ["a": 1]), .get("read")] {
      connections.insert(try await connection(of: api.request(request)))
    }
    #expect(connections.count == 1)
    #expect(try await api.request(.get("protocol")).toString().value == "HTTP/2.0")
    #expect(try await api.stream(.get("gzip")).body.collect() == Data(Nginx.longText.utf8))
    try await peer.nginx.stop()
  }

  @Test(arguments: [Request.Method.get, .post])
  func aConnectionThatTheServerEndsIsReplaced(method: Request.Method) async throws {
    let peer = try await Peer("keepalive_requests 3;")
    let api = peer.api()
    var connections = Set<String>()
    for _ in 0..<12 {
      connections.insert(try await connection(of: api.request(Request(method: method, resource: "read"))))
    }
    #expect(connections.count == 4)
    try await peer.nginx.stop()
  }

  @Test func requestsPastTheStreamLimitAreNeverSentInHTTP1() async throws {
    let peer = try await Peer("http2_max_concurrent_streams 4;")
    let api = peer.api { $0.maxConnectionsPerHost = 3 }
    _ = try await api.request(.get("protocol")).value
    for call in (0..<200).map({ _ in api.request(.get("protocol")).toString() }) {
      #expect(try await call.timeout(60).value == "HTTP/2.0")
    }
    try await peer.nginx.stop()
  }

  @Test(.enabled(if: Proxy.isAvailable, "tinyproxy is not installed"))
  func cleartextHTTP2IsTunnelledThroughAProxy() async throws {
    let peer = try await Peer()
    let proxy = try await Proxy.http()
    let api = peer.api { $0.proxy = .server(proxy.authority) }
    for _ in 0..<2 { #expect(try await api.request(.get("protocol")).toString().value == "HTTP/2.0") }
    #expect(proxy.log.contains("CONNECT"))
    try await peer.nginx.stop()
  }

  @Test func aServerWithoutHTTP2FailsAndASocketStillOpens() async throws {
    let server = try LoopbackServer(handler: CallKind.reply)
    let api = client(for: try await Nginx.shared().url) { $0.httpVersion = .http2PriorKnowledge }
    #expect(try await kind(of: api.request(.get("protocol"))) != nil)
    try await api.webSocket(.get(server.url)).close()
    #expect(server.requests.count == 1)
  }
}
