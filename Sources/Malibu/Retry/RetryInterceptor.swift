import Foundation

/// Runs the validators that are attached to a request, and repeats the request as its policy allows.
struct RetryInterceptor: OccasionalInterceptor {
  /// The client's, for requests that have none.
  let policy: RetryPolicy?
  let clock: any TimeSource

  func isNeeded(for request: PreparedRequest) -> Bool {
    guard policy == nil, let call: Call = request.options.call else { return true }
    return call.request.retryPolicy != nil || !call.request.validators.isEmpty
  }

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    guard let policy: RetryPolicy = request.options.call?.request.retryPolicy ?? policy else {
      let reply: Reply = try await next.send(request)
      try validate(reply, to: request)
      return reply
    }
    let isIdempotent: Bool = request.method.isIdempotent || request.headers["Idempotency-Key"] != nil
    return try await Retrier(policy: policy, clock: clock, isIdempotent: isIdempotent).run { number in
      var numbered: PreparedRequest = request
      numbered.options.attempt = number
      do {
        let reply: Reply = try await next.send(numbered)
        let verdict: Result<Reply, any Error> = Result {
          try validate(reply, to: request)
          return reply
        }
        return Retrier.Attempt(
          result: verdict, answer: (reply.statusCode, reply.headers), isRefused: (try? verdict.get()) == nil,
          discard: reply.body.close)
      } catch {
        return Retrier.Attempt(result: .failure(error))
      }
    }
  }

  private func validate(_ reply: Reply, to request: PreparedRequest) throws {
    guard let call: Call = request.options.call, !call.request.validators.isEmpty else { return }
    try call.request.validate(
      Response(reply, request: request))
  }
}
