import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(
  .enabled(if: Nginx.isAvailable && Proxy.isAvailable, "nginx, tinyproxy or microsocks is not installed"))
struct ProxyRouteTests {
  private static let credential = Credential(username: "ann", password: "hunter2")
  private static let byHand = [
    "Proxy-Authorization": "Basic " + Data("ann:hunter2".utf8).base64EncodedString()
  ]
  private static let echo =
    #"location = /echo { return 200 "$host [$http_proxy_authorization$http_authorization]"; }"#
  private static let origin = Task { try await Nginx(server: echo) }
  private static let guarded = Task { try await Proxy.http("BasicAuth ann hunter2") }

  private func api(_ url: URL, through proxy: ProxyConfiguration, pins: [String: [String]] = [:]) async throws
    -> Networking<Request>
  {
    let roots = try await CertificateAuthority.shared().root.file
    return client(for: url) {
      $0.proxy = proxy
      $0.tls.trustedCertificates = roots
      $0.tls.pins = pins
    }
  }

  private func echo(_ url: URL, through proxy: ProxyConfiguration, headers: [String: String] = [:])
    async throws
    -> String
  {
    try await api(url, through: proxy).request(.get("echo", headers: headers)).validate().toString().value
  }

  private func expectUnreachable(
    _ url: URL, through proxy: ProxyConfiguration, saying words: String,
    sourceLocation: SourceLocation = #_sourceLocation
  ) async throws {
    let error = try await failure(of: api(url, through: proxy).request(.post("echo")))
    #expect(
      error.kind == .unreachable && !error.wasSent && error.reason.contains(words), "\(error)",
      sourceLocation: sourceLocation)
    #expect(!"\(error) \(proxy)".contains("hunter"), sourceLocation: sourceLocation)
  }

  @Test(arguments: [false, true]) func credentialsReachOnlyTheProxy(isSecure: Bool) async throws {
    let nginx = try await Self.origin.value
    let proxy = try await Self.guarded.value.authority
    let url = isSecure ? nginx.http2Url : nginx.url
    let seen = try await [
      echo(url, through: .server("http://\(proxy)", credential: Self.credential)),
      echo(url, through: .server("http://ann:hunter%32@\(proxy)/")),
      echo(url, through: .server(proxy), headers: Self.byHand),
      echo(url, through: .direct, headers: Self.byHand),
      echo(url, through: .server(proxy, bypassing: ["a.test", "127.1"]), headers: Self.byHand),
      echo(url, through: .server(proxy, credential: Self.credential, bypassing: ["127.0.0.0/8"])),
    ]
    #expect(seen == Array(repeating: "127.0.0.1 []", count: 6))
  }

  @Test func aRefusalToForwardIsAReply() async throws {
    let api = try await api(Self.origin.value.url, through: .server(Self.guarded.value.authority))
    #expect(try await api.request(.get("echo")).value.statusCode == 407)
  }

  @Test func aRefusedTunnelIsNotSent() async throws {
    let url = try await Self.origin.value.http2Url
    let proxy = try await Self.guarded.value.authority
    try await expectUnreachable(url, through: .server(proxy), saying: "refused the tunnel with status 407")
    try await expectUnreachable(url, through: .server("ann:hunter3@\(proxy)"), saying: "missing or wrong")
    let strict = try await Proxy.http("ConnectPort 443")
    try await expectUnreachable(url, through: .server(strict.authority), saying: "status 403")
    #expect(strict.log.contains("CONNECT"))
  }

  @Test(arguments: ["ftp://ann:hunter2@127.0.0.1", "http://ann:hunter2@", "ann:hunter2@127.0.0.1:99999", ""])
  func aMalformedProxyFailsClosed(url: String) async throws {
    try await expectUnreachable(Self.origin.value.url, through: .server(url), saying: "the proxy's URL")
  }

  @Test func aProxyThatIsDownIsUnreachable() async throws {
    let down = try LoopbackServer.ReservedPort()
    try await expectUnreachable(
      Self.origin.value.url, through: .server(down.url, credential: Self.credential), saying: "\(down.port)")
  }

  @Test func pinsHoldInsideATunnel() async throws {
    let pinned = try await api(
      Self.origin.value.http2Url, through: .server(Self.guarded.value.authority, credential: Self.credential),
      pins: ["127.0.0.1": ["sha256//" + Data(count: 32).base64EncodedString()]])
    #expect(try await failure(of: pinned.request(.get("echo"))).kind == .tls)
  }

  /// nginx answers a request in a proxy's form itself, which shows what an HTTPS proxy would be given.
  @Test func anHTTPSProxyIsVerified() async throws {
    let nginx = try await Self.origin.value
    let down = try LoopbackServer.ReservedPort()
    let proxy = ProxyConfiguration.server(nginx.httpsUrl, credential: Self.credential)
    #expect(try await echo(down.url, through: proxy).contains("[Basic "))
    #expect(
      try await failure(of: client(for: down.url) { $0.proxy = proxy }.request(.get("echo"))).kind == .tls)
  }

  @Test(arguments: ["socks5", "socks5h"]) func socksCarriesBothSchemes(scheme: String) async throws {
    let credential = Credential(username: "ann@home", password: "hunter%32:/@ +")
    let nginx = try await Self.origin.value
    let socks = try await Proxy.socks(user: credential.username, password: credential.password)
    let proxy = "\(scheme)://\(socks.authority)"
    for url in [nginx.url, nginx.http2Url] {
      let seen = try await echo(url, through: .server(proxy, credential: credential), headers: Self.byHand)
      #expect(seen == "127.0.0.1 []")
      try await expectUnreachable(url, through: .server(proxy, credential: Self.credential), saying: "SOCKS5")
    }
    withExtendedLifetime(socks) {}
  }

  @Test func aUnixSocketCarriesBothSchemes() async throws {
    let folder = try TemporaryFolder()
    let plain = folder.file("plain")
    let secure = folder.file("secure")
    let nginx = try await Nginx(
      server: "listen unix:\(plain.path); listen unix:\(secure.path) ssl; \(Self.echo)")
    let down = try LoopbackServer.ReservedPort()
    let url = try #require(URL(string: "https://localhost:\(down.port)"))
    #expect(try await echo(down.url, through: .unixSocket(plain), headers: Self.byHand) == "127.0.0.1 []")
    #expect(try await echo(url, through: .unixSocket(secure)) == "localhost []")
    try await expectUnreachable(url, through: .unixSocket(folder.file("missing")), saying: "No such file")
    try await expectUnreachable(
      url, through: .unixSocket(folder.file(String(repeating: "x", count: 120))), saying: "path")
    try await nginx.stop()
  }

  @Test func writesOverAUnixSocketReuseItAndOutliveARestart() async throws {
    let socket = try TemporaryFolder().file("socket")
    let api = try await api(Self.origin.value.url, through: .unixSocket(socket))
    for _ in 0..<2 {
      let nginx = try await Nginx(server: "listen unix:\(socket.path);")
      let first = try await api.request(.post("connection")).toString().value
      #expect(try await api.request(.post("connection")).toString().value == first)
      try await nginx.stop()
      try FileManager.default.removeItem(at: socket)
    }
  }

  @Test func writesThroughAProxyReuseItAndOutliveAClose() async throws {
    let proxy = try LoopbackServer { _ in .text("hi") }
    let api = try await api(Self.origin.value.url, through: .server(proxy.url))
    for _ in 0..<3 {
      for _ in 0..<2 { _ = try await api.request(.post("echo")).validate().value }
      proxy.closeIdleConnections()
    }
    #expect(proxy.requests.count == 6 && proxy.connectionCount == 3)
  }
}
