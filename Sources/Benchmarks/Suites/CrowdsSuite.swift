import Foundation
import Malibu
import TestSupport

/// Thousands of requests at a time: submitted, cancelled, or left open.
struct CrowdsSuite: Suite {
  enum Work: Codable {
    case submit(count: Int)
    case cancel(count: Int)
    case getBeside(idleStreams: Int)
  }

  struct Trial: Codable {
    let work: Work
    let server: URL
  }

  /// A rate limit holds requests for `/held` without an answer. `/idle` starts its body, and then waits for that.
  private static let site: String = """
    location = /held { limit_req zone=held burst=1000000; }
    location = /idle { ssi on; ssi_types *; postpone_output 0; return 200 '.<!--# include virtual="/held" -->'; }
    location = /status { stub_status; }
    """

  let name: String = "crowds"

  func run() async throws -> [Comparison] {
    let nginx = try await Nginx(
      server: Self.site, http: "limit_req_zone $server_port zone=held:1m rate=1r/m;")
    // The limit lets the first request through.
    _ = try await Networking.benchmarked(at: nginx.url, connections: 1) { $0.cache = nil }.request(
      .get("held")
    ).value
    let works: [(String, [(String, Work)])] = [
      ("Submitted at once", [("10,000", .submit(count: 10_000)), ("100,000", .submit(count: 100_000))]),
      ("1,000 requests", [("completed", .submit(count: 1000)), ("cancelled", .cancel(count: 1000))]),
      (
        "GET, 64 in flight",
        [("alone", .getBeside(idleStreams: 0)), ("beside 2,000 idle streams", .getBeside(idleStreams: 2000))]
      ),
    ]
    var comparisons: [Comparison] = []
    for (title, rows) in works {
      comparisons.append(try await compare(title, rows.map { ($0, Trial(work: $1, server: nginx.url)) }))
    }
    try await nginx.stop()
    return comparisons
  }

  func perform(_ trial: Trial) async throws -> Figures {
    switch trial.work {
    case .submit(let count): try await submit(count, to: trial.server)
    case .cancel(let count): try await cancel(count, at: trial.server)
    case .getBeside(let count): try await get(beside: count, at: trial.server)
    }
  }

  /// The client is suspended until the last is in, so that the memory is that of all of them waiting.
  private func submit(_ count: Int, to server: URL) async throws -> Figures {
    let api: Networking<Request> = .benchmarked(at: server, connections: 64)
    let reply = Data(Nginx.smallJson.utf8)
    _ = try await api.smallGets(width: 64).run(for: 0.1)
    let before = Figures.memory("VmRSS")
    var grown: Double = 0
    var figures = try await Figures {
      api.suspend()
      let latencies = (0..<count).map { _ in
        let start: ContinuousClock.Instant = .now
        return api.request(.get("1k.json")).validate().then { (response: Response) -> TimeInterval in
          guard response.data == reply else { throw BenchmarkError("A reply had the wrong body.") }
          return start.secondsAgo
        }
      }
      grown = Figures.memory("VmRSS") - before
      api.resume()
      return try await when(latencies).value
    }
    // With fewer, the allocator's spare room hides what they take.
    if count >= 10_000 { figures.memoryEach = grown / Double(count) }
    return figures
  }

  private func cancel(_ count: Int, at server: URL) async throws -> Figures {
    let api: Networking<Request> = .benchmarked(at: server, connections: count + 1)
    let held = (0..<count).map { _ in api.request(.get("held")) }
    try await waitUntil(api, holds: count)
    return try await Figures {
      let start: ContinuousClock.Instant = .now
      api.cancelAllRequests()
      for result in try await when(settled: held).value {
        guard case .failure(is CancellationError) = result else {
          throw BenchmarkError("One was not cancelled.")
        }
      }
      // Promises settle before their sockets are closed, and this request has to wait for that.
      _ = try await api.request(.get("1k.json")).validate().value
      return Array(repeating: start.secondsAgo, count: count)
    }
  }

  private func get(beside count: Int, at server: URL) async throws -> Figures {
    let api: Networking<Request> = .benchmarked(at: server, connections: count + 64)
    var streams: [ByteStream] = []
    for _ in 0..<count { streams.append(try await api.stream(.get("idle")).body) }
    let figures = try await api.smallGets(width: 64).measure()
    try await waitUntil(api, holds: count)
    withExtendedLifetime(streams) {}
    return figures
  }

  /// nginx counts a request that it has read, and not yet answered in full, as "Writing".
  private func waitUntil(_ api: Networking<Request>, holds count: Int) async throws {
    for _ in 0..<1000 {
      let words = try await api.request(.get("status")).toString().value.split(separator: " ")
      if words.drop(while: { $0 != "Writing:" }).dropFirst().first == "\(count + 1)" { return }
      try await Task.sleep(for: .milliseconds(20))
    }
    throw BenchmarkError("nginx is not holding \(count) requests.")
  }
}
