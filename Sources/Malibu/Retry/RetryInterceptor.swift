import Foundation

/// Runs the validators that are attached to a request, and repeats the request as its policy allows.
struct RetryInterceptor: OccasionalInterceptor {
  /// The client's, for requests that have none.
  let policy: RetryPolicy?
  let clock: any TimeSource

  func isNeeded(for request: PreparedRequest) -> Bool {
    guard policy == nil, let call = request.options.call else { return true }
    return call.request.retryPolicy != nil || !call.request.validators.isEmpty
  }

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    guard let policy = request.options.call?.request.retryPolicy ?? policy else {
      let reply = try await next.send(request)
      try validate(reply, to: request)
      return reply
    }
    let isIdempotent = request.method.isIdempotent || request.headers["Idempotency-Key"] != nil
    return try await Retrier(policy: policy, clock: clock, isIdempotent: isIdempotent).run { number in
      var numbered = request
      numbered.options.attempt = number
      do {
        let reply = try await next.send(numbered)
        let verdict = Result {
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
    guard let call = request.options.call, !call.request.validators.isEmpty else { return }
    try call.request.validate(
      Response(reply, request: request))
  }
}
