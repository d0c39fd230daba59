import Foundation
import Malibu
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

  @Test func aNamedClientsFolderNeverMoves() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    var settings = SessionConfiguration.ephemeral
    (settings.directory, settings.name) = (folder.url, "account 7")
    let api = Networking<Request>(sessionConfiguration: settings, transport: Recorder())
    _ = try await api.request(.post("http://127.0.0.1/a", storePolicy: .durable)).value
    #expect(
      FileManager.default.fileExists(
        atPath: folder.file("account_7-2e2e3dc7cb614387/offline/requests.sqlite").path))
  }
}
