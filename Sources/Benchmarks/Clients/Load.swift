import Foundation

/// Keeps a fixed number of requests in flight, starting a new one as each finishes.
protocol Load {
  /// Returns how long each request took. Throws if any reply is wrong.
  func run(for seconds: TimeInterval) async throws -> [TimeInterval]
}

/// A load for a Swift client: `width` tasks, each making one request after another.
struct TaskLoad: Load {
  let width: Int
  let expectedBody: Data
  /// Makes one request, checks its status and returns its body.
  let fetch: @Sendable () async throws -> Data

  func run(for seconds: TimeInterval) async throws -> [TimeInterval] {
    let end: ContinuousClock.Instant = .now + .seconds(seconds)
    return try await withThrowingTaskGroup(of: [TimeInterval].self) { group in
      for _ in 0..<width {
        group.addTask { try await fetchRepeatedly(until: end) }
      }
      return try await group.reduce(into: []) { $0 += $1 }
    }
  }

  private func fetchRepeatedly(until end: ContinuousClock.Instant) async throws -> [TimeInterval] {
    var latencies: [TimeInterval] = []
    while true {
      let start: ContinuousClock.Instant = .now
      guard start < end else { return latencies }
      guard try await fetch() == expectedBody else { throw BenchmarkError("A reply had the wrong body.") }
      latencies.append(start.secondsAgo)
    }
  }
}
