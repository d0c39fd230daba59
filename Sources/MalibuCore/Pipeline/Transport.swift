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

  /// Whether every connection that this transport makes is judged by `policy`. By default it is `false`, and a
  /// client that has an `addressPolicy` then refuses to send.
  ///
  /// A transport that wraps another gives that one's answer, and one that connects to nothing gives `true`.
  func enforces(_ policy: AddressPolicy) -> Bool
}

extension Transport {
  /// Gives `false`.
  public func enforces(_ policy: AddressPolicy) -> Bool { false }
}

/// A step in a client's pipeline. It may change the request or the reply, call `next` again, or answer itself.
public protocol Interceptor: Sendable {
  /// Handles `request`, usually by way of `next.send(_:)`.
  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply
}
