import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@testable import Webhooks

@Suite(.timeLimit(.minutes(3))) struct WebhooksTests {
  let folder: TemporaryFolder

  init() throws { folder = try TemporaryFolder() }

  private func sender(policy: AddressPolicy = AddressPolicy { !$0.isPublic }) -> WebhookSender {
    WebhookSender(directory: folder.url, addressPolicy: policy) { Data("key of \($0)".utf8) }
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
    let (down, webhooks) = (try LoopbackServer.ReservedPort(), sender())
    let events = webhooks.outbox.events
    try await webhooks.send(["n": 0], to: Subscriber(id: "down", url: down.url.absoluteString))
    for number in 1...3 {
      for id in ["ada", "bob"] {
        try await webhooks.send(["n": number], to: Subscriber(id: id, url: "\(server.url)/\(id)"))
      }
    }
    for await _ in events.filter({ $0.kind == .delivered }).prefix(6) {}

    for id in ["ada", "bob"] {
      let requests = server.requests.filter { $0.path.hasSuffix(id) }
      #expect(requests.map(\.text) == (1...3).map { #"{"n":\#($0)}"# })
      for request in requests {
        #expect(try await isSigned(request, for: id))
        #expect(try await !isSigned(request, for: "down"))
      }
    }
    #expect(try webhooks.outbox.pending().map(\.request.delivery.lane) == ["down"])
    let text = webhooks.metrics.prometheusText()
    #expect(text.contains(/duration_seconds_count\{.*url_template="webhook".*"204"\} 6/))
    #expect(text.contains(/malibu_outbox_pending_requests\{client="webhooks"\} 1/))
  }

  @Test func theNextRunSignsWhatAnEarlierOneLeft() async throws {
    let server = try LoopbackServer(replies: [.status(503), .status(204)])
    let earlier = sender()
    earlier.outbox.isPaused = true
    earlier.outbox.stopAutomaticReplay()
    try await earlier.send(["n": 1], to: Subscriber(id: "ada", url: server.url.absoluteString))

    let next = sender()
    #expect(try await next.outbox.drain(timeout: 120).remaining == 0)
    #expect(server.requests.count == 2 && Set(server.requests.map { $0.headers["webhook-id"] }).count == 1)
    for request in server.requests { #expect(try await isSigned(request, for: "ada")) }
    #expect(next.metrics.prometheusText().contains(#"url_template="webhook""#))
  }

  @Test func aPrivateAddressIsRefusedForGood() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let webhooks = sender(policy: .publicOnly)
    try await webhooks.send(["n": 1], to: Subscriber(id: "eve", url: server.url.absoluteString))
    #expect(try await webhooks.outbox.drain(timeout: 120).remaining == 0)
    #expect(try webhooks.outbox.failed().map(\.lastFailure?.kind) == [.addressRefused])
    #expect(server.connectionCount == 0)
  }

  @Test func aServerThatKeepsFailingIsLeftAlone() async throws {
    let server = try LoopbackServer { _ in .status(500) }
    let webhooks = sender()
    webhooks.outbox.stopAutomaticReplay()
    try await webhooks.send(["n": 1], to: Subscriber(id: "ada", url: server.url.absoluteString))
    for _ in 0..<50 where try webhooks.outbox.pending().first?.lastFailure?.kind != .circuitOpen {
      _ = try await webhooks.outbox.drain(timeout: 0.1)
    }
    #expect(try webhooks.outbox.pending().map(\.lastFailure?.kind) == [.circuitOpen])
    #expect(server.requests.count == 5)
  }
}
