import Foundation

/// Runs the validators that are attached to a request, and repeats the request as its policy allows.
///
/// It is in the pipeline twice. A download is repeated from above its file, so that a body that is cut is
/// tried again from where it stopped; everything else is repeated from below the user's interceptors.
final class RetryStep: Step {
  /// The client's, for requests that have none.
  private let policy: RetryPolicy?
  private let servesDownloads: Bool

  init(policy: RetryPolicy?, servesDownloads: Bool) {
    self.policy = policy
    self.servesDownloads = servesDownloads
  }

  func handle(_ exchange: Exchange) -> Action {
    let call = exchange.call
    // A resumable upload does its own repeating, since it must ask for the offset first.
    guard call.isDownload == servesDownloads, call.request.resumableFile == nil else {
      return .proceed(exchange)
    }
    let policy = call.request.retryPolicy ?? policy
    guard policy != nil || !call.request.validators.isEmpty else { return .proceed(exchange) }
    let clock = call.client.clock
    let first = Attempts(policy: policy ?? RetryPolicy(count: 0), start: clock.now).send(exchange)
    return first.limited(to: policy?.deadline, in: call)
  }
}

/// The tries of one request.
private struct Attempts: Sendable {
  let policy: RetryPolicy
  let start: Date
  /// Whether an earlier try may have reached the server.
  var wasSent: Bool = false

  func send(_ exchange: Exchange) -> Action {
    .proceed(exchange) { result, sent in
      let call = sent.call
      // A download validates before it writes, and an interceptor's side request is not what validators are for.
      guard case .success(let reply) = result, !call.request.validators.isEmpty, !call.isDownload,
        sent.kind == .original
      else { return decide(after: result, of: sent) }
      return .wait { _ in decide(after: .success(reply.validated(for: sent)), of: sent) }
    }
  }

  private func decide(after result: Result<Reply, any Error>, of exchange: Exchange) -> Action {
    let clock = exchange.call.client.clock
    let reply = try? result.get()
    guard exchange.attempt <= policy.count, isWorthRepeating(exchange.request, after: result),
      let delay = delay(after: reply, attempt: exchange.attempt, now: clock.now),
      clock.now.timeIntervalSince(start) + delay < policy.deadline ?? .infinity
    else {
      let final = reply?.rejection.map { .failure($0) } ?? result
      return .finish(final.mapError { wasSent ? $0.asSent : $0 })
    }
    var (attempts, again) = (self, exchange)
    attempts.wasSent = wasSent || result.networkError?.wasSent != false
    again.attempt += 1
    reply?.body.close()
    exchange.noteRetry(after: result, delay: delay)
    return .wait { [attempts, again] _ in
      try await clock.sleep(for: delay)
      return attempts.send(again)
    }
  }

  private func isWorthRepeating(_ request: PreparedRequest, after result: Result<Reply, any Error>) -> Bool {
    let mayRepeat =
      request.method.isIdempotent || request.headers["Idempotency-Key"] != nil || policy.retriesNonIdempotent
    if case .success(let reply) = result {
      return mayRepeat && (reply.rejection != nil || policy.statusCodes.contains(reply.statusCode))
    }
    guard let error = result.networkError, error.isTransient, !error.isFromRefresh else { return false }
    return mayRepeat || !error.wasSent
  }

  private func delay(after reply: Reply?, attempt: Int, now: Date) -> TimeInterval? {
    let asked = reply?.headers.retryAfter(now: now) ?? 0
    guard asked == 0 || asked <= policy.maxRetryAfter else { return nil }
    return max(asked, policy.backoff.delay(after: attempt))
  }
}

extension Result<Reply, any Error> {
  fileprivate var networkError: NetworkError? {
    if case .failure(let error) = self { error.asNetworkError } else { nil }
  }
}
