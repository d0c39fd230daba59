import Dispatch

extension Promise {
  /// Calls `body` with the error, if there is one, and returns this same promise.
  ///
  /// - Parameters:
  ///   - queue: Where `body` runs; by default a background thread.
  ///   - policy: Whether `body` hears of cancellation; by default it does not.
  ///   - body: Reports the error. To replace it with a value, use `recover`.
  @discardableResult
  @_disfavoredOverload
  public func fail(
    on queue: DispatchQueue? = nil,
    policy: FailurePolicy = .notCancelled,
    _ body: @escaping @Sendable (any Error) -> Void
  ) -> Promise {
    let handler = Handler(at: Place(queue), for: .error(policy)) { outcome in
      if let error = outcome.error, policy.includes(error) { body(error) }
    }
    core.add(handler, wantsOutcome: false)
    return self
  }

  /// Calls `body` on the main actor with the error, if there is one, and returns this same promise.
  @discardableResult
  public func fail(
    on main: MainQueue,
    policy: FailurePolicy = .notCancelled,
    _ body: @escaping @MainActor (any Error) -> Void
  ) -> Promise {
    fail(on: main.queue, policy: policy) { error in MainActor.assumeIsolated { body(error) } }
  }
}
