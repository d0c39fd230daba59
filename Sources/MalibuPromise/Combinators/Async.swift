extension Promise {
  /// Makes a promise for what `work` returns or throws. It starts at once, in a task of its own.
  ///
  /// Cancelling the promise cancels that task.
  public convenience init(_ work: @escaping @Sendable () async throws -> Value) {
    self.init()
    let task = Task {
      do {
        resolve(try await work())
      } catch {
        reject(error)
      }
    }
    onCancel { task.cancel() }
  }

  /// Makes a promise for what `work` returns or throws. It starts at once, in a task of its own.
  public convenience init(_ work: @escaping @Sendable () throws -> Value) {
    // Without this overload the compiler reads `Promise { 1 }` as `Promise(value:)` given a closure.
    self.init { () async throws -> Value in try work() }
  }

  /// The value, once the promise has settled and the handlers added so far have run.
  ///
  /// Cancelling the task that awaits it cancels the promise.
  public var value: Value {
    get async throws {
      if let outcome = core.state.withLock({ $0.turn == .free ? $0.outcome : nil }) {
        return try outcome.get(as: Value.self)
      }
      let outcome = await withTaskCancellationHandler {
        await withUnsafeContinuation { continuation in
          core.add(Handler(at: .anywhere) { continuation.resume(returning: $0) }, wantsOutcome: true)
        }
      } onCancel: {
        cancel()
      }
      return try outcome.get(as: Value.self)
    }
  }
}
