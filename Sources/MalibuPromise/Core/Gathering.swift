/// Collects the outcomes of several promises into `Parts`, and makes a `Whole` of them when all are in.
final class Gathering<Parts: Sendable, Whole: Sendable>: Sendable {
  let promise = Promise<Whole>()

  private let state: Locked<(parts: Parts, missing: Int)>
  private let assemble: @Sendable (Parts) -> Whole?

  /// `assemble` is called once `count` parts have been stored, and gives `nil` only if one is absent.
  init(count: Int, into parts: Parts, assemble: @escaping @Sendable (Parts) -> Whole?) {
    self.state = Locked((parts, count))
    self.assemble = assemble
    if count == 0 { finish(parts) }
  }

  /// Waits for `input`. `store` runs under the lock; what it throws rejects the whole.
  func add<Input>(
    _ input: Promise<Input>,
    store: @escaping @Sendable (inout Parts, Result<Input, any Error>) throws -> Void
  ) {
    let handler = Handler { [self] outcome in
      do {
        let complete = try state.withLock { state in
          try store(&state.parts, outcome.result(of: Input.self))
          state.missing -= 1
          return state.missing == 0 ? state.parts : nil
        }
        if let complete { finish(complete) }
      } catch {
        promise.core.settle(.failure(error), abandoningSources: false)
      }
    }
    promise.core.depend(on: input.core, through: handler)
  }

  private func finish(_ parts: Parts) {
    if let whole = assemble(parts) { promise.resolve(whole) }
  }
}
