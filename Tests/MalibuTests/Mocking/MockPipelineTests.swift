import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct MockPipelineTests {
  private let down = Mock(error: NetworkError(kind: .unreachable))

  private func api(answering mock: Mock, configure: (inout SessionConfiguration) -> Void = { _ in }) throws
    -> Networking<Request>
  {
    client(
      for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in mock }, configure: configure)
  }

  @Test func anErrorIsRetried() async throws {
    let clock = ManualClock()
    let reply = try api(answering: .cycle([down, Mock()])) {
      $0.clock = clock
      $0.retryPolicy = RetryPolicy(count: 1)
    }.request(.get("a"))
    clock.advance(by: try await clock.waitForSleep())
    #expect(try await reply.value.metrics.attempts == 2)
  }

  @Test func anErrorFillsTheOfflineStore() async throws {
    let api = try api(answering: .cycle([down, Mock(statusCode: 201)]))
    #expect(try await failure(of: api.request(.post("a", storePolicy: .offline))).isStored)
    #expect(try await api.replay().value.delivered.count == 1)
  }

  @Test func servesDownloadsAndProgress() async throws {
    let clock = ManualClock()
    let api = try api(answering: Mock(data: Data(count: 1000), delay: 1)) { $0.clock = clock }
    let seen = Locked<[Int64]>([])
    func watch<Value>(_ promise: Promise<Value>) async throws -> Value {
      promise.onProgress { progress in seen.withLock { $0.append(progress.completed) } }
      clock.advance(by: try await clock.waitForSleep())
      return try await promise.value
    }
    let file = try await watch(api.download(.get("a"), to: TemporaryFolder().file("a"))).body
    #expect(try Data(contentsOf: file).count == 1000 && seen.value.last == 1000)
    _ = try await watch(api.request(.upload(data: Data(count: 7), to: "a")))
    #expect(seen.value.last == 7)
  }

  @Test func servesStreamsAndEvents() async throws {
    let feed = Mock(headers: ["Content-Type": "text/event-stream"], data: Data("data: 1\n\ndata: 2\n\n".utf8))
    let lines = try await api(answering: feed).stream(.get("a")).body.lines.reduce(into: []) { $0.append($1) }
    #expect(lines == ["data: 1", "", "data: 2", ""])
    #expect(
      try await api(answering: feed).events(.post("a")).reduce(into: []) { $0.append($1.data) } == ["1", "2"])
  }

  @Test func leavesNothingInTheCacheOrTheJar() async throws {
    let server = try LoopbackServer { _ in .text("real") }
    let mocks = MockProvider<Request> { _ in
      Mock(headers: ["Cache-Control": "max-age=99", "Set-Cookie": "a=1"])
    }
    let api = client(for: server.url, mocks: mocks)
    _ = try await api.request(.get("a")).value
    mocks.isEnabled = false
    #expect(
      try await api.request(.get("a")).toString().value == "real"
        && server.requests.first?.headers["Cookie"] == nil)
  }

  @Test(arguments: SavedForm.allCases) func aFileIsReadHoweverItWasSaved(form: SavedForm) async throws {
    let folder = try TemporaryFolder()
    try FileManager.default.createDirectory(at: folder.file("\u{E9}"), withIntermediateDirectories: false)
    try folder.write(form.bytes(of: "{\n\"título\": \"Été 😀\"\n}\n"), to: "\u{E9}/cafe\u{301}.json")
    let reply = try api(answering: Mock(fileURL: folder.file("e\u{301}/caf\u{E9}.json"))).request(.get("a"))
    #expect(try await reply.decode(using: [String: String].self).value == ["título": "Été 😀"])
    #expect(try await reply.toJsonDictionary().value["título"] as? String == "Été 😀")
    #expect(
      try await reply.toString().value.split(whereSeparator: \.isNewline) == [
        "{", "\"título\": \"Été 😀\"", "}",
      ])
  }
}
