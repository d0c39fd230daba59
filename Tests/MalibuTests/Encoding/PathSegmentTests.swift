import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct PathSegmentTests {
  let server: LoopbackServer

  init() throws { server = try LoopbackServer { .text($0.target) } }

  @Test(arguments: [
    ("7#", "7%23"), ("7?all=1", "7%3Fall%3D1"), ("a/b", "a%2Fb"), ("%2e%2e", "%252e%252e"), ("...", "..."),
    (" 7\r\n", "%207%0D%0A"), ("é", "%C3%A9"), ("a;b\\c", "a%3Bb%5Cc"), ("a-b_c.d~", "a-b_c.d~"),
    ("%00!invalid-segment", "%2500%21invalid-segment"),
  ])
  func aValueStaysOneSegment(id: String, sent: String) async throws {
    let api = client(for: server.url)
    for resource in ["users/\(segment: id)/x", "http://127.0.0.1:\(server.port)/users/\(segment: id)/x"] {
      #expect(try await api.request(.delete(resource)).toString().value == "/users/\(sent)/x")
    }
  }

  @Test func aFirstSegmentCannotNameAnotherServer() async throws {
    let other = try LoopbackServer { _ in .status(200) }
    let target = try await client(for: server.url).request(.get("\(segment: other.url)")).toString().value
    #expect(target.hasPrefix("/http%3A%2F%2F127.0.0.1%3A") && other.requests.isEmpty)
  }

  @Test func numbersAndIdentifiersAreWrittenAsUsual() {
    let id = UUID()
    #expect("a/\(segment: -7)/\(segment: id)" == "a/-7/\(id.uuidString)")
  }

  @Test(arguments: ["", ".", ".."]) func aValueThatNamesAnotherResourceIsRefused(id: String) async throws {
    let folder = try TemporaryFolder()
    let api = client(for: server.url, in: folder)
    let absolute = "http://127.0.0.1:\(server.port)/users/\(segment: id)"
    let requests: [Request] = [
      .delete("users/\(segment: id)"), .delete("users/\(segment: id)/books"), .delete(absolute),
      .delete(try #require(URL(string: absolute))), .delete("users/\(segment: id)", storePolicy: .durable),
      .delete("users/\(segment: id)\u{301}"),
    ]
    for request in requests {
      let error = try await failure(of: api.request(request))
      #expect(error.kind == .invalidRequest && error.reason.contains("segment:") && !error.isStored)
    }
    #expect(try server.requests.isEmpty && api.offlineStore.pending().isEmpty)
  }

  @Test func anyTextComesBackFromItsSegment() throws {
    var random = SeededGenerator(seed: 18)
    let alphabet = Array("./%?#&:@\\ \0\n2eEé😀a")
    for _ in 0..<2000 {
      let id = String(
        (0..<Int.random(in: 1...6, using: &random)).compactMap { _ in alphabet.randomElement(using: &random) }
      )
      guard id != ".", id != ".." else { continue }
      let url = try PreparedRequest(url: "http://127.0.0.1/a/\(segment: id)/b").url
      let segments = url.absoluteString.split(separator: "/").dropFirst(2).map(\.removingPercentEncoding)
      #expect(segments == ["a", id, "b"])
    }
  }
}
