import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct ReopenedStreamTests {
  private func chunks(_ texts: String...) -> AsyncStream<Data> {
    AsyncStream { continuation in
      for text in texts { continuation.yield(Data(text.utf8)) }
      continuation.finish()
    }
  }

  @Test(arguments: [nil, 6] as [Int64?], [false, true])
  func itSurvivesARetryA401AndA308(length: Int64?, compresses: Bool) async throws {
    let server = try LoopbackServer(replies: [
      .reset, .status(503), .status(401), .status(308, headers: ["Location": "/b"]), .status(201),
    ])
    let api = client(for: server.url) {
      $0.retryPolicy = RetryPolicy(count: 2, backoff: Backoff(initial: 0, maximum: 0))
      $0.compressesBody = compresses
    }
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "old")) { _ in Token(accessToken: "new")
    }
    let openings = Locked(0)
    var request = Request.put("a")
    request.body = .stream(length: length) {
      openings.withLock { $0 += 1 }
      return chunks("ab", "", "cdef")
    }
    #expect(try await api.send(request).statusCode == 201)
    #expect(openings.value == 5 && server.requests.map(\.path) == ["/a", "/a", "/a", "/a", "/b"])
    #expect(server.requests.last?.headers["Authorization"] == "Bearer new")
    for sent in server.requests {
      let body = compresses ? try await sent.gunzipped() : sent.body
      #expect(body == Data("abcdef".utf8))
      #expect(sent.headers["Content-Length"] == (compresses ? nil : length.map(String.init)))
    }
  }

  @Test func eachOpeningIsHeldToTheLength() async throws {
    let server = try LoopbackServer { _ in .status(307, headers: ["Location": "/b"]) }
    let spent = chunks("ab")
    var request = Request.put("a")
    request.body = .stream(length: 2) { spent }
    let error = try await failure(of: client(for: server.url).request(request))
    #expect(error.kind == .invalidRequest && error.reason.contains("ended after 0 of") && error.wasSent)
    #expect(server.requests.map(\.path) == ["/a"])
  }

  @Test func theClosuresErrorComesThroughAndItCannotBeStored() async throws {
    struct Broken: Error {}
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    var request = Request.put("a")
    request.body = .stream { () async throws -> ByteStream in throw Broken() }
    await #expect(throws: Broken.self) { try await api.send(request) }
    request.storePolicy = .durable
    #expect(try await failure(of: api.request(request)).reason.contains("cannot be stored"))
    #expect(server.requests.isEmpty)
  }
}
