import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// The client's settings and hooks, as they apply to opening a socket.
@Suite(.timeLimit(.minutes(3))) struct HandshakeSettingsTests {
  private func failure(opening api: Networking<Request>) async throws -> NetworkError {
    try await #require(throws: NetworkError.self) { _ = try await api.webSocket(.get("chat")) }
  }

  @Test(arguments: ["GET ticket", "GET moved", "POST moved"])
  func anInterceptorsOwnRequestIsNoHandshake(line: String) async throws {
    let server = try LoopbackServer { request in
      guard request.headers["Upgrade"] == nil else {
        return request.path == "/chat" ? .webSocket { _ in } : .status(400)
      }
      return request.path == "/moved" ? .status(303, headers: ["Location": "/ticket"]) : .text("7")
    }
    let (method, path) = line.cut(at: " ")
    let side = try PreparedRequest(method: method == "GET" ? .get : .post, url: "\(server.url)/\(path ?? "")")
    let signIn = Intercepting { request, next in
      #expect(try await next.send(side).statusCode == 200)
      return try await next.send(PreparedRequest(url: "\(request.url)?ticket=7"))
    }
    try await client(for: server.url) { $0.interceptors = [signIn] }.webSocket(.get("chat")).close()
    #expect(server.requests.last?.target == "/chat?ticket=7")
  }

  @Test func anInterceptorMayMoveTheHandshake() async throws {
    let server = try LoopbackServer { _ in .webSocket { _ in } }
    let move = Intercepting { [url = server.url] request, next in
      var moved = request
      try moved.setURL("\(url)/elsewhere")
      return try await next.send(moved)
    }
    let socket = try await client(for: server.url) { $0.interceptors = [move] }.webSocket(.get("chat"))
    #expect(socket.response.url.path == "/elsewhere")
  }

  @Test(arguments: [true, false], [true, false])
  func sensitiveSubprotocolsStayAtTheirOrigin(isSensitive: Bool, isRedirected: Bool) async throws {
    let other = try LoopbackServer { _ in .webSocket { _ in } }
    let home = try LoopbackServer { [url = other.url] _ in .status(307, headers: ["Location": "\(url)/a"]) }
    let move = Intercepting { [url = other.url] request, next in
      var moved = request
      try moved.setURL(url)
      return try await next.send(moved)
    }
    let api = client(for: home.url) {
      $0.sensitiveHeaders = isSensitive ? ["Sec-WebSocket-Protocol"] : []
      $0.interceptors = isRedirected ? [] : [move]
    }
    _ = try await api.webSocket(.get("a"), protocols: ["team.t"])
    #expect(home.requests.allSatisfy { $0.headers["Sec-WebSocket-Protocol"] == "team.t" })
    #expect(other.requests.map { $0.headers["Sec-WebSocket-Protocol"] } == [isSensitive ? nil : "team.t"])
  }

  @Test(arguments: [["v2", "bearer.t"], ["access_token", "t"], ["AbCdEfGhIjKlMnOpQrStUvWx"]])
  func aTokenAmongTheSubprotocolsDoesNotFollowARedirect(protocols: [String]) async throws {
    let other = try LoopbackServer { _ in .webSocket { _ in } }
    let home = try LoopbackServer { _ in .status(307, headers: ["Location": other.url.absoluteString]) }
    _ = try await client(for: home.url).webSocket(.get("a"), protocols: protocols)
    #expect(home.requests.map { $0.headers.members(of: "Sec-WebSocket-Protocol") } == [protocols])
    #expect(other.requests.map { $0.headers["Sec-WebSocket-Protocol"] } == [nil])
  }

  @Test(arguments: [("identity", "identity"), ("br, gzip", "gzip, deflate")])
  func acceptEncodingIsKeptIfItCanBeHonoured(given: String, sent: String) async throws {
    let server = try LoopbackServer { _ in .webSocket { _ in } }
    _ = try await client(for: server.url).webSocket(.get("a", headers: ["Accept-Encoding": given]))
    #expect(server.requests.first?.headers["Accept-Encoding"] == sent)
  }

  @Test func handshakesAreNeitherMergedNorAnsweredFromTheCache() async throws {
    let server = try LoopbackServer { request in
      request.headers["Upgrade"] == nil
        ? .text("page", headers: ["Cache-Control": "max-age=600"]) : .webSocket { try $0.send(.text("hi")) }
    }
    let api = client(for: server.url) {
      $0.mergesIdenticalRequests = true
      $0.cache = MemoryCache()
    }
    _ = try await api.request(.get("a")).value
    async let first = api.webSocket(.get("a")).receive()
    async let second = api.webSocket(.get("a")).receive()
    #expect(try await [first, second] == [.text("hi"), .text("hi")])
    #expect(try await api.request(.get("a")).toString().value == "page" && server.requests.count == 3)
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func pinsAndUnixSocketsApply() async throws {
    let server = try LoopbackServer { _ in .webSocket { try $0.send(.text("hi")) } }
    let path = try TemporaryFolder().file("socket")
    let nginx = try await Nginx(
      server: """
        listen unix:\(path.path) ssl;
        location = /chat {
          proxy_pass \(server.url); proxy_http_version 1.1;
          proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
        }
        """)
    let down = try LoopbackServer.ReservedPort()
    let url = try #require(URL(string: "wss://localhost:\(down.port)"))
    func api(pin: String) -> Networking<Request> {
      client(for: url) {
        $0.proxy = .unixSocket(path)
        $0.tls.trustedCertificates = nginx.trustedCertificates
        $0.tls.pins = ["localhost": [pin]]
      }
    }
    #expect(try await api(pin: nginx.certificate.pin()).webSocket(.get("chat")).receive() == .text("hi"))
    #expect(
      try await failure(opening: api(pin: "sha256//" + Data(count: 32).base64EncodedString())).kind == .tls)
    #expect(server.requests.count == 1)
    try await nginx.stop()
  }

  /// In TLS 1.3 the server's alert comes after the client has finished connecting.
  @Test(.enabled(if: Nginx.isAvailable, "openssl is not installed"))
  func aMissingClientCertificateIsATLSFailure() async throws {
    let authority = try await CertificateAuthority.shared()
    let address = try LoopbackServer.ReservedPort()
    let own = try await authority.issue()
    let server = try ChildProcess(
      Executable.installed("openssl"),
      ["s_server", "-accept", "127.0.0.1:\(address.port)", "-www", "-tls1_3", "-Verify", "1"]
        + ["-cert", own.file.path, "-key", own.key.path])
    defer { server.kill() }
    try await server.waitUntilListening(on: [address])
    let api = client(for: try #require(URL(string: "wss://127.0.0.1:\(address.port)"))) {
      $0.tls.trustedCertificates = authority.root.file
    }
    let error = try await failure(opening: api)
    #expect(error.kind == .tls, "\(error)")
  }
}
