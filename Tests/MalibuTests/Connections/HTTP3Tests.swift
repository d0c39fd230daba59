import CMalibuCurl
import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct MissingHTTP3Tests {
  @Test(.enabled(if: curl_version_info(CURLVERSION_FIRST).pointee.features & CURL_VERSION_HTTP3 == 0))
  func aLibcurlWithoutItSaysSoAndSendsNothing() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url) { $0.httpVersion = .http3 }
    for resource in ["a", "https://127.0.0.1:\(server.port)"] {
      let error = try await failure(of: api.request(.post(resource)))
      #expect(
        error.kind == .invalidRequest && error.reason.hasSuffix("was built without HTTP/3") && !error.wasSent)
    }
    #expect(server.connectionCount == 0)
  }
}

@Suite(.enabled(if: Caddy.isAvailable, "run by make http3")) struct HTTP3Tests {
  private let authority: CertificateAuthority
  private let echo: LoopbackServer

  init() async throws {
    authority = try await CertificateAuthority.shared()
    echo = try LoopbackServer { .data($0.body) }
  }

  private func api(_ url: URL, configure: (inout SessionConfiguration) -> Void = { _ in }) -> Networking<
    Request
  > {
    client(for: url) { settings in
      settings.httpVersion = .http3
      settings.resolve = ["localhost": ["127.0.0.1"]]
      settings.tls.trustedCertificates = authority.root.file
      configure(&settings)
    }
  }

  private func version(of api: Networking<Request>) async throws -> String {
    try await api.request(.get("protocol")).validate().toString().timeout(60).value
  }

  /// Runs `body` with the scripted server in Tests/Peers, and gives the paths that reached it.
  @discardableResult
  private func withScriptedServer(_ body: (Networking<Request>) async throws -> Void) async throws -> [String]
  {
    let port = try LoopbackServer.ReservedPort()
    let certificate = try await authority.issue()
    let server = try ChildProcess(
      #require(Caddy.folder).appendingPathComponent("python/bin/python"),
      [fixture("../Tests/Peers/http3.py").path, "\(port.port)", certificate.file.path, certificate.key.path])
    try await server.waitForOutput("listening")
    try await body(api(#require(URL(string: "https://localhost:\(port.port)"))) { $0.timeout = 20 })
    return withExtendedLifetime(port) { server.output.split(separator: "\n").dropFirst().map(String.init) }
  }

  /// Not through caddy, whose proxy drops such a body.
  @Test func itCarriesABodyOfUnknownLength() async throws {
    let data = Data.pattern(count: 251_000)
    try await withScriptedServer { api in
      let response = try await api.send(.upload(stream: ByteStream(data), to: "echo"))
      #expect(response.data == data && response.metrics.httpVersion == "HTTP/3")
    }
  }

  @Test(arguments: ["reset", "close", "reset-at-once", "close-at-once"], [false, true])
  func aCutReplyWithNoLengthFailsAndItsPOSTIsNotRepeated(path: String, isReused: Bool) async throws {
    let seen = try await withScriptedServer { api in
      if isReused { try await api.send(.get("echo")) }
      let error = try await failure(of: api.request(.post(path, body: "start")))
      #expect(error.kind == .connectionLost && error.wasSent, "\(error)")
      #expect(try await api.send(.post("echo", body: "next")).data == Data("next".utf8))
    }
    #expect(seen.filter { $0 != "/echo" } == ["/" + path])
  }

  @Test func aSilentUDPPortHidesNeitherTheServerNorItsBadCertificate() async throws {
    let caddy = try await Caddy(before: echo.url, protocols: "h1 h2")
    let silent = try ChildProcess(
      URL(fileURLWithPath: "/usr/bin/python3"),
      [
        "-uc",
        "import signal, socket; held = socket.socket(type=socket.SOCK_DGRAM); "
          + "held.bind(('127.0.0.1', \(caddy.port.port))); print('bound'); signal.pause()",
      ])
    defer { silent.kill() }
    try await silent.waitForOutput("bound")
    #expect(try await version(of: api(caddy.url)) == "HTTP/2.0")
    #expect(
      try await kind(of: api(caddy.url) { $0.tls.trustedCertificates = nil }.request(.get("a"))) == .tls)
  }

  @Test(arguments: [false, true]) func itCarriesEveryKindOfBody(usesPortableLoop: Bool) async throws {
    let caddy = try await Caddy(before: echo.url)
    let api = api(caddy.url) { $0.usesPortableLoop = usesPortableLoop }
    let large = Data.pattern(count: 3_012_000)
    let file = try TemporaryFolder().write(large, to: "large")
    let requests: [Request] = [
      .upload(data: large, to: "a"), .upload(file: file, to: "a"),
      .upload(stream: ByteStream(large), length: Int64(large.count), to: "a"),
    ]
    for request in requests {
      let response = try await api.send(request)
      #expect(response.data == large && response.metrics.httpVersion == "HTTP/3")
    }
    #expect(try await api.stream(.upload(data: large, to: "a")).body.collect() == large)
    #expect(try await api.send(.post("a", body: "small")).data == Data("small".utf8))
    #expect(try await version(of: api) == "HTTP/3.0")
  }

  @Test func callsShareOneConnectionBeyondTheLimitOfConnections() async throws {
    let gate = LoopbackServer.Gate()
    let held = try LoopbackServer { _ in [.wait(for: gate), .status(204)] }
    let caddy = try await Caddy(before: held.url)
    let api = api(caddy.url) { $0.maxConnectionsPerHost = 2 }
    let first = api.request(.post("first"))
    _ = try await held.waitForRequests(1)
    // A reply shows that the connection can be shared.
    let peer = try await api.send(.get("peer")).data
    let calls = (0..<20).map { api.request(.post("\($0)")).validate() }
    _ = try await held.waitForRequests(21)
    #expect(try await api.send(.get("peer")).data == peer)
    gate.open()
    #expect(try await first.value.metrics.httpVersion == "HTTP/3")
    for call in calls { #expect(try await call.value.metrics.isReusedConnection) }
  }

  @Test(arguments: [("h1 h2", "HTTP/2.0"), ("h1", "HTTP/1.1")])
  func itFallsBack(protocols: String, expected: String) async throws {
    let caddy = try await Caddy(before: echo.url, protocols: protocols)
    #expect(try await version(of: api(caddy.url)) == expected)
  }

  @Test func plainHTTPAndAProxyDoWithoutIt() async throws {
    #expect(try await api(echo.url).send(.get("a")).metrics.httpVersion == "HTTP/1.1")
    let caddy = try await Caddy(before: echo.url, protocols: "h1 h2 h3")
    let proxy = try await Proxy.http()
    let proxied = api(caddy.url) {
      $0.resolve = [:]
      $0.proxy = .server(proxy.authority)
    }
    #expect(try await version(of: proxied) == "HTTP/2.0" && proxy.log.contains("CONNECT"))
  }

  @Test func theAddressPolicyJudgesQUICsSocket() async throws {
    let caddy = try await Caddy(before: echo.url)
    let refusing = api(caddy.url) { $0.addressPolicy = .publicOnly }
    #expect(try await kind(of: refusing.request(.post("a"))) == .addressRefused && echo.requests.isEmpty)
    let judged = Locked<[Int]>([])
    let allowing = api(caddy.url) {
      $0.addressPolicy = AddressPolicy { address in
        judged.withLock { $0.append(Int(address.port)) }
        return true
      }
    }
    #expect(try await version(of: allowing) == "HTTP/3.0" && judged.value.first == Int(caddy.port.port))
  }

  /// Without a QUIC listener, the closed UDP port must not hide what is wrong with the certificate.
  @Test(arguments: ["h1 h2 h3", "h1 h2"], ["authority", "system", "name", "expiry", "pin"])
  func aBadCertificateIsRefused(protocols: String, flaw: String) async throws {
    let issuer = flaw == "authority" ? try await CertificateAuthority() : authority
    let name = flaw == "name" ? "DNS:other.test" : "DNS:localhost"
    let certificate = try await issuer.issue(names: [name], isExpired: flaw == "expiry")
    let caddy = try await Caddy(before: echo.url, certificate: certificate, protocols: protocols)
    let otherPin = try await authority.root.pin()
    let api = api(caddy.url) {
      if flaw == "system" { $0.tls.trustedCertificates = nil }
      if flaw == "pin" { $0.tls.pins = ["localhost": [otherPin]] }
    }
    // The second try could resume the first one's session.
    for _ in 1...2 {
      let error = try await failure(of: api.request(.post("a", storePolicy: .offline)))
      #expect(error.kind == .tls && !error.wasSent, "\(error)")
      #expect(flaw != "pin" || error.reason.contains("pinned"), "\(error)")
      #expect(flaw != "name" || error.reason.contains("does not match"), "\(error)")
    }
    #expect(echo.requests.isEmpty)
  }

  @Test func theRightPinPassesOnEachNewConnection() async throws {
    let caddy = try await Caddy(before: echo.url)
    let pin = try await caddy.certificate.pin()
    let api = api(caddy.url) {
      $0.tls.pins = ["localhost": [pin]]
      $0.tls.minimumVersion = .tls13
      $0.maxConnectionAge = 0
    }
    for _ in 1...3 {
      let metrics = try await api.send(.post("a")).metrics
      #expect(metrics.httpVersion == "HTTP/3" && !metrics.isReusedConnection)
    }
    #expect(echo.requests.count == 3)
  }

  @Test func aClientCertificateIsPresentedAndAFormThatGnuTLSCannotReadIsAnError() async throws {
    let caddy = try await Caddy(before: echo.url, clientAuthority: authority.root.file)
    let own = try await authority.issue(for: .client)
    let known = api(caddy.url) { $0.tls.clientCertificate = ClientCertificate(file: own.file, key: own.key) }
    #expect(try await version(of: known) == "HTTP/3.0")
    let der = try TemporaryFolder().file("own.der")
    try await ChildProcess.output(
      of: Executable.installed("openssl"),
      ["x509", "-in", own.file.path, "-outform", "der", "-out", der.path])
    let clients = [
      api(caddy.url) { $0.tls.clientCertificate = ClientCertificate(file: der, key: own.key) },
      api(caddy.url) { $0.tls.trustedCertificates = der },
    ]
    for api in clients {
      let error = try await failure(of: api.request(.post("a")))
      #expect(error.kind == .tls && error.reason.contains("plain PEM") && !error.wasSent, "\(error)")
    }
    let unknown = api(caddy.url) { $0.timeout = 2 }
    #expect(try await kind(of: unknown.request(.post("a"))) != nil && echo.requests.isEmpty)
  }

  @Test(arguments: [false, true]) func aReplyThatIsShorterThanItsLengthFails(isStreamed: Bool) async throws {
    let cutting = try LoopbackServer { _ in
      [.raw("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n01234"), .close]
    }
    let caddy = try await Caddy(before: cutting.url)
    let api = api(caddy.url)
    let error = try await #require(throws: NetworkError.self) {
      _ = isStreamed ? try await api.stream(.post("a")).body.collect() : try await api.send(.post("a")).data
    }
    #expect(error.kind == .connectionLost && error.wasSent && cutting.requests.count == 1, "\(error)")
    #expect(try await version(of: api) == "HTTP/3.0")
  }

  @Test func aReplyWithNoLengthFailsIfItsServerDies() async throws {
    let endless = try LoopbackServer { _ in
      [.head(headers: ["Transfer-Encoding": "chunked"]), .chunk("start"), .stall]
    }
    let caddy = try await Caddy(before: endless.url)
    var request = Request.get("a")
    request.timeout = 3
    var chunks = try await api(caddy.url).stream(request).body.makeAsyncIterator()
    #expect(try await chunks.next() == Data("start".utf8))
    caddy.process.kill()
    let error = try await #require(throws: NetworkError.self) { try await chunks.next() }
    #expect(error.isNetworkFailure && error.wasSent, "\(error)")
  }

  @Test func aPOSTOnAConnectionWhoseServerHasDiedIsNotReportedAsUnsent() async throws {
    let caddy = try await Caddy(before: echo.url)
    let api = api(caddy.url) { $0.timeout = 5 }
    #expect(try await version(of: api) == "HTTP/3.0")
    caddy.process.kill()
    try await caddy.process.waitForExit()
    let error = try await failure(of: api.request(.post("a")))
    #expect(error.isNetworkFailure && error.wasSent == (error.kind != .unreachable), "\(error)")
    #expect(try await kind(of: api.request(.get("a"))) == .unreachable)
  }

  @Test(arguments: [HTTPVersionPolicy.http3, .automatic], [false, true])
  func aCutHandshakeStoresAnOfflineWrite(policy: HTTPVersionPolicy, resets: Bool) async throws {
    let peer = try HangingUpPeer(resets: resets, connections: policy == .http3 ? 2 : 1)
    let api = api(try #require(URL(string: "https://localhost:\(peer.port)"))) { $0.httpVersion = policy }
    let error = try await failure(of: api.request(.post("a", storePolicy: .offline)))
    #expect(error.kind == .unreachable && error.isStored && !error.wasSent, "\(error)")
    #expect(!error.reason.contains("Failed to connect"), "\(error)")
  }
}
