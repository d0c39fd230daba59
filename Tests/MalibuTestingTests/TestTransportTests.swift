import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct TestTransportTests {
  @Test func answersInOrderAndThenThrows() async throws {
    let transport = TestTransport(responses: [Mock(statusCode: 201), Mock(error: NetworkError(kind: .tls))])
    let api = client(over: transport)
    #expect(try await api.request(.get("a")).value.statusCode == 201)
    #expect(transport.remainingCount == 1)
    #expect(try await failure(of: api.request(.get("b"))).kind == .tls)
    let error = try await failure(of: api.request(.get("c")))
    #expect(error.description.contains("/c") && error.reason.contains("no response left for request 3"))
    transport.append(Mock(statusCode: 204))
    #expect(try await api.request(.get("d")).value.statusCode == 204)
    #expect(transport.requests.map(\.url.path) == ["/a", "/b", "/c", "/d"])
  }

  @Test func eachAttemptAndHopTakesOneAndRunningOutIsNotRetried() async throws {
    let transport = TestTransport(responses: [
      Mock(statusCode: 503), Mock(statusCode: 302, headers: ["Location": "/b"]),
    ])
    var request = Request.get("a")
    request.retryPolicy = RetryPolicy(count: 5, backoff: Backoff(initial: 0, maximum: 0))
    #expect(try await failure(of: client(over: transport).request(request)).kind == .invalidRequest)
    #expect(transport.requests.map(\.url.path) == ["/a", "/a", "/b"])
  }

  @Test func recordsWhatWasSentEvenOnceItsFileIsGone() async throws {
    let file = try TemporaryFolder().write("Dune", to: "a.txt")
    let transport = TestTransport(responses: [Mock()])
    let api = client(over: transport)
    api.authenticate(bearerToken: "t")
    _ = try await api.request(.upload(file: file, to: "books")).value
    try FileManager.default.removeItem(at: file)
    let sent = try #require(transport.requests.first)
    #expect(sent.headers["Authorization"] == "Bearer t" && sent.body?.data == Data("Dune".utf8))
  }

  @Test func requestsAtOnceGetAResponseEach() async throws {
    let api = client(over: TestTransport(responses: (200..<250).map { Mock(statusCode: $0) }))
    var statuses: [Int] = []
    for reply in (0..<50).map({ api.request(.get("\($0)")) }) {
      statuses.append(try await reply.value.statusCode)
    }
    #expect(statuses.sorted() == Array(200..<250))
  }
}
