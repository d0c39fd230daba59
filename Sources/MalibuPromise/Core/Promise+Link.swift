extension Promise {
  /// Makes the next promise of a chain. An outcome that matches `trigger` goes to `advance`, which settles
  /// that promise unless it has been cancelled by then. Any other passes on as it is.
  ///
  /// A value can pass on only if `Next` is `Value`, so every other link needs a trigger that matches values.
  @inline(__always)  // Which makes one closure of `advance` and the handler.
  func link<Next>(
    at place: Place,
    for trigger: Trigger,
    advance: @escaping @Sendable (Outcome, Promise<Next>) throws -> Void
  ) -> Promise<Next> {
    let next = Promise<Next>(core: Core(source: core), attachment: attachment)
    let handler = Handler(at: place, for: trigger) { outcome in
      guard trigger.matches(outcome) else {
        next.core.settle(outcome)
        return
      }
      guard next.core.outcome == nil else { return }
      do {
        try advance(outcome, next)
      } catch {
        next.reject(error)
      }
    }
    core.add(handler, wantsOutcome: true)
    return next
  }

  /// Settles this promise as `source` does.
  func follow(_ source: Promise<Value>) {
    guard source !== self else { return reject(PromiseError.returnedItself) }
    core.adopt(source.core, through: Handler { self.core.settle($0) })
  }
}
