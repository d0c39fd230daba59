import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// PyPI's `websockets`, as Tests/Peers/websocket_server.py sets it up.
private struct Peer {
  static let shared = Task { try await Peer() }

  let address: LoopbackServer.ReservedPort
  let unixSocket: URL
  let process: ChildProcess

  init() async throws {
    address = try LoopbackServer.ReservedPort()
    unixSocket = try TemporaryFolder().file("socket")
    process = try ChildProcess(
      PythonPeers.program("python"),
      [PythonPeers.script("websocket_server.py"), "\(address.port)", unixSocket.path])
    try await process.waitForOutput("listening")
  }
}

@Suite(.enabled(if: PythonPeers.isAvailable, "websockets is not installed"), .timeLimit(.minutes(2)))
struct RealPeerTests {
  private static let front = Task {
    try await Nginx(
      server: """
        location /chat {
          proxy_pass \(Peer.shared.value.address.url);
          proxy_http_version 1.1;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection upgrade;
        }
        """)
  }

  /// Text that deflate can shorten, but far more by a reference to an earlier copy than on its own.
  private static let page: String = (1...1000).map { String($0 &* 2_654_435_761 % 1_000_003, radix: 36) }
    .joined()

  private let peer: Peer

  init() async throws { peer = try await Peer.shared.value }

  private func open(
    _ path: String = "chat", at url: URL? = nil, protocols: [String] = [],
    configure: (inout SessionConfiguration) -> Void = { _ in }
  ) async throws -> WebSocket {
    try await client(for: url ?? peer.address.url, configure: configure)
      .webSocket(.get(path), protocols: protocols)
  }

  private func reply(to message: WebSocket.Message, on socket: WebSocket) async throws -> WebSocket.Message? {
    try await socket.send(message)
    return try await socket.receive()
  }

  /// Echoes messages on each side of the limits of a frame's three forms of length, and closes.
  private func converse(on socket: WebSocket, sourceLocation: SourceLocation = #_sourceLocation) async throws
  {
    let bytes = Data((0..<300_000).map { (index: Int) in UInt8(truncatingIfNeeded: index * index / 7) })
    let texts: [WebSocket.Message] = ["", "héllo, 世界 🌊", Self.page, Self.page].map { .text($0) }
    let messages = texts + [0, 125, 126, 65535, 65536, bytes.count].map { .data(bytes.prefix($0)) }
    for (index, message) in messages.enumerated() {
      let isEchoed = try await reply(to: message, on: socket) == message
      #expect(isEchoed, "Message \(index)", sourceLocation: sourceLocation)
    }
    #expect(
      try await reply(to: .text("!fragments 世 界"), on: socket) == .text("世界"), sourceLocation: sourceLocation)
    try await socket.close()
    #expect(socket.closeCode?.rawValue == 1000, sourceLocation: sourceLocation)
  }

  private func url(_ url: URL, scheme: String) throws -> URL {
    try #require(URL(string: "\(scheme)://127.0.0.1:\(url.port ?? 0)"))
  }

  @Test(arguments: ["http", "ws"], [false, true])
  func messagesAreEchoed(scheme: String, compresses: Bool) async throws {
    let socket = try await open(at: url(peer.address.url, scheme: scheme)) {
      $0.webSocket.compresses = compresses
    }
    #expect(socket.response.statusCode == 101)
    #expect((socket.response.headers["Sec-WebSocket-Extensions"] != nil) == compresses)
    try await converse(on: socket)
  }

  @Test(arguments: [
    ["server_no_context_takeover"], ["client_no_context_takeover"],
    ["server_no_context_takeover", "client_no_context_takeover"], ["server_max_window_bits=9"],
    ["client_max_window_bits=8"], ["client_max_window_bits=9"],
    ["server_max_window_bits=10", "client_max_window_bits=11"],
  ])
  func compressionFollowsTheServersTerms(terms: [String]) async throws {
    let socket = try await open(
      "chat?" + terms.map { $0.contains("=") ? $0 : $0 + "=1" }.joined(separator: "&"))
    let agreed = try #require(socket.response.headers["Sec-WebSocket-Extensions"])
    #expect(terms.allSatisfy(agreed.contains), "\(agreed)")
    try await converse(on: socket)
  }

  @Test func aRepetitiveMessageShrinksOnTheWire() async throws {
    let socket = try await open()
    _ = try await reply(to: .text(String(repeating: Self.page, count: 20)), on: socket)
    guard case .text(let count) = try await reply(to: .text("!bytes"), on: socket) else {
      throw SetUpError("The peer sent no count.")
    }
    #expect(try #require(Int(count)) < 2 * Self.page.utf8.count)
  }

  @Test func theServerPicksASubprotocol() async throws {
    #expect(try await open(protocols: ["v1", "v2"]).subprotocol == "v2")
    #expect(try await open(protocols: ["v1"]).subprotocol == nil)
  }

  @Test func aPingIsAnsweredWhileNobodyReads() async throws {
    let socket = try await open()
    try await socket.send(.text("!ping"))
    try await peer.process.waitForOutput("ponged")
    try await socket.close()
  }

  @Test func pingsGoOnWhileTheyAreAnswered() async throws {
    let socket = try await open { $0.webSocket.pingInterval = 1 }
    #expect(try await reply(to: .text("!await-pings 2"), on: socket) == .text("pinged"))
  }

  @Test(arguments: [1000, 1001, 1011, 4001]) func theServerCloses(code: Int) async throws {
    let socket = try await open("server-closes")
    #expect(try await reply(to: .text("!close \(code) à bientôt"), on: socket) == nil)
    #expect(socket.closeCode?.rawValue == code && socket.closeReason == "à bientôt")
    try await peer.process.waitForOutput("closed /server-closes \(code)")
  }

  @Test func theClientCloses() async throws {
    try await open("client-closes").close(code: .init(rawValue: 4002), reason: "à demain")
    try await peer.process.waitForOutput("closed /client-closes 4002 à demain")
  }

  @Test(arguments: [false, true]) func aMessageOverTheLimitClosesWith1009(compresses: Bool) async throws {
    let socket = try await open("limit-\(compresses)") {
      $0.webSocket.maxMessageSize = 1000
      $0.webSocket.compresses = compresses
    }
    let half = String(repeating: "x", count: 600)
    await #expect(throws: NetworkError.self) {
      try await reply(to: .text("!fragments \(half) \(half)"), on: socket)
    }
    try await peer.process.waitForOutput("closed /limit-\(compresses) 1009")
  }

  @Test func anEndWithNoHandshakeIsALostConnection() async throws {
    let socket = try await open()
    let error = await #expect(throws: NetworkError.self) { try await reply(to: .text("!drop"), on: socket) }
    #expect(error?.kind == .connectionLost)
  }

  @Test func aRefusalHasTheServersReply() async throws {
    let error = await #expect(throws: NetworkError.self) { try await open("refuse") }
    #expect(error?.kind == .unacceptableStatusCode && error?.response?.statusCode == 403)
    #expect(error?.response?.data == Data("Members only".utf8))
  }

  @Test func overAUnixSocket() async throws {
    let closed = try LoopbackServer.ReservedPort()
    try await converse(on: open(at: closed.url) { $0.proxy = .unixSocket(peer.unixSocket) })
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"), arguments: [false, true])
  func throughNginxWithTLS(offersHTTP2: Bool) async throws {
    let nginx = try await Self.front.value
    let address = try url(offersHTTP2 ? nginx.http2Url : nginx.httpsUrl, scheme: "wss")
    func open(pin: String) async throws -> WebSocket {
      try await self.open(at: address) {
        $0.tls.trustedCertificates = nginx.trustedCertificates
        $0.tls.pins = ["127.0.0.1": [pin]]
      }
    }
    try await converse(on: open(pin: nginx.certificate.pin()))
    let error = await #expect(throws: NetworkError.self) {
      try await open(pin: "sha256//" + Data(count: 32).base64EncodedString())
    }
    #expect(error?.reason.contains("pinned") == true)
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func besideAnHTTP2ConnectionToTheSameOrigin() async throws {
    let nginx = try await Self.front.value
    let api = client(for: nginx.http2Url) {
      $0.tls.trustedCertificates = nginx.trustedCertificates
      $0.httpVersion = .http2
    }
    #expect(try await api.request(.get("protocol")).toString().value == "HTTP/2.0")
    let socket = try await api.webSocket(.get("chat"))
    #expect(try await api.request(.get("protocol")).toString().value == "HTTP/2.0")
    try await converse(on: socket)
  }

  @Test(
    .enabled(if: Nginx.isAvailable && Proxy.isAvailable, "nginx or tinyproxy is not installed"),
    arguments: ["ws", "wss"])
  func throughAProxy(scheme: String) async throws {
    let nginx = try await Self.front.value
    let proxy = try await Proxy.http("BasicAuth ann hunter2")
    let address = try url(scheme == "ws" ? peer.address.url : nginx.http2Url, scheme: scheme)
    let socket = try await open(at: address) {
      $0.proxy = .server(proxy.authority, credential: Credential(username: "ann", password: "hunter2"))
      $0.tls.trustedCertificates = nginx.trustedCertificates
    }
    try await converse(on: socket)
    #expect(proxy.log.contains("CONNECT 127.0.0.1:\(address.port ?? 0)"), "\(proxy.log)")
  }
}
