import Dispatch

// A closure that only throws fits both forms. The ones that return a promise are generic, which ranks them
// lower, so that such a call is not ambiguous.
extension Promise {
  /// Makes a promise that replaces an error with a value. A value or a cancellation skips `body`.
  ///
  /// - Parameters:
  ///   - queue: Where `body` runs; by default a background thread.
  ///   - body: Gives the value to carry on with, or throws to reject the new promise.
  @_disfavoredOverload
  public func recover(
    on queue: DispatchQueue? = nil, _ body: @escaping @Sendable (any Error) throws -> Value
  ) -> Promise<Value> {
    recovering(on: queue) { error, next in next.resolve(try body(error)) }
  }

  /// Makes a promise that replaces an error with other work. A value or a cancellation skips `body`.
  ///
  /// - Parameters:
  ///   - queue: Where `body` runs; by default a background thread.
  ///   - body: Starts the other work, or throws to reject the new promise.
  @_disfavoredOverload
  public func recover<Next: Promise<Value>>(
    on queue: DispatchQueue? = nil, _ body: @escaping @Sendable (any Error) throws -> Next
  ) -> Promise<Value> {
    recovering(on: queue) { error, next in next.follow(try body(error)) }
  }

  /// Makes a promise that replaces an error with the value that `body` gives on the main actor.
  public func recover(
    on main: MainQueue, _ body: @escaping @MainActor (any Error) throws -> Value
  ) -> Promise<Value> {
    recovering(on: main.queue) { error, next in
      next.resolve(try MainActor.assumeIsolated { try body(error) })
    }
  }

  /// Makes a promise that replaces an error with the work that `body` starts on the main actor.
  public func recover<Next: Promise<Value>>(
    on main: MainQueue, _ body: @escaping @MainActor (any Error) throws -> Next
  ) -> Promise<Value> {
    recovering(on: main.queue) { error, next in
      next.follow(try MainActor.assumeIsolated { try body(error) })
    }
  }

  private func recovering(
    on queue: DispatchQueue?, _ advance: @escaping @Sendable (any Error, Promise<Value>) throws -> Void
  ) -> Promise<Value> {
    link(at: Place(queue), for: .error(.notCancelled)) { outcome, next in
      if let error = outcome.error { try advance(error, next) }
    }
  }
}
