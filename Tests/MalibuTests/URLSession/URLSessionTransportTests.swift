import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct URLSessionTransportTests {
  private let subject = TransportUnderTest.urlSession

  @Test(arguments: [false, true])
  func refusesSettingsThatItCannotHonour(onlyTheClientHasThem: Bool) async throws {
    let server = try LoopbackServer { _ in .text("hi") }
    var settings = SessionConfiguration.ephemeral
    settings.tls.trustedCertificates = fixture("roots.pem")
    settings.decodesBrotliAndZstd = true
    let api = Networking<Request>(
      sessionConfiguration: onlyTheClientHasThem ? settings : .ephemeral,
      transport: URLSessionTransport(configuration: onlyTheClientHasThem ? .ephemeral : settings))
    let error = try await failure(of: api.request(.get(server.url)))
    #expect(error.kind == .invalidRequest && error.reason.contains("tls, decodesBrotliAndZstd"))
    #expect(!error.wasSent && server.connectionCount == 0)
  }

  @Test func refusesAGetWithABody() async throws {
    let port = try LoopbackServer.ReservedPort()
    #expect(try await subject.make().error(from: port.url, body: Data([1]))?.kind == .invalidRequest)
  }

  @Test func boundsWhatAStreamLeavesUnread() async throws {
    let server = try LoopbackServer { _ in [StreamFixtures.opening("too much"), .stall] }
    let error = try await subject.make { $0.maxResponseSize = 0 }.error(from: server.url, limit: nil)
    #expect(error?.kind == .responseTooLarge)
    try await server.waitForClientCloses(1)
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func decompressesAndRefusesAnUnknownAuthority() async throws {
    let nginx = try await Nginx.shared()
    #expect(try await subject.make().text(from: nginx.url.appending(path: "gzip")) == Nginx.longText)
    #expect(try await subject.make().error(from: nginx.httpsUrl)?.kind == .tls)
  }
}
