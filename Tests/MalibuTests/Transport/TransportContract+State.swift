import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

extension TransportContract {
  @Test(arguments: TransportUnderTest.all, [200, 302, 307, 401])
  func leavesRedirectsChallengesCookiesAndCachingAlone(_ subject: TransportUnderTest, status: Int)
    async throws
  {
    let headers: Headers = [
      "Location": "/next", "Set-Cookie": "a=1", "Cache-Control": "max-age=600",
      "WWW-Authenticate": "Basic realm=\"a\"",
    ]
    let server = try LoopbackServer { _ in .text("hi", status: status, headers: headers) }
    let driver = subject.make()
    for _ in 0..<2 {
      let reply = try await driver.send(to: server.url)
      #expect(reply.statusCode == status && reply.headers["Set-Cookie"] == "a=1")
      #expect(try await reply.body.collect() == Data("hi".utf8))
    }
    #expect(server.requests.map { $0.headers["Cookie"] ?? $0.path } == ["/", "/"])
  }

  @Test(arguments: TransportUnderTest.all, [0.5, .infinity] as [TimeInterval])
  func takesAnyTimeout(_ subject: TransportUnderTest, timeout: TimeInterval) async throws {
    let server = try LoopbackServer { _ in timeout < 1 ? .stall : .text("hi") }
    let error = try await subject.make().error(from: server.url, timeout: timeout)
    #expect(error?.kind == (timeout < 1 ? .timedOut : nil))
    server.stop()
  }
}
