import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

extension TransportContract {
  @Suite(.enabled(if: Nginx.isAvailable, "nginx is not installed")) struct OverTLS {
    @Test(arguments: TransportUnderTest.all)
    func aColdBurstSharesOneHTTP2Connection(_ subject: TransportUnderTest) async throws {
      let nginx = try await Nginx.shared()
      let driver = subject.make(trusting: nginx.trustedCertificates) { $0.httpVersion = .http2 }
      #expect(try await Set(driver.burst(250, to: nginx.http2Url.appending(path: "connection"))).count == 1)
      #expect(try await Set(driver.burst(40, to: nginx.httpsUrl.appending(path: "protocol"))) == ["HTTP/1.1"])
    }

    @Test(arguments: TransportUnderTest.all)
    func refusesABadCertificate(_ subject: TransportUnderTest) async throws {
      let authority = try await CertificateAuthority.shared()
      let good = try await Nginx.shared()
      let expired = try await Nginx(certificate: authority.issue(isExpired: true))
      let misnamed = try await Nginx(certificate: authority.issue(names: ["DNS:other.test"]))
      let cases: [(Nginx, URL?)] = [
        (expired, authority.root.file), (misnamed, authority.root.file), (good, nil),
        (good, try await CertificateAuthority().root.file), (good, good.files.file("missing.pem")),
      ]
      for (nginx, roots) in cases {
        let error = try await subject.make(trusting: roots).error(.post, from: nginx.http2Url)
        #expect(error?.kind == .tls && error?.wasSent == false)
      }
      for nginx in [expired, misnamed] { try await nginx.stop() }
    }

    @Test(arguments: TransportUnderTest.all, [false, true])
    func postsAfterNginxClosedAnIdleConnection(_ subject: TransportUnderTest, isHTTP2: Bool) async throws {
      let nginx = try await Nginx(server: "keepalive_timeout 300ms;")
      let url = (isHTTP2 ? nginx.http2Url : nginx.httpsUrl).appending(path: "connection")
      let driver = subject.make(trusting: nginx.trustedCertificates) { $0.httpVersion = .http2 }
      let first = try await driver.text(.post, from: url)
      // nginx gives no signal of the close. Its timers run in order, so another reply proves it.
      try await Task.sleep(for: .milliseconds(600))
      for _ in 0..<2 { try await subject.make().send(to: nginx.url) }
      #expect(try await driver.text(.post, from: url) != first)
      try await nginx.stop()
    }

    @Test(arguments: TransportUnderTest.all)
    func cancellingReachesAnHTTP2Server(_ subject: TransportUnderTest) async throws {
      let server = try LoopbackServer { _ in .stall }
      let nginx = try await Nginx(server: "location / { proxy_pass \(server.url); }")
      let driver = subject.make(trusting: nginx.trustedCertificates) { $0.httpVersion = .http2 }
      let task = Task { try await driver.send(to: nginx.http2Url) }
      try await server.waitForRequests(1)
      task.cancel()
      try await server.waitForClientCloses(1)
      #expect(try await driver.text(from: nginx.http2Url.appending(path: "protocol")) == "HTTP/2.0")
      try await nginx.stop()
    }

    @Test(arguments: TransportUnderTest.all)
    func cancellingSparesTheOtherStreams(_ subject: TransportUnderTest) async throws {
      let gate = LoopbackServer.Gate()
      let server = try LoopbackServer(replies: [.stall, [.wait(for: gate), .text("spared")]])
      let nginx = try await Nginx(server: "location / { proxy_pass \(server.url); }")
      let driver = subject.make(trusting: nginx.trustedCertificates) { $0.httpVersion = .http2 }
      let task = Task { try await driver.send(to: nginx.http2Url) }
      try await server.waitForRequests(1)
      async let sibling = driver.text(.post, from: nginx.http2Url)
      try await server.waitForRequests(2)
      task.cancel()
      await #expect(throws: CancellationError.self) { try await task.value }
      gate.open()
      #expect(try await sibling == "spared")
      try await server.waitForClientCloses(1)
      try await nginx.stop()
    }

    @Test(arguments: TransportUnderTest.all)
    func doesNotCountTheWaitForAStream(_ subject: TransportUnderTest) async throws {
      let server = try LoopbackServer(replies: [
        [.head(headers: ["Content-Length": "4"]), .raw("sl"), .delay(5), .raw("ow")], .text("quick"),
      ])
      let nginx = try await Nginx(
        server:
          "http2_max_concurrent_streams 1; location / { proxy_pass \(server.url); proxy_buffering off; }")
      let driver = subject.make(trusting: nginx.trustedCertificates) {
        $0.maxConnectionsPerHost = 1
        $0.httpVersion = .http2
      }
      let slow = try await driver.send(to: nginx.http2Url, limit: nil)
      let waiting = try await driver.send(to: nginx.http2Url, timeout: 3, limit: nil)
      #expect(try await waiting.body.collect() == Data("quick".utf8))
      #expect(try await slow.body.collect() == Data("slow".utf8))
      server.stop()
      try await nginx.stop()
    }

    @Test(arguments: TransportUnderTest.all)
    func carriesLargeBodiesOverHTTP2(_ subject: TransportUnderTest) async throws {
      let server = try LoopbackServer { .data($0.body) }
      let nginx = try await Nginx(server: "location / { proxy_pass \(server.url); client_max_body_size 0; }")
      let driver = subject.make(trusting: nginx.trustedCertificates) { $0.httpVersion = .http2 }
      let body = Data(count: 3_000_000)
      for limit in [nil, 8 << 20] {
        #expect(
          try await driver.send(.post, to: nginx.http2Url, body: body, limit: limit).body.collect() == body)
      }
      server.stop()
      try await nginx.stop()
    }
  }
}
