import Dispatch
import MalibuPromise

/// A request as a caller gave it to a client.
@usableFromInline
package struct Order: Sendable {
  @usableFromInline var box: Boxed<Request>
  /// What the mock provider's closure made of the endpoint.
  package var mock: (any Sendable)?
  package var progress: ProgressReporter?
  /// Whether the reply's body is read as it arrives.
  package var isStreamed: Bool
  /// Whether it is a stored request that is being delivered.
  package var isReplay: Bool = false
  /// Whether a token refresh made it, and so everything else may be waiting for it.
  package var isRefresh: Bool = false
  /// Hears a cached response that a fresh one is going to follow.
  package var onInterim: (@Sendable (Response) -> Void)?
  let made: DispatchTime = .now()

  package init(
    request: Request, mock: (any Sendable)? = nil, progress: ProgressReporter? = nil, isStreamed: Bool = false
  ) {
    box = Boxed(request)
    self.mock = mock
    self.progress = progress
    self.isStreamed = isStreamed
  }

  @inlinable
  package var request: Request {
    get { box.value }
    set { box.value = newValue }
  }

  /// Whether the caller's promise is the outbox's, rather than that of this one attempt.
  package var isInOutbox: Bool { request.storePolicy != .unspecified && !isStreamed }
}
