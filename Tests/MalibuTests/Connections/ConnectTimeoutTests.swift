import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

struct ConnectTimeoutTests {
  /// A port that listens and never accepts. The system completes one TCP handshake for it, and ignores any more.
  private final class SilentPort {
    let reserved: LoopbackServer.ReservedPort
    private let descriptor: Int32 = socket(AF_INET, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue), 0)

    init() throws {
      reserved = try LoopbackServer.ReservedPort()
      var reuses: Int32 = 1
      setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuses, socklen_t(MemoryLayout<Int32>.size))
      var address = sockaddr_in()
      address.sin_family = sa_family_t(AF_INET)
      address.sin_port = reserved.port.bigEndian
      address.sin_addr.s_addr = inet_addr("127.0.0.1")
      let bound = withUnsafePointer(to: address) {
        $0.withMemoryRebound(to: sockaddr.self, capacity: 1) {
          bind(descriptor, $0, socklen_t(MemoryLayout<sockaddr_in>.size))
        }
      }
      try #require(bound == 0 && listen(descriptor, 0) == 0)
    }

    deinit { close(descriptor) }
  }

  @Test func itCoversTLSAndTCP() async throws {
    let silent = try SilentPort()
    let api = client(for: silent.reserved.url) {
      $0.connectTimeout = 0.3
      $0.timeout = .infinity
      $0.proxy = .direct
    }
    // The first connection stops in its TLS handshake, and leaves no room for the TCP handshake of the second.
    for scheme in ["https", "http"] {
      let calls = (0..<3).map { _ in api.request(.post("\(scheme)://127.0.0.1:\(silent.reserved.port)/a")) }
      for call in calls {
        let error = try await failure(of: call)
        #expect(error.kind == .timedOut && !error.wasSent, "\(error)")
      }
    }
    let error = try await #require(throws: NetworkError.self) { try await api.webSocket(.get("a")) }
    #expect(error.kind == .timedOut && !error.wasSent)
    withExtendedLifetime(silent) {}
  }

  @Test func itCoversTheLookup() async throws {
    let resolver = try TemporaryFolder().file("lookups.so")
    try await ChildProcess.output(
      of: Executable.installed("clang"),
      ["-shared", "-fPIC", "-o", resolver.path, fixture("../Tests/Peers/lookups.c").path, "-ldl"])
    let printed = try await ChildProcess.output(
      of: Executable.built("Probe"), ["resources", "fetch", "direct", "http://a.hang.test"],
      environment: ["LD_PRELOAD": resolver.path, "PROBE_CONNECT_TIMEOUT": "0.3"])
    #expect(printed.hasPrefix("timedOut") && !printed.contains("60.0 seconds"), "\(printed)")
  }

  @Test func itCoversNeitherAReplyNorTheWaitForAConnectionToBeFree() async throws {
    let server = try LoopbackServer(replies: [[.delay(2.5), .status(204)], .status(204)])
    let api = client(for: server.url) {
      $0.connectTimeout = 2
      $0.maxConnectionsPerHost = 1
    }
    for call in [api.request(.post("a")), api.request(.post("b"))] {
      #expect(try await call.value.statusCode == 204)
    }
  }

  @Test(arguments: [0, -1, .nan, .infinity, 1e300] as [TimeInterval])
  func noValueTraps(seconds: TimeInterval) async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let api = client(for: server.url) { $0.connectTimeout = seconds }
    #expect(try await kind(of: api.request(.get("a"))) == (seconds > 0 ? nil : .invalidRequest))
    server.stop()
  }
}
