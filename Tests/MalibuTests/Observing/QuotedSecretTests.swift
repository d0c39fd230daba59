import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct QuotedSecretTests {
  private static let requests: [Request] = [
    .post("a", parameters: ["IBAN": "DE02120300"]), .post("a", body: ["payee": ["iban": "DE02120300"]]),
    .get("a", query: ["iban": "DE02120300"]), .get("a", headers: ["Iban": "DE02120300"]),
    .upload(multipartParameters: ["iban": "DE02120300"], to: "a"),
    Request.post("a", body: ["iban": "DE02120300"]).compressed,
  ]

  @Test(arguments: requests.indices)
  func aLoggerDoesNotPrintAValueThatItHidesWhenTheServerQuotesIt(index: Int) async throws {
    let server = try LoopbackServer { _ in .json(#"{"message":"DE02120300 is closed"}"#, status: 422) }
    let api = client(for: server.url)
    let lines = Locked<[String]>([])
    api.logger = NetworkLogger(level: .error)
    api.logger.output = LogOutput(redaction: Redaction(alsoHiding: ["Iban"])) { line in
      lines.withLock { $0.append(line) }
    }
    _ = try await failure(of: api.request(Self.requests[index]).validate())
    let line = try #require(lines.value.first)
    #expect(line.hasSuffix("the status is 422: REDACTED is closed") && !line.contains("DE02"))
  }

  @Test(arguments: [Redaction.off, Redaction(showing: ["password"])])
  func aLoggerThatShowsMoreDoesNotPutSecretsInTheError(redaction: Redaction) async throws {
    let server = try LoopbackServer { _ in .text("hunter2 is wrong", status: 403) }
    let api = client(for: server.url)
    api.logger = NetworkLogger()
    api.logger.output.redaction = redaction
    let request = Request.post("a", body: ["password": "hunter2"]).compressed
    #expect(try await failure(of: api.request(request).validate()).reason.hasSuffix("REDACTED is wrong"))
  }

  @Test func aBodyThatCannotBeSearchedIsNeverQuoted() async throws {
    let server = try LoopbackServer { _ in .json(#"{"message":"hunter2 is too weak"}"#, status: 422) }
    let api = client(for: server.url) { $0.offline.store = MemoryRequestStore() }
    let fields = ["password": "hunter2", "text": String(repeating: "x", count: 70_000)]
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let file = try folder.write(#"{"password":"hunter2"}"#, to: "a.json")
    let json = ["Content-Type": "application/json"]
    let requests: [Request] = [
      .post("a", body: fields, storePolicy: .durable),
      .upload(data: try JSONCoder().encode(fields), to: "a", headers: json),
      .upload(file: file, to: "a", headers: json),
      .upload(
        data: Data("<password>hunter2</password>".utf8), to: "a", headers: ["Content-Type": "text/xml"]),
    ]
    for request in requests {
      #expect(try await failure(of: api.request(request).validate()).reason == "the status is 422")
    }
    let lines = Request.upload(
      data: Data("{}\n{\"password\":\"hunter2\"}\n".utf8), to: "a",
      headers: ["Content-Type": "application/x-ndjson"])
    #expect(try await failure(of: api.request(lines).validate()).reason.hasSuffix("REDACTED is too weak"))
  }
}
