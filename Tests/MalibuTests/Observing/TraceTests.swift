import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct TraceTests {
  private static let ids = "0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331"
  private let trace = TraceContext(traceparent: "00-\(ids)-01", tracestate: "vendor=a, other=b")

  private func spans(seenBy server: LoopbackServer) -> [TraceContext] {
    server.requests.compactMap { request in
      #expect(request.headers.values(for: "traceparent").count == 1)
      return TraceContext(
        traceparent: request.headers["traceparent"], tracestate: request.headers["tracestate"])
    }
  }

  @Test(arguments: [
    "", "00", "ff-\(ids)-01", "00-\(ids)-01-more", "00-\(ids.uppercased())-01", "00-\(ids)-1", "00-\(ids)-+1",
    "00-\(ids)-01\r\nX: y", "01-\(ids)-01.more", "00-\(ids)-01, 00-\(ids)-01",
    "00-00000000000000000000000000000000-b7ad6b7169203331-01",
    "00-0af7651916cd43dd8448eb211c80319c-0000000000000000-01",
  ])
  func aMalformedHeaderIsNoTrace(header: String) { #expect(TraceContext(traceparent: header) == nil) }

  @Test func aLaterVersionIsReadAndWrittenAsThisOne() {
    let later = TraceContext(traceparent: " cc-\(Self.ids)-f9-what-comes\t", tracestate: "a=b\r\nX: y")
    #expect(later?.traceparent == "00-\(Self.ids)-01" && later?.tracestate == nil)
    let new = TraceContext(isSampled: false)
    #expect(TraceContext(traceparent: new.traceparent) == new && !new.isSampled)
  }

  @Test(arguments: CallKind.allCases) func everyKindOfCallCarriesTheTrace(kind: CallKind) async throws {
    let server = try LoopbackServer { CallKind.reply(to: $0) }
    let folder = try TemporaryFolder()
    let api = kind.client(for: server.url, in: folder)
    try await TraceContext.$current.withValue(trace) {
      try await kind.perform(.get("a"), on: api, in: folder)
    }
    #expect(spans(seenBy: server).map(\.traceID) == [trace?.traceID])
  }

  @Test func eachTryAndHopIsANewSpanThatSignersAndObserversSee() async throws {
    let other = try LoopbackServer { _ in .text("ok") }
    let server = try LoopbackServer(replies: [
      .status(503), .status(302, headers: ["Location": "\(other.url)"]),
    ])
    let log = EventLog()
    let signed = Locked<[String?]>([])
    let api = client(for: server.url) {
      $0.observers = [log]
      $0.retryPolicy = RetryPolicy(count: 1, backoff: Backoff(initial: 0, maximum: 0))
      $0.networkInterceptors = [
        Intercepting(editing: { request in signed.withLock { $0.append(request.headers["traceparent"]) } })
      ]
    }
    _ = try await TraceContext.$current.withValue(trace) { api.request(.get("a")) }.value
    let sent = spans(seenBy: server) + spans(seenBy: other)
    #expect(Set(sent.map(\.spanID) + [trace?.spanID]).count == 4 && signed.value == sent.map(\.traceparent))
    #expect(sent.allSatisfy { $0.traceID == trace?.traceID && $0.tracestate == "vendor=a, other=b" })
    let events = await log.calls()[0]
    let ends = events.filter { $0.kind == .attemptEnded }
    #expect(ends.map(\.trace) == sent && ends.allSatisfy { $0.parentSpanID == trace?.spanID })
    #expect(events.last?.trace == trace)
  }

  @Test func aValidHeaderOnTheRequestWinsAndWithoutATraceNoneIsSent() async throws {
    let server = try LoopbackServer { _ in .text("ok") }
    let api = client(for: server.url)
    let own = TraceContext()
    for header in [own.traceparent, "nonsense"] {
      _ = try await TraceContext.$current.withValue(trace) {
        api.request(.get("a", headers: ["TraceParent": header]))
      }.value
    }
    let sent = spans(seenBy: server)
    #expect(sent.first == own && sent.last?.traceID == trace?.traceID)
    _ = try await api.request(.get("a")).value
    #expect(server.requests.last?.headers["traceparent"] == nil)
  }

  @Test func aStoredRequestKeepsItsTraceForAnotherClientAndAReplacement() async throws {
    let server = try LoopbackServer { _ in .text("ok") }
    let folder = try TemporaryFolder()
    let first = CallKind.durable.client(for: server.url, in: folder)
    first.offlineStore.isPaused = true
    let entry = try await TraceContext.$current.withValue(trace) { try await first.enqueue(.post("a")) }
    try await first.enqueue(.post("untraced"))
    #expect(try first.offlineStore.replace(entry.id, with: .post("b")))
    let second = CallKind.durable.client(for: server.url, in: folder)
    _ = try await TraceContext.$current.withValue(TraceContext()) { second.replay() }.value
    let sent = server.requests.map { TraceContext($0.headers) }
    #expect(sent.map { $0?.traceID } == [trace?.traceID, nil] && sent[0]?.tracestate == trace?.tracestate)
  }
}
