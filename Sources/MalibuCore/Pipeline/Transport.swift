/// Takes a request to a server, or to whatever stands in for one.
///
/// One transport can wrap another:
///
///     struct Tracing: Transport {
///       let wrapped: any Transport
///       func send(_ request: PreparedRequest) async throws -> Reply {
///         var traced = request
///         traced.headers["X-Trace"] = "1"
///         return try await wrapped.send(traced)
///       }
///     }
public protocol Transport: Sendable {
  /// Sends `request` once, and returns the reply whatever its status, with its body decompressed.
  ///
  /// Throw a ``NetworkError`` whose `wasSent` says whether the server may have received the request, and
  /// stop with `CancellationError` when the task is cancelled.
  func send(_ request: PreparedRequest) async throws -> Reply
}

/// A step in a client's pipeline. It may change the request or the reply, call `next` again, or answer itself.
public protocol Interceptor: Sendable {
  /// Handles `request`, usually by way of `next.send(_:)`.
  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply
}

/// A built-in step that most requests have no use for. Passing it by saves them its `await`.
package protocol OccasionalInterceptor: Interceptor {
  func isNeeded(for request: PreparedRequest) -> Bool
}

extension Transport {
  /// This transport behind `interceptors`, of which the first sees each request first.
  package func behind(_ interceptors: [any Interceptor]) -> any Transport {
    interceptors.reversed().reduce(self) { Intercepted(interceptor: $1, next: $0) }
  }
}

private final class Intercepted: Transport {
  private let interceptor: any Interceptor
  private let occasional: (any OccasionalInterceptor)?
  private let next: any Transport
  private let nextStep: Intercepted?

  init(interceptor: any Interceptor, next: any Transport) {
    self.interceptor = interceptor
    self.next = next
    occasional = interceptor as? any OccasionalInterceptor
    nextStep = next as? Intercepted
  }

  func send(_ request: PreparedRequest) async throws -> Reply {
    let step = firstStep(for: request)
    return try await step.interceptor.intercept(request, next: step.next)
  }

  private func firstStep(for request: PreparedRequest) -> Intercepted {
    occasional?.isNeeded(for: request) == false ? nextStep?.firstStep(for: request) ?? self : self
  }
}
