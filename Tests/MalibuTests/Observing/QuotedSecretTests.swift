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
}
