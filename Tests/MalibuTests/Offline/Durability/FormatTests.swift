import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// Stores that users already have must open for good. A fixture is never regenerated; a new format adds one.
@Suite struct OfflineFormatTests {
  final class Recorder: Transport {
    let sent = Locked<[(request: PreparedRequest, body: Data)]>([])

    func send(_ request: PreparedRequest) async throws -> Reply {
      let body = try await request.body?.open().collect() ?? Data()
      sent.withLock { $0.append((request, body)) }
      return Reply(statusCode: 200)
    }
  }

  @Test func versionOneOpensAndReplays() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    try FileManager.default.copyItem(at: fixture("offline-v1"), to: folder.file("copy"))
    var settings = SessionConfiguration.ephemeral
    settings.directory = folder.file("copy")
    settings.baseUrl = "http://127.0.0.1:8080/v1"
    let recorder = Recorder()
    let api = Networking<Request>(sessionConfiguration: settings, transport: recorder)

    let refused = try #require(try api.offlineStore.failed().first)
    #expect(refused.request.resource == "refused" && refused.attempts == 1)
    #expect(refused.refusal?.statusCode == 422 && refused.refusal?.data == Data("no title".utf8))
    #expect(refused.refusal?.headers["X-Why"] == "title")
    #expect(refused.date == Date(timeIntervalSince1970: 1_798_156_800))

    let report = try await api.replay().value
    #expect(report.delivered.count == 6 && report.damaged.isEmpty && report.remaining == 0)
    let sent = recorder.sent.value
    #expect(
      sent.map { "\($0.request.method) \($0.request.url.absoluteString.dropFirst(24))" } == [
        "POST /books?shelf=3", "PUT /books/7", "POST /covers", "POST /texts", "POST /forms",
        "DELETE /books/7?hard=true",
      ])
    #expect(sent.map { $0.request.headers["Idempotency-Key"] } == (1...6).map { "key-\($0)" })
    let texts = sent.map { String(decoding: $0.body, as: UTF8.self) }
    #expect(
      texts[0] == #"{"big":18446744073709551615,"id":9007199254740993,"lent":true,"note":null,"#
        + #""price":19.99,"ratio":0.1,"tags":["é",{"a":1}]}"#)
    #expect(sent[0].request.timeout == 12.5)
    #expect(texts[1] == "raw=%00%FF&title=a%2Bb")
    #expect(sent[2].body == Data([0, 10, 255]) && sent[2].request.headers["Content-Type"] == "image/png")
    #expect(texts[3] == "a file\n")
    #expect(texts[4].contains("name=\"title\"\r\n\r\nDune\r\n"))
    #expect(
      texts[4].contains(
        "name=\"text\"; filename=\"text.txt\"\r\nContent-Type: text/plain\r\n\r\na file\n\r\n"))
  }

  /// When the fixtures of versions 2 and 3 were made.
  private let written = Date(timeIntervalSince1970: 1_800_000_000)

  /// A client with the settings that those fixtures were made with.
  private func open(copyOf name: String, in folder: TemporaryFolder, clock: ManualClock, transport: Recorder)
    throws -> Networking<Request>
  {
    try FileManager.default.copyItem(at: fixture(name), to: folder.file("copy"))
    var settings = SessionConfiguration.ephemeral
    settings.directory = folder.file("copy")
    settings.clock = clock
    settings.baseUrl = "http://127.0.0.1:8080/v1"
    settings.offline.batching["events"] = .jsonArray(maxCount: 10)
    return Networking(sessionConfiguration: settings, transport: transport)
  }

  @Test func versionTwoOpensAndReplays() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let clock = ManualClock(now: written)
    let recorder = Recorder()
    let api = try open(copyOf: "offline-v2", in: folder, clock: clock, transport: recorder)
    let store = api.offlineStore

    let pending = try store.pending()
    try #require(
      pending.map(\.request.resource) == [
        "books/7", "events", "events", "busy", "events", "child", "title", "stale", "texts", "private",
      ])
    #expect(pending.map(\.mayHaveArrived) == (0..<10).map { $0 < 4 })
    #expect(pending[3].attempts == 1 && pending[3].lastFailure?.statusCode == 503)
    #expect(try #require(pending[3].nextAttempt) > written)
    #expect(pending[5].request.delivery.after == [pending[3].id])
    #expect(pending[5].request.delivery.metadata == ["localID": "7"])
    #expect(pending[7].request.delivery.expiresAfter == 60 && pending[7].date == written)
    #expect(pending[8].request.delivery.lane == "café/1" && pending[9].account == "ada")
    let refused = try #require(try store.failed().first)
    #expect(refused.refusal?.statusCode == 422 && refused.refusal?.data == Data("no title".utf8))

    store.isPaused = true
    var title = Request.put("new-title")
    title.delivery.lane = "title"
    title.delivery.supersedes = "text"
    try await api.enqueue(title)
    clock.advance(by: 61)
    store.isPaused = false
    #expect(try await api.replay().value.remaining == 1)
    store.account = "ada"
    #expect(try await api.replay().value.remaining == 0)
    #expect(try store.failed().map(\.lastFailure?.kind) == [.unacceptableStatusCode, .expired])

    let sent = recorder.sent.value
    let names = sent.map(\.request.url.lastPathComponent)
    #expect(names.sorted() == ["7", "busy", "child", "events", "events", "new-title", "private", "texts"])
    #expect(names.filter { ["busy", "child", "private"].contains($0) } == ["busy", "child", "private"])
    func requests(_ name: String) -> [(key: String?, text: String)] {
      sent.filter { $0.request.url.lastPathComponent == name }
        .map { ($0.request.headers["Idempotency-Key"], String(decoding: $0.body, as: UTF8.self)) }
    }
    #expect(requests("events").map(\.text) == [#"[{"n":1},{"n":2}]"#, #"[{"n":3}]"#])
    #expect(requests("events").first?.key == "BAC2E1FD-6251-49B3-AA2E-56529BED3EA9")
    #expect(requests("7").map(\.key) == ["key-2"] && requests("7").map(\.text) == ["raw=%00%FF&title=a%2Bb"])
    #expect(requests("texts").map(\.text) == ["a file\n"])
  }

  @Test func versionThreeOpensAndReplays() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let clock = ManualClock(now: written)
    let recorder = Recorder()
    let api = try open(copyOf: "offline-v3", in: folder, clock: clock, transport: recorder)
    let store = api.offlineStore

    let pending = try store.pending()
    try #require(
      pending.map(\.request.resource) == [
        "events", "events", "busy", "child", "behind", "later", "texts", "private",
      ])
    #expect(pending.map(\.mayHaveArrived) == (0..<8).map { $0 < 3 })
    #expect(pending[2].lastReply?.statusCode == 503 && pending[2].nextAttempt == clock.now + 60)
    #expect(
      pending[3].request.delivery.after == [pending[2].id]
        && pending[3].request.delivery.metadata == ["localID": "7"])
    #expect(
      pending[5].request.delivery.priority == 5 && pending[5].request.delivery.notBefore == clock.now + 30)
    #expect(pending[6].request.delivery.lane == "café/1")
    #expect(try store.failed().map(\.refusal?.statusCode) == [303])

    #expect(try await api.replay().value.remaining == 5)
    clock.advance(by: 60)
    api.authenticate(bearerToken: "token")
    try store.retryAll()
    #expect(try await api.replay().value.remaining == 0)
    let sent = recorder.sent.value.map {
      ($0.request.url.lastPathComponent, String(decoding: $0.body, as: UTF8.self))
    }
    #expect(
      sent.map(\.0).sorted() == ["behind", "busy", "child", "events", "held", "later", "private", "texts"])
    #expect(sent.first { $0.0 == "events" }?.1 == #"[{"n":1},{"n":2}]"#)
    #expect(sent.first { $0.0 == "texts" }?.1 == "a file\n")
  }

  @Test func aNamedClientsFolderNeverMoves() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    var settings = SessionConfiguration.ephemeral
    settings.directory = folder.url
    settings.name = "account 7"
    let api = Networking<Request>(sessionConfiguration: settings, transport: Recorder())
    _ = try await api.request(.post("http://127.0.0.1/a", storePolicy: .durable)).value
    #expect(
      FileManager.default.fileExists(
        atPath: folder.file("account_7-2e2e3dc7cb614387/offline/requests.sqlite").path))
  }
}
