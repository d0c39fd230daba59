extension Promise {
  /// Makes the next promise of a chain. `advance` settles it, unless it has been cancelled by then.
  func link<Next>(
    at place: Place,
    for trigger: Trigger,
    advance: @escaping @Sendable (Result<Value, any Error>, Promise<Next>) throws -> Void
  ) -> Promise<Next> {
    let next: Promise<Next> = Promise<Next>(attachment: attachment)
    let handler: Handler<Value> = Handler(at: place, for: trigger) { result in
      guard next.result == nil else { return }
      do {
        try advance(result, next)
      } catch {
        next.reject(error)
      }
    }
    next.depend(on: self, through: handler)
    return next
  }
}
