import Foundation

extension Promise {
  /// Blocks until the promise has settled and the handlers added so far have run, then gives its value.
  ///
  /// It does not wait for handlers that it would itself hold up: on the main thread, the first of this
  /// promise's `on: .main` handlers and those after it; inside one of its handlers, that one and the rest.
  @available(*, noasync, message: "Await 'value' instead.")
  public func wait() throws -> Value {
    let isOnMain = MainQueue.isCurrent
    let wake = DispatchSemaphore(value: 0)
    let mustBlock = core.state.withLock { state in
      if state.turn == .running(on: pthread_self()) { return false }
      guard isOnMain else { return true }
      state.mainWaiter = wake
      return state.turn != .waitingForMain
    }
    if mustBlock {
      core.add(Handler(at: .anywhere) { _ in wake.signal() }, wantsOutcome: true)
      wake.wait()
    }
    guard let outcome = core.outcome else {
      preconditionFailure("Only a settled promise runs handlers or wakes a waiter.")
    }
    return try outcome.get(as: Value.self)
  }
}
