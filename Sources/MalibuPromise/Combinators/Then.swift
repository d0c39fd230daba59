import Dispatch

extension Promise {
  /// Makes a promise for what `body` makes of the value. An error skips `body` and passes on.
  ///
  /// - Parameters:
  ///   - queue: Where `body` runs; by default a background thread.
  ///   - body: Gives the new value, or throws to reject the new promise.
  @_disfavoredOverload
  public func then<Next>(
    on queue: DispatchQueue? = nil, _ body: @escaping @Sendable (Value) throws -> Next
  ) -> Promise<Next> {
    link(at: Place(queue), for: .value) { result, next in next.resolve(try body(result.get())) }
  }

  /// Makes a promise that settles as the one that `body` returns. An error skips `body` and passes on.
  ///
  /// - Parameters:
  ///   - queue: Where `body` runs; by default a background thread.
  ///   - body: Starts the next piece of work, or throws to reject the new promise.
  @_disfavoredOverload
  public func then<Next>(
    on queue: DispatchQueue? = nil, _ body: @escaping @Sendable (Value) throws -> Promise<Next>
  ) -> Promise<Next> {
    link(at: Place(queue), for: .value) { result, next in next.follow(try body(result.get())) }
  }

  /// Makes a promise for what `body` makes of the value on the main actor.
  public func then<Next>(
    on main: MainQueue, _ body: @escaping @MainActor (Value) throws -> Next
  ) -> Promise<Next> {
    then(on: main.queue) { value -> Next in try MainActor.assumeIsolated { try body(value) } }
  }

  /// Makes a promise that settles as the one that `body` returns on the main actor.
  public func then<Next>(
    on main: MainQueue, _ body: @escaping @MainActor (Value) throws -> Promise<Next>
  ) -> Promise<Next> {
    then(on: main.queue) { value -> Promise<Next> in try MainActor.assumeIsolated { try body(value) } }
  }
}
