import Dispatch

// The forms without `on:` are separate because the others must be disfavoured for `on: .main` to work, and
// choosing among disfavoured overloads takes the compiler twice as long with each link of a chain.
extension Promise {
  /// Makes a promise for what `body` makes of the value, or throws. An error skips `body` and passes on.
  public func then<Next>(_ body: @escaping @Sendable (Value) throws -> Next) -> Promise<Next> {
    then(on: nil, body)
  }

  /// Makes a promise that settles as the one that `body` returns. An error skips `body` and passes on.
  public func then<Next>(_ body: @escaping @Sendable (Value) throws -> Promise<Next>) -> Promise<Next> {
    then(on: nil, body)
  }

  /// Makes a promise for what `body` makes of the value on `queue`, or with `nil` on a background thread.
  @_disfavoredOverload
  public func then<Next>(
    on queue: DispatchQueue?, _ body: @escaping @Sendable (Value) throws -> Next
  ) -> Promise<Next> {
    link(at: Place(queue), for: .value) { outcome, next in
      next.resolve(try body(outcome.get(as: Value.self)))
    }
  }

  /// Makes a promise that settles as the one that `body` returns on `queue`, or with `nil` on a background
  /// thread.
  @_disfavoredOverload
  public func then<Next>(
    on queue: DispatchQueue?, _ body: @escaping @Sendable (Value) throws -> Promise<Next>
  ) -> Promise<Next> {
    link(at: Place(queue), for: .value) { outcome, next in
      next.follow(try body(outcome.get(as: Value.self)))
    }
  }

  /// Like `then`, for quick library code.
  package func transform<Next>(_ body: @escaping @Sendable (Value) throws -> Next) -> Promise<Next> {
    then(on: nil, body)
  }

  /// Like `then`, for library code that may take a while.
  package func thenOnLibraryThread<Next>(_ body: @escaping @Sendable (Value) throws -> Next) -> Promise<Next>
  {
    then(on: nil, body)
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
