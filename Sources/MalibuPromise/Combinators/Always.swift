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

  /// Has `body` called on the thread that settles the promise, unless an earlier handler has to run first.
  ///
  /// It is for bookkeeping that must keep the order in which promises settle, and must not run user code.
  package func onSettle(_ body: @escaping @Sendable ((any Error)?) -> Void) {
    let handler = Handler(at: .anywhere) { outcome in
      if case .failure(let error) = outcome { body(error) } else { body(nil) }
    }
    core.add(handler, wantsOutcome: false)
  }
}
