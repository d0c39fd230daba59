/// Makes a promise for the values of `start` for all `inputs`, in their order, with at most `limit` pending.
///
/// It fails on the first error. No more work starts after that, and what has started carries on. Cancelling
/// the result cancels the work that no other branch wants. A limit below 1 counts as 1.
public func when<Input: Sendable, Value>(
  _ inputs: some Sequence<Input>, limit: Int, start: @escaping @Sendable (Input) throws -> Promise<Value>
) -> Promise<[Value]> {
  Batch(inputs: Array(inputs), start: start, part: { try $0.get() }).run(limit: limit)
}

/// Makes a promise for the outcomes of `start` for all `inputs`, in their order, with at most `limit` pending.
///
/// No error of theirs fails it. A limit below 1 counts as 1.
public func when<Input: Sendable, Value>(
  settled inputs: some Sequence<Input>, limit: Int,
  start: @escaping @Sendable (Input) throws -> Promise<Value>
) -> Promise<[Result<Value, any Error>]> {
  Batch(inputs: Array(inputs), start: start, part: { $0 }).run(limit: limit)
}

/// Works through inputs in lanes. Each lane is an ordinary chain, so cancellation needs no code here.
private final class Batch<Input: Sendable, Value: Sendable, Part: Sendable>: Sendable {
  private let start: @Sendable (Input) throws -> Promise<Value>
  private let part: @Sendable (Result<Value, any Error>) throws -> Part
  private let waiting: Locked<ArraySlice<Input>>
  private let parts: Locked<[Part?]>

  init(
    inputs: [Input], start: @escaping @Sendable (Input) throws -> Promise<Value>,
    part: @escaping @Sendable (Result<Value, any Error>) throws -> Part
  ) {
    self.start = start
    self.part = part
    waiting = Locked(inputs[...])
    parts = Locked(Array(repeating: nil, count: inputs.count))
  }

  func run(limit: Int) -> Promise<[Part]> {
    let width = min(max(limit, 1), waiting.value.count)
    let lanes = (0..<width).map { _ in lane() }
    return when(lanes).then { (_: [Void]) -> [Part] in self.parts.value.compactMap { $0 } }
  }

  private func lane() -> Promise<Void> {
    let claim = waiting.withLock { ($0.startIndex, $0.popFirst()) }
    guard case (let index, let input?) = claim else { return Promise(value: ()) }
    return when(settled: [attempt(input)]).then { (outcomes: [Result<Value, any Error>]) -> Promise<Void> in
      try self.keep(outcomes[0], at: index)
      return self.lane()
    }
  }

  private func attempt(_ input: Input) -> Promise<Value> {
    do {
      return try start(input)
    } catch {
      return Promise(error: error)
    }
  }

  private func keep(_ outcome: Result<Value, any Error>, at index: Int) throws {
    do {
      let kept = try part(outcome)
      parts.withLock { $0[index] = kept }
    } catch {
      // The inputs are returned so that they are released outside the lock.
      _ = waiting.withLock { inputs in
        defer { inputs = [] }
        return inputs
      }
      throw error
    }
  }
}
