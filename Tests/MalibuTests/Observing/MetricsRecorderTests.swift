import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct MetricsRecorderTests {
  private let metrics = MetricsRecorder()

  /// The sum of the samples of `name` whose labels contain `part`.
  private func sum(_ name: String, _ part: String = "{", in recorder: MetricsRecorder? = nil) -> Double {
    (recorder ?? metrics).prometheusText().split(separator: "\n")
      .filter { $0.hasPrefix(name + "{") && $0.contains(part) }
      .compactMap { $0.split(separator: " ").last.flatMap { Double($0) } }.reduce(0, +)
  }

  @Test func anUnknownMethodIsCountedAsOther() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let metrics = MetricsRecorder()
    let api = client(for: server.url) { $0.observers = [metrics] }
    for name in ["BREW", "get", "PATCH"] {
      _ = try await api.request(Request(method: .init(rawValue: name), resource: "a")).value
    }
    let methods = metrics.prometheusText().components(separatedBy: "http_request_method=\"").dropFirst()
    #expect(Set(methods.map { $0.prefix { $0 != "\"" } }) == ["_OTHER", "PATCH"])
    server.stop()
  }

  @Test func attemptsAndCallsAreCountedByOutcome() async throws {
    let server = try LoopbackServer(replies: [.close, .status(503), .text("ok")])
    let api = client(for: server.url) {
      $0.observers = [metrics]
      $0.retryPolicy = RetryPolicy(count: 2, backoff: Backoff(initial: 0, maximum: 0))
    }
    var request = Request.get("books/7", parameters: ["secret": "x"])
    request.label = "books/{id}"
    _ = try await api.request(request).value
    let route =
      #"http_request_method="GET",url_scheme="http",server_address="127.0.0.1","#
      + #"server_port="\#(server.port)",url_template="books/{id}""#
    for outcome in [
      #"error_type="connectionLost""#, #"http_response_status_code="503",error_type="503""#,
      #"http_response_status_code="200""#,
    ] {
      #expect(sum("http_client_request_duration_seconds_count", "{\(route),\(outcome)}") == 1)
    }
    #expect(sum("http_client_request_duration_seconds_bucket", "+Inf") == 3)
    #expect(sum("malibu_call_duration_seconds_count") == 1 && sum("malibu_retries_total") == 2)
    #expect(!metrics.prometheusText().contains("books/7"))
  }

  @Test func gaugesRiseAndReturnToZero() async throws {
    let server = try LoopbackServer { _ in .stall }
    let api = client(for: server.url, mode: .limited(2)) { $0.observers = [metrics] }
    let calls = (0..<5).map { _ in api.request(.get("a")) }
    try await server.waitForRequests(2)
    #expect(sum("http_client_active_requests") == 2 && sum("malibu_waiting_calls") == 3)
    api.cancelAllRequests()
    for call in calls { _ = try? await call.value }
    #expect(sum("http_client_active_requests") == 0 && sum("malibu_waiting_calls") == 0)
    #expect(sum("malibu_call_duration_seconds_count", "cancelled") == 5)
  }

  @Test func theOutboxHasADepthAndAnAge() async throws {
    let server = try LoopbackServer { _ in .text("ok") }
    let folder = try TemporaryFolder()
    let clock = ManualClock()
    let api = CallKind.durable.client(for: server.url, in: folder) {
      $0.observers = [metrics]
      $0.clock = clock
    }
    api.offlineStore.isPaused = true
    for _ in 0..<3 {
      try await api.enqueue(.post("a"))
      clock.advance(by: 10)
    }
    #expect(sum("malibu_outbox_pending_requests", #"{client="kinds"}"#) == 3)
    #expect(
      abs(sum("malibu_outbox_oldest_age_seconds") - 30) < 0.01 && sum("malibu_stored_requests_total") == 3)
    api.offlineStore.isPaused = false
    _ = try await api.replay().value
    #expect(sum("malibu_outbox_pending_requests") == 0 && sum("malibu_outbox_oldest_age_seconds") == 0)
  }

  @Test func seriesAreCappedAndNoCallIsLost() async throws {
    let server = try LoopbackServer { .status(200 + (Int($0.path.dropFirst()) ?? 0) % 3) }
    let small = MetricsRecorder(maxSeries: 10)
    let api = client(for: server.url) { $0.observers = [small] }
    for number in 0..<120 {
      var request = Request.get("\(number)")
      request.label = "route \(number / 3)"
      _ = try await api.request(request).value
    }
    let name = "malibu_call_duration_seconds_count"
    #expect(small.prometheusText().split(separator: "\n").count { $0.hasPrefix(name) } == 11)
    #expect(sum(name, in: small) == 120 && sum(name, "otel_metric_overflow", in: small) == 110)
    #expect(sum("http_client_active_requests", in: small) == 0 && sum("malibu_waiting_calls", in: small) == 0)
  }

  @Test(.enabled(if: Executable.isAvailable("promtool")))
  func promtoolAcceptsTheTextWhateverALabelHolds() async throws {
    let server = try LoopbackServer { _ in .text("ok") }
    let folder = try TemporaryFolder()
    let labels = [
      "", "a\"b", "back\\", "\"\u{301}", "line\nbreak", "\r\n", "\0", "} 1\n# TYPE x", "é", "e\u{301}",
      "\u{FFFD}",
      String(repeating: "🙂", count: 5000),
    ]
    var clients: [Networking<Request>] = []
    for label in labels {
      let api = CallKind.request.client(for: server.url, in: folder) {
        $0.observers = [metrics]
        $0.name = label
      }
      for resource in ["a", "http://not valid"] {
        var request = Request(method: .init(rawValue: resource == "a" ? "GET" : label), resource: resource)
        request.label = label
        _ = try? await api.request(request).value
      }
      clients.append(api)
    }
    let script = ["-c", #""$0" check metrics <"$1""#, try Executable.installed("promtool").path]
    for (text, isValid) in [(metrics.prometheusText(), true), ("a{b=\"\n", false)] {
      let page = try folder.write(text, to: "page")
      let outcome = try await ChildProcess.run(Executable.installed("sh"), script + [page.path])
      #expect((outcome.status == 0) == isValid, "\(outcome.errors)")
    }
    withExtendedLifetime(clients) {}
    #expect(sum("malibu_call_duration_seconds_count") == Double(2 * labels.count))
  }
}
