import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

@testable import Webhooks

@Suite(.enabled(if: Postgres.isAvailable), .timeLimit(.minutes(3))) struct WebhooksTests {
  let folder: TemporaryFolder
  let database: SQLConnection
  let store: PostgresRequestStore

  init() async throws {
    let url = try await Postgres.shared().url
    folder = try TemporaryFolder()
    database = try SQLConnection(url)
    store = PostgresRequestStore(url: url, queue: UUID.random().uuidString)
  }

  private func sender(policy: AddressPolicy = AddressPolicy { !$0.isPublic }) -> WebhookSender {
    WebhookSender(store: store, addressPolicy: policy) {
      "whsec_" + Data("key of \($0)".utf8).base64EncodedString()
    }
  }

  private func send(_ number: Int, to id: String, at url: URL) throws {
    let subscriber = Subscriber(id: id, url: "\(url)/\(id)")
    try database.run(sender().statement(sending: Event(type: "counted", data: number), to: subscriber))
  }

  /// Checks the signature as a subscriber would, with OpenSSL's command.
  private func isSigned(_ request: LoopbackServer.Request, for id: String) async throws -> Bool {
    let fields = try ["webhook-id", "webhook-timestamp"].map { try #require(request.headers[$0]) }
    let message = try folder.write((fields + [request.text]).joined(separator: "."), to: "message")
    let output = try await ChildProcess.output(
      of: Executable.installed("openssl"), ["dgst", "-r", "-sha256", "-hmac", "key of \(id)", message.path])
    let header = try #require(request.headers["webhook-signature"]?.wholeMatch(of: /v1,(.+)/)?.1)
    let code = try #require(Data(base64Encoded: String(header)))
    return output.prefix(64) == code.map { String(format: "%02x", $0) }.joined()
  }

  @Test func eachSubscriberGetsSignedEventsInOrderWhileAnotherIsDown() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let down = try LoopbackServer.ReservedPort()
    let webhooks = sender()
    let events = webhooks.outbox.events
    webhooks.outbox.startAutomaticReplay()
    try send(0, to: "down", at: down.url)
    for number in 1...3 { for id in ["ada", "bob"] { try send(number, to: id, at: server.url) } }
    for await _ in events.filter({ $0.kind == .delivered }).prefix(6) {}

    for id in ["ada", "bob"] {
      let requests = server.requests.filter { $0.path.hasSuffix(id) }
      #expect(requests.map { $0.text.firstMatch(of: /"data":(\d)/)?.1 } == ["1", "2", "3"])
      for request in requests {
        #expect(try await isSigned(request, for: id))
        #expect(try await !isSigned(request, for: "down"))
      }
    }
    #expect(try webhooks.outbox.pending().map(\.request.delivery.lane) == ["down"])
    await webhooks.metrics.refresh()
    let text = webhooks.metrics.prometheusText()
    #expect(text.contains(/duration_seconds_count\{.*url_template="webhook".*"204"\} 6/))
    #expect(text.contains(/malibu_outbox_pending_requests\{client="webhooks"\} 1/))
  }

  @Test(arguments: [301, 303, 400, 401, 404, 503]) func aStatusIsRetriedUnderTheSameID(status: Int)
    async throws
  {
    let server = try LoopbackServer(replies: [.status(status), .status(204)])
    try send(1, to: "ada", at: server.url)
    let webhooks = sender()
    #expect(try await webhooks.outbox.drain(timeout: 120).delivered.count == 1)
    #expect(server.requests.count == 2 && Set(server.requests.map { $0.headers["webhook-id"] }).count == 1)
    for request in server.requests { #expect(try await isSigned(request, for: "ada")) }
  }

  @Test func aSubscriberWhoIsGoneIsNotAskedAgain() async throws {
    let server = try LoopbackServer { _ in .status(410) }
    try send(1, to: "ada", at: server.url)
    let webhooks = sender()
    #expect(try await webhooks.outbox.drain(timeout: 120).failed.map(\.statusCode) == [410])
    #expect(server.requests.count == 1)
  }

  @Test func aPrivateAddressIsRefusedForGood() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let webhooks = sender(policy: .publicOnly)
    try send(1, to: "eve", at: server.url)
    #expect(try await webhooks.outbox.drain(timeout: 120).remaining == 0)
    #expect(try webhooks.outbox.failed().map(\.lastFailure?.kind) == [.addressRefused])
    #expect(server.connectionCount == 0)
  }

  @Test func aServerThatKeepsFailingIsLeftAlone() async throws {
    let server = try LoopbackServer { _ in .status(500) }
    let webhooks = sender()
    try send(1, to: "ada", at: server.url)
    for _ in 0..<50 where try webhooks.outbox.pending().first?.lastFailure?.kind != .circuitOpen {
      _ = try await webhooks.outbox.drain(timeout: 0.3)
    }
    #expect(try webhooks.outbox.pending().map(\.lastFailure?.kind) == [.circuitOpen])
    #expect(server.requests.count == 5)
  }

  @Test func theDemonstrationSurvivesAKilledWorker() async throws {
    let output = try await ChildProcess.output(of: Executable.built("Webhooks"), timeLimit: 170)
    #expect(output.contains("128 orders were committed") && output.contains("Every event arrived"))
  }
}
