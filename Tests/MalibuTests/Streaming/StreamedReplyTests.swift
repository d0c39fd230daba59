import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct StreamedReplyTests {
  private typealias Given = StreamFixtures

  enum Ending: CaseIterable {
    case leaveLoop, dropUnread, cancelTask, cancelAll
  }

  @Test func aCrowdOfStreamsIsReadAndClosedLikeAFew() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer {
      [.head(headers: ["Content-Length": "3"]), .wait(for: gate), .raw(String($0.path.dropFirst()))]
    }
    do {
      let api = client(for: server.url) { $0.maxConnectionsPerHost = 100 }
      var streams: [ByteStream] = []
      for number in 100..<180 { streams.append(try await api.stream(.get("\(number)")).body) }
      gate.open()
      for (number, stream) in zip(100..., streams) {
        #expect(try await stream.collect() == Data("\(number)".utf8))
      }
    }
    try await server.waitForClientCloses(80)
  }

  /// Each read takes all that has arrived, so its size shows how far the server got ahead.
  @Test func aSlowReaderHoldsTheServerBackAndDoesNotTimeOut() async throws {
    let size = 96 << 20
    let server = try LoopbackServer { _ in [.generated(count: size), .stall] }
    let api = client(for: server.url) { $0.timeout = 3 }
    let reply = try await api.stream(.get("a"))
    // Nothing can signal that a timeout did not happen.
    try await Task.sleep(for: .seconds(4))
    var count = 0
    var largest = 0
    for try await chunk in reply.body {
      try #require(chunk.first == UInt8(count % 251))
      count = count + chunk.count
      largest = max(largest, chunk.count)
    }
    #expect(count == size && largest <= 2 << 20)
    server.stop()
  }

  @Test(arguments: TransportUnderTest.all, Ending.allCases)
  func closesTheTransfer(_ subject: TransportUnderTest, ending: Ending) async throws {
    let server = try LoopbackServer { _ in [Given.opening("a"), .stall] }
    let api = Networking<Request>(sessionConfiguration: .ephemeral, transport: subject.make().transport)
    var reply: TypedResponse<ByteStream>? = try await api.stream(.get(server.url))
    switch ending {
    case .dropUnread: reply = nil
    case .leaveLoop: for try await _ in try #require(reply).body { break }
    case .cancelTask, .cancelAll:
      let started = Promise<Void>()
      let task = Task { [reply] in for try await _ in try #require(reply).body { started.resolve() } }
      try await started.value
      if ending == .cancelAll { api.cancelAllRequests() } else { task.cancel() }
      await #expect(throws: CancellationError.self) { try await task.value }
    }
    try await server.waitForClientCloses(1)
    withExtendedLifetime((reply, api)) {}
  }

  @Test func cancellingAllStopsABodyThatHasArrived() async throws {
    let api = client(for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in Mock(json: [1]) })
    let reply = try await api.stream(.get("a"))
    api.cancelAllRequests()
    await #expect(throws: CancellationError.self) { try await reply.body.collect() }
  }

  @Test func aSecondLoopIsRefused() async throws {
    let server = try LoopbackServer { _ in .text("a") }
    let reply = try await client(for: server.url).stream(.get("a"))
    _ = try await reply.body.collect()
    let error = await #expect(throws: NetworkError.self) { try await reply.body.collect() }
    #expect(error?.kind == .invalidRequest && server.requests.count == 1)
  }

  @Test(arguments: [false, true])
  func givesWhatArrivedBeforeACut(isGzip: Bool) async throws {
    let gzip = try #require(Data(base64Encoded: "H4sIAAAAAAACA8tIzcnJBwCGphA2BQAAAA=="))
    let cut: LoopbackServer.Reply =
      isGzip
      ? .data(gzip.dropLast(8), headers: ["Content-Encoding": "gzip"]) : [Given.opening("hello"), .close]
    let server = try LoopbackServer { _ in cut }
    var data = Data()
    await #expect(throws: NetworkError.self) {
      for try await chunk in try await client(for: server.url).stream(.get("a")).body { data += chunk }
    }
    #expect(data == Data("hello".utf8) && server.requests.count == 1)
  }

  @Test func aRefusalHasTheServersBody() async throws {
    let server = try LoopbackServer { _ in .text("no", status: 403) }
    let error = await #expect(throws: NetworkError.self) {
      try await client(for: server.url).stream(.get("a"))
    }
    #expect(error?.kind == .unacceptableStatusCode && error?.response?.data == Data("no".utf8))
    server.stop()
  }

  @Test func freesItsSlotAtTheHeadersAndOutlivesItsClient() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer(replies: [
      [Given.opening("a"), .wait(for: gate), .chunk("b"), .lastChunk], .status(204),
    ])
    var api: Networking<Request>? = client(for: server.url, mode: .sync)
    let reply = try await api?.stream(.get("a"))
    #expect(try await api?.request(.get("b")).value.statusCode == 204)
    api = nil
    gate.open()
    #expect(try await reply?.body.collect() == Data("ab".utf8))
    server.stop()
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func streamsOverHTTP2() async throws {
    let server = try LoopbackServer { _ in [Given.opening("a\n"), .stall] }
    let nginx = try await Nginx(server: "location /feed { proxy_pass \(server.url); proxy_buffering off; }")
    try nginx.files.write(Data(count: 8 << 20), to: "large")
    let api = client(for: nginx.http2Url) {
      $0.tls.trustedCertificates = nginx.trustedCertificates
      $0.httpVersion = .http2
    }
    let paused = try await api.stream(.get("large"))
    let text = try await api.stream(.get("gzip"))
    #expect(
      text.response.metrics.httpVersion == "HTTP/2" && text.response.headers["Content-Encoding"] == "gzip")
    #expect(try await Given.all(text.body.lines).count == 2000)
    #expect(try await paused.body.collect().count == 8 << 20)
    for try await _ in try await api.stream(.get("feed")).body.lines { break }
    try await server.waitForClientCloses(1)
    try await nginx.stop()
  }
}
