import Foundation
import Malibu
import MalibuPromise
import MalibuTesting
import TestSupport
import Testing

struct AddressPolicyTests {
  private let server: LoopbackServer

  init() throws { server = try LoopbackServer(handler: CallKind.reply) }

  private func expectRefusal(
    of promise: NetworkPromise, saying words: String, wasSent: Bool = false,
    sourceLocation: SourceLocation = #_sourceLocation
  ) async throws {
    let error = try await failure(of: promise, sourceLocation: sourceLocation)
    #expect(
      error.kind == .addressRefused && error.wasSent == wasSent && error.reason.contains(words), "\(error)",
      sourceLocation: sourceLocation)
    #expect(server.connectionCount == 0, sourceLocation: sourceLocation)
  }

  @Test(arguments: CallKind.allCases) func everyKindOfCallIsJudged(kind: CallKind) async throws {
    let folder = try TemporaryFolder()
    let api = kind.client(for: server.url, in: folder) {
      $0.addressPolicy = .publicOnly
      $0.proxy = .direct
    }
    do {
      try await kind.perform(.get("a"), on: api, in: folder)
      #expect(kind == .replay)
    } catch let error as NetworkError {
      #expect(error.kind == .addressRefused && !error.wasSent && !error.isStored)
    }
    #expect(try api.offlineStore.pending().isEmpty && server.connectionCount == 0)
    #expect(
      try api.offlineStore.failed().map(\.lastFailure?.kind)
        == (kind == .durable || kind == .replay ? [.addressRefused] : []))
  }

  @Test(arguments: ["localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "api.example.test"])
  func theAddressIsJudgedHoweverItIsNamed(host: String) async throws {
    let seen = Locked<[String]>([])
    let api = client(for: server.url) {
      $0.proxy = .direct
      $0.retryPolicy = RetryPolicy(count: 3)
      $0.resolve = ["api.example.test": ["127.0.0.1"], "localhost": ["127.0.0.1"]]
      $0.addressPolicy = AddressPolicy { address in
        seen.withLock { $0.append(address.description) }
        return address.isPublic
      }
    }
    try await expectRefusal(of: api.request(.get("http://\(host):\(server.port)/a")), saying: "127.0.0.1")
    #expect(seen.value == ["127.0.0.1:\(server.port)"])
  }

  @Test(arguments: [CallKind.request, .socket, .download]) func everyHopIsJudged(kind: CallKind) async throws
  {
    let front = try LoopbackServer { [url = server.url] _ in .status(307, headers: ["Location": "\(url)/a"]) }
    let folder = try TemporaryFolder()
    let api = kind.client(for: front.url, in: folder) {
      $0.proxy = .direct
      $0.addressPolicy = AddressPolicy { [port = front.port] in $0.port == port }
    }
    let error = try await #require(throws: NetworkError.self) {
      try await kind.perform(.get("a"), on: api, in: folder)
    }
    #expect(error.kind == .addressRefused && error.wasSent)
    #expect(front.requests.count == 1 && server.connectionCount == 0)
  }

  @Test func eachNewConnectionIsJudgedAndAPooledOneIsNot() async throws {
    let other = try LoopbackServer { _ in .status(204) }
    let isAllowed = Locked(true)
    let api = client(for: other.url) {
      $0.proxy = .direct
      $0.addressPolicy = AddressPolicy { _ in isAllowed.value }
    }
    _ = try await api.request(.post("a")).value
    isAllowed.withLock { $0 = false }
    _ = try await api.request(.post("a")).value
    other.closeIdleConnections()
    try await expectRefusal(of: api.request(.post("a")), saying: "does not allow")
    #expect(other.connectionCount == 1)
  }

  @Test func theConnectionForASilentResendIsJudged() async throws {
    let other = try LoopbackServer(replies: [.status(204), .close])
    let isAllowed = Locked(true)
    let api = client(for: other.url) {
      $0.proxy = .direct
      $0.addressPolicy = AddressPolicy { _ in isAllowed.value }
    }
    _ = try await api.request(.get("a")).value
    isAllowed.withLock { $0 = false }
    try await expectRefusal(of: api.request(.get("a")), saying: "does not allow", wasSent: true)
    #expect(other.connectionCount == 1)
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func aRefusedAddressIsSkippedForOneThatIsAllowed() async throws {
    let spare = try LoopbackServer.ReservedPort()
    let nginx = try await Nginx(
      server: "listen 127.0.0.1:\(spare.port); listen 127.0.0.2:\(spare.port); "
        + "location = /address { return 200 $server_addr; }")
    for allowed in ["127.0.0.1", "127.0.0.2"] {
      let api = client(for: nginx.url) {
        $0.proxy = .direct
        $0.resolve = ["api.example.test": ["127.0.0.1", "127.0.0.2"]]
        $0.addressPolicy = AddressPolicy { $0.ip == allowed }
      }
      #expect(
        try await api.request(.get("http://api.example.test:\(spare.port)/address")).toString().value
          == allowed)
    }
    try await nginx.stop()
  }

  @Test func aRefusalDoesNotOpenTheCircuit() async throws {
    let api = client(for: server.url) {
      $0.proxy = .direct
      $0.addressPolicy = .publicOnly
      $0.circuitBreaker = CircuitBreaker(failures: 1, cooldown: 600)
    }
    for _ in 0..<3 { try await expectRefusal(of: api.request(.get("a")), saying: "127.0.0.1") }
  }

  @Test func anAllowedAddressThatIsDownIsUnreachable() async throws {
    let down = try LoopbackServer.ReservedPort()
    let api = client(for: down.url) {
      $0.proxy = .direct
      $0.addressPolicy = AddressPolicy { _ in true }
    }
    #expect(try await kind(of: api.request(.get("http://127.0.0.1:\(down.port)"))) == .unreachable)
  }

  @Test func aProxyIsRefusedUnlessThePolicyAllowsIt() async throws {
    let proxy = try LoopbackServer { _ in .text("proxied") }
    func get(_ policy: AddressPolicy, _ route: ProxyConfiguration) -> NetworkPromise {
      client(for: server.url) {
        $0.addressPolicy = policy
        $0.proxy = route
      }.request(.get("a"))
    }
    let any = AddressPolicy { _ in true }
    let lenient = AddressPolicy.publicOnly.allowingProxies()
    try await expectRefusal(of: get(any, .server(proxy.url)), saying: "a proxy")
    try await expectRefusal(of: get(any, .server("socks5://127.0.0.1:\(proxy.port)")), saying: "a proxy")
    try await expectRefusal(
      of: get(lenient, .server(proxy.url, bypassing: ["127.0.0.1"])), saying: "127.0.0.1")
    #expect(proxy.connectionCount == 0)
    #expect(try await get(lenient, .server(proxy.url)).toString().value == "proxied")
  }

  @Test func aProxyFromTheEnvironmentIsRefused() async throws {
    let proxy = try LoopbackServer { _ in .status(204) }
    for (bypassed, outcome) in [("", "addressRefused: a proxy"), ("127.0.0.1", "200 direct")] {
      let printed = try await ChildProcess.output(
        of: Executable.built("Probe"), ["resources", "fetch", "environment", "\(server.url)"],
        environment: [
          "http_proxy": "\(proxy.url)", "no_proxy": bypassed, "NO_PROXY": "", "PROBE_POLICY": "1",
        ])
      #expect(printed.hasPrefix(outcome), "\(printed)")
    }
    #expect(proxy.connectionCount == 0)
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func aUnixSocketIsRefusedUnlessThePolicyAllowsIt() async throws {
    let socket = try TemporaryFolder().file("socket")
    let nginx = try await Nginx(server: "listen unix:\(socket.path);")
    func get(_ policy: AddressPolicy) -> NetworkPromise {
      client(for: server.url) {
        $0.addressPolicy = policy
        $0.proxy = .unixSocket(socket)
      }.request(
        .get("protocol"))
    }
    try await expectRefusal(of: get(AddressPolicy { _ in true }), saying: "a Unix socket")
    #expect(try await get(.publicOnly.allowingProxies()).toString().value == "HTTP/1.1")
    try await nginx.stop()
  }

  @Test func aTransportThatWouldIgnoreThePolicyIsNotUsed() async throws {
    struct Wrapping: Transport {
      let wrapped: any Transport
      func send(_ request: PreparedRequest) async throws -> Reply { try await wrapped.send(request) }
    }
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = server.url
    settings.proxy = .direct
    settings.addressPolicy = AddressPolicy { _ in true }
    let lenient = CurlTransport(configuration: settings)
    settings.addressPolicy = .publicOnly
    func get(over transport: any Transport) -> NetworkPromise {
      Networking<Request>(sessionConfiguration: settings, transport: transport).request(.get("a"))
    }
    let strict = CurlTransport(configuration: settings)
    let unfit: [any Transport] = [
      CurlTransport(), lenient, Wrapping(wrapped: strict), RecordingTransport(),
    ]
    for transport in unfit {
      let error = try await failure(of: get(over: transport))
      #expect(error.kind == .invalidRequest && !error.wasSent && error.reason.contains("addressPolicy"))
    }
    try await expectRefusal(of: get(over: strict), saying: "127.0.0.1")
    try await expectRefusal(of: get(over: RecordingTransport(wrapping: strict)), saying: "127.0.0.1")
    #expect(try await get(over: TestTransport(responses: [Mock(json: [:])])).value.statusCode == 200)
  }

  @Test func aSharedCacheDoesNotGetRoundThePolicy() async throws {
    let inner = try LoopbackServer { _ in .text("secret", headers: ["Cache-Control": "max-age=600"]) }
    let cache = MemoryCache()
    let open = client(for: inner.url) { $0.cache = cache }
    _ = try await open.request(.get("a")).value
    #expect(try await open.request(.get("a")).value.source == .cache)
    let strict = client(for: inner.url) {
      $0.cache = cache
      $0.proxy = .direct
      $0.addressPolicy = .publicOnly
    }
    try await expectRefusal(of: strict.request(.get("a")), saying: "127.0.0.1")
  }
}
