import Foundation

/// Runs the attempts that a ``RetryPolicy`` allows, and the waits between them.
struct Retrier: Sendable {
  /// How one attempt ended.
  struct Attempt<Value: Sendable>: Sendable {
    let result: Result<Value, any Error>
    /// The status and headers, if the server answered.
    var answer: (statusCode: Int, headers: Headers)?
    /// Whether one of the request's validators refused the answer.
    var isRefused: Bool = false
    /// Frees an answer that is not going to be used.
    var discard: @Sendable () -> Void = {}
  }

  let policy: RetryPolicy
  let clock: any TimeSource
  /// Whether sending the request twice does no more than sending it once.
  let isIdempotent: Bool

  /// Calls `attempt` with 1, 2 and so on.
  func run<Value>(_ attempt: @escaping @Sendable (Int) async -> Attempt<Value>) async throws -> Value {
    guard let deadline = policy.deadline else { return try await repeating(attempt) }
    return try await withThrowingTaskGroup(of: Value.self) { group in
      defer { group.cancelAll() }
      let late = NetworkError(kind: .timedOut, reason: "the deadline of \(deadline) seconds passed")
      group.addTask { try await repeating(attempt) }
      group.addTask {
        try await clock.sleep(for: deadline)
        throw late
      }
      guard let value = try await group.next() else { throw late }
      return value
    }
  }

  private func repeating<Value>(_ attempt: (Int) async -> Attempt<Value>) async throws -> Value {
    let start = clock.now
    var wasSent = false
    var number = 1
    while true {
      let outcome = await attempt(number)
      guard number <= policy.count, isWorthRepeating(outcome),
        let delay = delay(after: outcome, number),
        clock.now.timeIntervalSince(start) + delay < policy.deadline ?? .infinity
      else { return try outcome.result.mapError { wasSent ? $0.asSent : $0 }.get() }
      wasSent = wasSent || outcome.failure?.wasSent != false
      outcome.discard()
      try await clock.sleep(for: delay)
      number += 1
    }
  }

  private func isWorthRepeating<Value>(_ attempt: Attempt<Value>) -> Bool {
    let mayRepeat = isIdempotent || policy.retriesNonIdempotent
    if let status = attempt.answer?.statusCode {
      return mayRepeat && (attempt.isRefused || policy.statusCodes.contains(status))
    }
    guard let error = attempt.failure, error.isTransportFailure, !error.isFromRefresh else {
      return false
    }
    return mayRepeat || !error.wasSent
  }

  private func delay<Value>(after attempt: Attempt<Value>, _ number: Int) -> TimeInterval? {
    let asked = attempt.answer?.headers.retryAfter(now: clock.now) ?? 0
    guard asked == 0 || asked <= policy.maxRetryAfter else { return nil }
    return max(asked, policy.backoff.delay(after: number))
  }
}

extension Retrier.Attempt {
  fileprivate var failure: NetworkError? {
    if case .failure(let error) = result { error.asNetworkError } else { nil }
  }
}
