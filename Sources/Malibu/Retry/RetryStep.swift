import Foundation

/// Runs the validators that are attached to a request, and repeats the request as its policy allows.
///
/// It is in the pipeline twice. A download is repeated from above its file, so that a body that is cut is
/// tried again from where it stopped; everything else is repeated from below the user's interceptors.
final class RetryStep: Step {
  typealias Decision = @Sendable (PreparedRequest, Result<Response, any Error>) -> Bool?

  /// The client's, for requests that have none.
  private let policy: RetryPolicy?
  fileprivate let shouldRetry: Decision?
  fileprivate let counter: RetryCounter?
  private let servesDownloads: Bool

  init(settings: SessionConfiguration, counter: RetryCounter?, servesDownloads: Bool) {
    policy = settings.retryPolicy
    shouldRetry = settings.shouldRetry
    self.counter = counter
    self.servesDownloads = servesDownloads
  }

  func isOn(for exchange: Exchange) -> Bool {
    let call = exchange.call
    guard call.isDownload == servesDownloads else { return false }
    let isWanted =
      policy != nil || shouldRetry != nil || counter != nil || call.request.retryPolicy != nil
      || !call.request.validators.isEmpty
    // A resumable upload does its own repeating, since it must ask for the offset first.
    return isWanted && call.request.resumableFile == nil
  }

  func runsUserCode(for call: Call) -> Bool { shouldRetry != nil || !call.request.validators.isEmpty }

  func handle(_ exchange: Exchange) throws -> Action {
    let call = exchange.call
    try counter?.noteCall(to: exchange.request.address.origin, at: call.client.clock.instant)
    let policy = call.request.retryPolicy ?? policy
    let attempts = Attempts(
      step: self, policy: policy ?? RetryPolicy(count: shouldRetry == nil ? 0 : 3), hasPolicy: policy != nil)
    return attempts.send(exchange)
  }
}

/// The tries of one request.
private struct Attempts: Sendable {
  let step: RetryStep
  let policy: RetryPolicy
  /// If not, ``policy`` only gives the count and the waits for the retries that `shouldRetry` asks for.
  let hasPolicy: Bool
  /// Whether an earlier try may have reached the server.
  var wasSent: Bool = false

  func send(_ exchange: Exchange) -> Action {
    .proceed(exchange) { result, sent in
      let call = sent.call
      // A download validates before it writes, and an interceptor's side request is not what validators are for.
      guard case .success(let reply) = result, !call.request.validators.isEmpty, !call.isDownload,
        sent.kind == .original
      else { return consult(after: result, of: sent) }
      return .wait { _ in consult(after: .success(reply.validated(for: sent)), of: sent) }
    }
  }

  /// Asks `shouldRetry`, if there is one and a try is left, and then decides.
  private func consult(after result: Result<Reply, any Error>, of exchange: Exchange) -> Action {
    guard let shouldRetry = step.shouldRetry, exchange.attempt <= policy.count else {
      return decide(after: result, of: exchange, choice: nil)
    }
    return .wait { _ in
      if case .failure(is CancellationError) = result { return .finish(result) }
      var result = result
      // The body of a stream that is going to be refused is read now, since it may say why.
      if case .success(let reply) = result, exchange.call.bufferLimit == nil, !exchange.call.isDownload,
        !exchange.call.expects(status: reply.statusCode)
      {
        result = .success(try await reply.withStartOfBody())
      }
      let response = result.map { Response($0, request: $0.request ?? exchange.request) }
      return decide(after: result, of: exchange, choice: shouldRetry(exchange.request, response))
    }
  }

  private func decide(after result: Result<Reply, any Error>, of exchange: Exchange, choice: Bool?) -> Action
  {
    let clock = exchange.call.client.clock
    let reply = try? result.get()
    let outcome = result.mapError(exchange.call.failure(behind:))
    guard exchange.attempt <= policy.count, choice ?? isWorthRepeating(exchange, after: outcome),
      let delay = exchange.call.delay(after: reply, failures: exchange.attempt, under: policy),
      step.counter?.takeRetry(to: exchange.request.address.origin, at: clock.instant) ?? true
    else {
      let final = reply?.rejection.map { .failure($0) } ?? result
      return .finish(final.mapError { wasSent ? $0.asSent : $0 })
    }
    var attempts = self
    var again = exchange
    attempts.wasSent = wasSent || outcome.mayHaveArrived
    if attempts.wasSent { exchange.call.options.receipt?.record { $0.wasRetriedAfterSend = true } }
    again.attempt += 1
    reply?.body.close()
    exchange.noteRetry(after: result, delay: delay)
    return .wait { [attempts, again] _ in
      try await clock.sleep(for: delay)
      return attempts.send(again)
    }
  }

  private func isWorthRepeating(_ exchange: Exchange, after result: Result<Reply, any Error>) -> Bool {
    guard hasPolicy else { return false }
    let request = exchange.request
    let mayRepeat =
      request.method.isIdempotent || request.headers["Idempotency-Key"] != nil || policy.retriesNonIdempotent
    if case .success(let reply) = result {
      if wasSent, reply.maySayKeyIsInUse(of: request) { return true }
      return mayRepeat && (reply.rejection != nil || policy.statusCodes.contains(reply.statusCode))
    }
    guard let error = result.networkError, error.isNetworkFailure, !exchange.call.lacksToken else {
      return false
    }
    return mayRepeat || !error.wasSent
  }
}

extension Result<Reply, any Error> {
  fileprivate var networkError: NetworkError? {
    if case .failure(let error) = self { error.asNetworkError } else { nil }
  }
}
