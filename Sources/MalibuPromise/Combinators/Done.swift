import Dispatch

extension Promise {
  /// Calls `body` with the value, if there is one, and returns this same promise.
  ///
  /// The handler wants the value, so cancelling another branch no longer cancels this promise.
  ///
  /// - Parameters:
  ///   - queue: Where `body` runs; by default a background thread.
  ///   - body: Uses the value.
  @discardableResult
  @_disfavoredOverload
  public func done(on queue: DispatchQueue? = nil, _ body: @escaping @Sendable (Value) -> Void) -> Promise {
    let handler = Handler(at: Place(queue), for: .value) { outcome in
      if case .success = outcome { try? body(outcome.get(as: Value.self)) }
    }
    core.add(handler, wantsOutcome: true)
    return self
  }

  /// Calls `body` on the main actor with the value, if there is one, and returns this same promise.
  @discardableResult
  public func done(on main: MainQueue, _ body: @escaping @MainActor (Value) -> Void) -> Promise {
    done(on: main.queue) { value in MainActor.assumeIsolated { body(value) } }
  }
}
