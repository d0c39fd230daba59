import Dispatch

extension Promise {
  /// Calls `body` with the outcome, cancellation included, and returns this same promise.
  ///
  /// - Parameters:
  ///   - queue: Where `body` runs; by default a background thread.
  ///   - body: Cleans up. It does not keep the work going once every branch has been cancelled.
  @discardableResult
  @_disfavoredOverload
  public func always(
    on queue: DispatchQueue? = nil, _ body: @escaping @Sendable (Result<Value, any Error>) -> Void
  ) -> Promise {
    core.add(Handler(at: Place(queue)) { body($0.result(of: Value.self)) }, wantsOutcome: false)
    return self
  }

  /// Calls `body` on the main actor with the outcome, cancellation included, and returns this same promise.
  @discardableResult
  public func always(
    on main: MainQueue, _ body: @escaping @MainActor (Result<Value, any Error>) -> Void
  ) -> Promise {
    always(on: main.queue) { result in MainActor.assumeIsolated { body(result) } }
  }
}
