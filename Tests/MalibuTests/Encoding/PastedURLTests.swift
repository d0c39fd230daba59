import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct PastedURLTests {
  @Test(arguments: [" ", "\n", "\r\n", "\t "])
  func onlyAnAbsoluteURLIsTrimmed(padding: String) async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url) { $0.baseUrl = "\(padding)\(server.url)\(padding)" }
    for resource in ["\(padding)\(server.url)/a b", "\(server.url)/a?q=1\(padding)", " a "] {
      _ = try await api.request(.get(resource)).value
    }
    #expect(server.requests.map(\.target) == ["/a%20b", "/a?q=1", "/%20a%20"])
    #expect(ProxyServer("\(padding)http://a.test:81\(padding)")?.authority == "a.test:81")
  }
}
