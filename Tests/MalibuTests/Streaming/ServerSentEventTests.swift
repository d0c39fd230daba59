import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct ServerSentEventTests {
  private typealias Given = StreamFixtures
  private typealias Event = ServerSentEvent

  private let clock = ManualClock()

  private func api(_ url: URL) -> Networking<Request> { client(for: url) { $0.clock = clock } }

  private func reading(_ events: EventStream) -> Task<[String], any Error> {
    Task { try await Given.all(events).map(\.data) }
  }

  private func skipWait() async throws -> TimeInterval {
    let wait = try await clock.waitForSleep()
    clock.advance(by: wait)
    return wait
  }

  private static let samples: [(String, [Event])] = [
    ("\u{FEFF}data: é\r\ndata:  😀\rdata\n\r\n", [Event(data: "é\n 😀\n")]),
    (
      ": note\nevent: a\n\nData: no\ndata : no\ndata:\n\ndata: last\n",
      [Event(data: ""), Event(data: "last")]
    ),
    ("data: a\n\nid: 7\ndata: é", [Event(data: "a"), Event(data: "é", id: "7")]),
    (
      "id: 1\nevent:e\ndata:a:b\n\nid: \0\ndata:c\n\nid\ndata:d\n\n",
      [Event(data: "a:b", type: "e", id: "1"), Event(data: "c", id: "1"), Event(data: "d")]
    ),
  ]

  @Test(arguments: samples)
  func parsesHoweverTheBytesAreSplit(text: String, events: [ServerSentEvent]) async throws {
    for chunks in Given.splits(of: text) {
      #expect(try await Given.all(Given.client(answering: chunks).events(.post("a"))) == events)
    }
  }

  @Test func showsTheResponseOfEachConnection() async throws {
    let server = try LoopbackServer(replies: [
      .text("data: a\n\n", headers: ["Content-Type": "text/event-stream", "X-Id": "1"]),
      .status(204, headers: ["X-Id": "2"]),
    ])
    let seen = Locked<[String?]>([])
    let task = reading(
      api(server.url).events(.get("a")).onResponse { response in
        seen.withLock { $0.append(response.headers["X-Id"]) }
      })
    _ = try await skipWait()
    #expect(try await task.value == ["a"] && seen.value == ["1", "2"])
  }

  @Test(arguments: [200, 202], [true, false])
  func aRefusedReplyKeepsItsBody(status: Int, ends: Bool) async throws {
    let head: Headers = ["Content-Type": "application/json", "Transfer-Encoding": "chunked"]
    let server = try LoopbackServer { _ in
      [.head(status: status, headers: head), .chunk(#"{"error":1}"#), ends ? .lastChunk : .stall]
    }
    let error = await #expect(throws: NetworkError.self) {
      try await Given.all(api(server.url).events(.get("a")))
    }
    #expect(error?.kind == (status == 200 ? .unacceptableContentType : .unacceptableStatusCode))
    #expect(error?.response?.data == Data(#"{"error":1}"#.utf8))
    server.stop()
  }

  @Test func stopsAtAnEventOfMoreThan16MiB() async throws {
    let line = Data("data:".utf8) + Data(count: 1 << 20) + [10]
    let events = Given.client(answering: Array(repeating: line, count: 16)).events(.get("a"))
    let error = await #expect(throws: NetworkError.self) { try await Given.all(events) }
    #expect(error?.kind == .responseTooLarge)
  }

  @Test func reconnectsWithTheLastWholeEventsID() async throws {
    let server = try LoopbackServer(replies: [
      [Given.opening("id: é1\ndata: a\n\nid: 2\ndata: cut\n"), .close],
      [Given.opening("retry: 1500\nretry: 1x\ndata: b\n\nretry: 9"), .lastChunk],
      [Given.opening("retry: 0\nid\n\n"), .lastChunk],
      [Given.opening("retry: \(String(repeating: "9", count: 400))\n"), .lastChunk], .status(204),
    ])
    let task = reading(api(server.url).events(.get("a", headers: ["last-event-id": "0"])))
    for wait in [3, 1.5, 0.1, 86_400] { #expect(try await skipWait() == wait) }
    #expect(try await task.value == ["a", "b"])
    #expect(server.requests.map { $0.headers["Last-Event-ID"] } == ["0", "é1", "é1", nil, nil])
    #expect(server.requests.allSatisfy { $0.headers["Accept"] == "text/event-stream" })
  }

  @Test func backsOffWhileTheServerIsAway() async throws {
    let port = try LoopbackServer.ReservedPort()
    let first = try LoopbackServer(port: port.port) { _ in [Given.opening("retry: 0\n"), .close] }
    let task = reading(api(port.url).events(.get("a")))
    try await clock.waitForSleep()
    first.stop()
    for range in [0.1...0.1, 0.5...1, 1...2] { #expect(range.contains(try await skipWait())) }
    try await clock.waitForSleep()
    let second = try LoopbackServer(port: port.port) { _ in .status(204) }
    _ = try await skipWait()
    #expect(try await task.value.isEmpty && second.requests.count == 1)
  }

  @Test func goesOnWhenAReconnectionFindsTheServerBusy() async throws {
    let server = try LoopbackServer(replies: [
      [Given.opening("retry: 0\nid: 1\ndata: a\n\n"), .lastChunk], .status(502), .status(503), .status(504),
      .status(429, headers: ["Retry-After": "90"]), [Given.opening("data: b\n\n"), .lastChunk], .status(204),
    ])
    let task = reading(api(server.url).events(.get("a")))
    for range in [0.1...0.1, 0.5...1, 1...2, 2...4, 90...90, 0.1...0.1] {
      #expect(range.contains(try await skipWait()))
    }
    #expect(try await task.value == ["a", "b"])
    #expect(server.requests.last?.headers["Last-Event-ID"] == "1")
  }

  @Test(arguments: [401, 404, 500]) func endsWhenAReconnectionIsRefused(status: Int) async throws {
    let server = try LoopbackServer(replies: [[Given.opening(":\n"), .lastChunk], .status(status)])
    let task = reading(api(server.url).events(.get("a")))
    _ = try await skipWait()
    let error = await #expect(throws: NetworkError.self) { try await task.value }
    #expect(error?.response?.statusCode == status && server.requests.count == 2)
  }

  @Test func reconnectsAfterSilence() async throws {
    let server = try LoopbackServer { _ in [Given.opening(":\n"), .stall] }
    var request = Request.get("a")
    request.timeout = 3
    let task = reading(api(server.url).events(request))
    _ = try await skipWait()
    #expect(try await server.waitForRequests(2).count == 2)
    task.cancel()
  }

  private static let refusals: [(LoopbackServer.Reply, NetworkError.Kind)] = [
    (.status(503), .unacceptableStatusCode), (.status(202), .unacceptableStatusCode),
    (.text("data: a\n\n"), .unacceptableContentType), (.status(200), .unacceptableContentType),
    (.close, .connectionLost),
  ]

  @Test(arguments: refusals)
  func failsOnABadFirstAnswer(reply: LoopbackServer.Reply, kind: NetworkError.Kind) async throws {
    let server = try LoopbackServer { _ in reply }
    let task = reading(api(server.url).events(.get("a")))
    let error = await #expect(throws: NetworkError.self) { try await task.value }
    #expect(error?.kind == kind && server.requests.count == 1)
  }

  @Test(arguments: [false, true])
  func sendsAPostOnce(isCut: Bool) async throws {
    let server = try LoopbackServer { _ in [Given.opening("data: a\n\ndata: b"), isCut ? .close : .lastChunk]
    }
    var events: [String] = []
    do {
      for try await event in api(server.url).events(.post("a")) { events.append(event.data) }
    } catch let error as NetworkError {
      events.append("\(error.kind)")
    }
    #expect(events == ["a", isCut ? "connectionLost" : "b"] && server.requests.count == 1)
  }

  @Test func isColdAndClosesWhenTheLoopIsLeft() async throws {
    let server = try LoopbackServer { _ in [Given.opening("data: a\n\n"), .stall] }
    var request = Request.get("a")
    request.timeout = .infinity
    let events = api(server.url).events(request)
    _ = events.makeAsyncIterator()
    for count in 1...2 {
      for try await _ in events { break }
      try await server.waitForClientCloses(count)
      #expect(server.requests.count == count)
    }
  }

  @Test(arguments: [false, true], [false, true])
  func endsWhenCancelled(byClient: Bool, whileWaiting: Bool) async throws {
    let server = try LoopbackServer { _ in [Given.opening("data: a\n\n"), whileWaiting ? .close : .stall] }
    let api = api(server.url)
    let connected = Promise<Void>()
    let task = Task { for try await _ in api.events(.get("a")) { connected.resolve() } }
    try await connected.value
    if whileWaiting { try await clock.waitForSleep() }
    if byClient { api.cancelAllRequests() } else { task.cancel() }
    await #expect(throws: CancellationError.self) { try await task.value }
    if !whileWaiting { try await server.waitForClientCloses(1) }
    #expect(server.requests.count == 1)
  }

  @Test func playsAMockOnce() async throws {
    let mock = Mock(headers: ["Content-Type": "text/event-stream"], data: Data("data: a\n\n".utf8))
    let api = client(for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in mock })
    #expect(try await reading(api.events(.get("a"))).value == ["a"])
    #expect(try await Given.all(api.stream(.get("a")).body.lines) == ["data: a", ""])
  }
}
