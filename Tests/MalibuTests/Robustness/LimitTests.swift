import Foundation
import MalibuTesting
import TestSupport
import Testing

@testable import Malibu

/// The limits of docs/limits.md that no feature's own tests reach, each at the limit and one past it.
@Suite(.serialized) struct LimitTests {
  private func outcome(answering reply: LoopbackServer.Reply) async throws -> NetworkError.Kind? {
    let server = try LoopbackServer { _ in reply }
    defer { server.stop() }
    return try await kind(of: client(for: server.url).request(.get("a")))
  }

  private func mocked(_ mock: Mock) throws -> Networking<Request> {
    client(for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in mock })
  }

  private func text(_ count: Int) -> String { String(repeating: "a", count: count) }

  @Test(arguments: [0, 1]) func requestSize(excess: Int) throws {
    let request = try PreparedRequest(
      url: "http://a.example/", headers: ["A": text((512 << 10) - 6 + excess)])
    #expect(((try? request.check()) == nil) == (excess > 0))
  }

  @Test(arguments: [0, 1]) func hostLength(excess: Int) {
    #expect(((try? PreparedRequest(url: "http://\(text(255 + excess))/")) == nil) == (excess > 0))
  }

  @Test(arguments: [0, 1]) func nesting(excess: Int) async throws {
    let nested = (1..<128 + excess).reduce(1 as Any) { inner, _ in [inner] }
    #expect(
      try await kind(of: mocked(Mock()).request(.post("a", parameters: ["a": nested])))
        == (excess > 0 ? .invalidRequest : nil))
    func json(_ depth: Int) -> Mock {
      Mock(
        data: Data(
          ("{\"a\":" + String(repeating: "[", count: depth - 1) + "1"
            + String(repeating: "]", count: depth - 1) + "}").utf8))
    }
    struct Anything: Decodable {}
    #expect(
      try await kind(of: mocked(json(128 + excess)).request(.get("a")).toJsonDictionary())
        == (excess > 0 ? .decoding : nil))
    #expect(
      try await kind(of: mocked(json(512 + excess)).request(.get("a")).decode(using: Anything.self))
        == (excess > 0 ? .decoding : nil))
  }

  @Test(arguments: [0, 1]) func replyHeaders(excess: Int) async throws {
    let expected: NetworkError.Kind? = excess > 0 ? .invalidResponse : nil
    func reply(_ lines: [String]) -> LoopbackServer.Reply {
      .raw("HTTP/1.1 204 A\r\n" + lines.map { $0 + "\r\n" }.joined() + "\r\n")
    }
    #expect(try await outcome(answering: reply(Array(repeating: "A:1", count: 1000 + excess))) == expected)
    let quarters = [0, 0, 0, excess - 18].map { "A:" + text((64 << 10) - 4 + $0) }
    #expect(try await outcome(answering: reply(quarters)) == expected)
    #expect(try await outcome(answering: reply(["A:" + text((100 << 10) - 5 + excess)])) == expected)
  }

  @Test(arguments: [0, 1]) func downloadSize(excess: Int) async throws {
    let server = try LoopbackServer { [text = text(100 + excess)] in
      $0.path == "/a" ? .text(text) : .chunked([text])
    }
    let api = client(for: server.url) { $0.maxDownloadSize = 100 }
    let folder = try TemporaryFolder()
    for name in ["a", "b"] {
      #expect(
        try await kind(of: api.download(.get(name), to: folder.file(name)))
          == (excess > 0 ? .responseTooLarge : nil))
    }
    #expect(try FileManager.default.contentsOfDirectory(atPath: folder.path).count == (excess > 0 ? 0 : 2))
  }

  @Test(arguments: [0, 1]) func compressionLayers(excess: Int) async throws {
    // Each layer is one stored block, which is valid deflate without compressing anything.
    let body = (0..<4 + excess).reduce(Data("a".utf8)) { inner, _ in
      Data([1, UInt8(inner.count), 0, ~UInt8(inner.count), 255]) + inner
    }
    let codings = Array(repeating: "deflate", count: 4 + excess).joined(separator: ",")
    #expect(
      try await outcome(answering: .data(body, headers: ["Content-Encoding": codings]))
        == (excess > 0 ? .invalidResponse : nil))
  }

  @Test(arguments: [0, 1]) func tokenReply(excess: Int) async throws {
    let token = #"{"access_token":"t"}"#
    let server = try LoopbackServer { _ in
      .json(token + String(repeating: " ", count: (1 << 20) - token.count + excess))
    }
    let api = client(for: server.url)
    api.authenticator = TokenAuthenticator(
      grant: .clientCredentials(tokenUrl: "token", clientID: "a", clientSecret: "b"))
    #expect(try await kind(of: api.request(.get("a"))) == (excess > 0 ? .responseTooLarge : nil))
  }

  @Test(arguments: [0, 1]) func pages(excess: Int) async throws {
    var pages = try mocked(Mock()).pages(TypedRequest<Data>(.get("1"))) { page in
      Int(page.response.url.lastPathComponent).flatMap { $0 < 3 + excess ? Request.get("\($0 + 1)") : nil }
    }
    #expect(pages.maxCount == 1_000_000)
    pages.maxCount = 3
    let reading = Promise<Int> { [pages] in try await pages.reduce(0) { count, _ in count + 1 } }
    #expect(try await kind(of: reading) == (excess > 0 ? .responseTooLarge : nil))
  }

  @Test func challengesAreAnsweredThreeTimes() async throws {
    final class Guesser: SessionDelegate {
      func credential(for challenge: Challenge) -> Credential? {
        Credential(username: "u", password: "\(challenge.previousFailures)")
      }
    }
    let transport = TestTransport(
      responses: Array(
        repeating: Mock(statusCode: 401, headers: ["WWW-Authenticate": "Basic realm=a"]), count: 5))
    let guesser = Guesser()
    let api = Networking<Request>(
      sessionConfiguration: .ephemeral, sessionDelegate: guesser, transport: transport)
    #expect(
      try await api.request(.get("http://127.0.0.1:1")).value.statusCode == 401
        && transport.requests.count == 4)
    withExtendedLifetime(guesser) {}
  }

  @Test func errorBodiesAreCut() async throws {
    let api = try mocked(Mock(statusCode: 400, data: Data(count: (1 << 20) + 1)))
    #expect(
      try await failure(of: api.download(.get("a"), to: TemporaryFolder().url)).response?.data.count == 1
        << 20)
    _ = try await api.request(.post("a", storePolicy: .durable)).value
    #expect(try api.offlineStore.failed().first?.refusal?.data.count == 1 << 20)
  }

  @Test func suggestedNamesAreCut() async throws {
    let api = try mocked(Mock(headers: ["Content-Disposition": "attachment; filename=\(text(197)).txt"]))
    #expect(
      try await api.download(.get("a"), to: TemporaryFolder().url).value.body.lastPathComponent == text(196)
        + ".txt")
  }

  @Test func theOldestVariantGoes() async throws {
    let rig = try HTTPCacheRig(.text("a", headers: ["Cache-Control": "max-age=99", "Vary": "X-A"]))
    for number in 0...16 {
      _ = try await rig.api.request(.get("a", headers: ["X-A": "\(number)"])).value
      rig.clock.advance(by: 1)
    }
    #expect(try await rig.api.request(.get("a", headers: ["X-A": "1"])).value.source == .cache)
    #expect(try await rig.api.request(.get("a", headers: ["X-A": "0"])).value.source == .network)
  }
}
