import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

/// Databases that users already have must open for good. A fixture is never regenerated; a new schema adds one.
@Suite(.enabled(if: Postgres.isAvailable), .timeLimit(.minutes(3))) struct FormatTests {
  private final class Recorder: Transport {
    let sent = Locked<[(name: String, key: String?, text: String)]>([])

    func send(_ request: PreparedRequest) async throws -> Reply {
      let text = String(decoding: try await request.body?.open().collect() ?? Data(), as: UTF8.self)
      sent.withLock { $0.append((request.url.lastPathComponent, request.headers["Idempotency-Key"], text)) }
      return Reply(statusCode: 200)
    }
  }

  @Test func versionOneOpensAndReplays() async throws {
    let url = try await Fleet(ownDatabase: true).url
    try SQLConnection(url).run(script: String(contentsOf: fixture("postgres-v1.sql"), encoding: .utf8))
    let clock = ManualClock(now: Date(timeIntervalSince1970: 1_800_000_000))
    let recorder = Recorder()
    var settings = SessionConfiguration.ephemeral
    settings.clock = clock
    settings.offline.store = PostgresRequestStore(url: url, queue: "shop", keepsTime: false)
    settings.offline.batching["events"] = .jsonArray(maxCount: 10)
    let api = Networking<Request>(sessionConfiguration: settings, transport: recorder)
    let store = api.offlineStore

    let pending = try store.pending()
    let names = [
      "events", "events", "busy", "child", "behind", "later", "texts", "new", "private", "leased",
      "statement",
      "http://127.0.0.1:8080/v1/enqueued",
    ]
    try #require(pending.map(\.request.resource) == names)
    #expect(pending.indices.filter { pending[$0].mayHaveArrived } == [0, 1, 2, 9])
    #expect(pending[2].lastReply?.statusCode == 503 && pending[2].nextAttempt == clock.now + 60)
    #expect(pending[3].request.delivery.after == [pending[2].id])
    #expect(
      pending[5].request.delivery.priority == 5 && pending[5].request.delivery.notBefore == clock.now + 30)
    #expect(pending[6].request.delivery.lane == "café/1" && pending[8].account == "ada")
    #expect(try store.failed().map(\.refusal?.statusCode) == [303, 400])
    #expect(try store.damaged().map(\.content) == [Data("junk".utf8)])

    clock.advance(by: 60)
    store.account = "ada"
    try store.retryAll()
    #expect(try await api.replay().value.remaining == 0)
    let sent = recorder.sent.value
    #expect(
      sent.map(\.name).sorted() == [
        "behind", "busy", "child", "enqueued", "events", "held", "later", "leased", "new", "private",
        "refused",
        "statement", "texts",
      ])
    let texts = ["events", "texts", "statement", "enqueued"].map { name in
      sent.first { $0.name == name }?.text
    }
    #expect(texts == [#"[{"n":1},{"n":2}]"#, "a file\n", #"{"n":3}"#, #"{"n":4}"#])
    #expect(sent.first { $0.name == "events" }?.key == "EF018EEE-880B-4B22-B06F-007C08E5BFCE")
    #expect(sent.first { $0.name == "enqueued" }?.key == "mine")
  }
}
