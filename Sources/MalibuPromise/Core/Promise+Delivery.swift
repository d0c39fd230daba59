import Foundation

extension Promise {
  /// Puts a handler in line. One that `wantsOutcome` keeps other branches from cancelling this promise.
  func add(_ handler: Handler<Value>, wantsOutcome: Bool) {
    if state.withLock({ $0.add(handler, wantsOutcome: wantsOutcome) }) {
      runHandlers(isOnWorker: false)
    }
  }

  /// Runs handlers in order until none is left or the turn passes to another thread. The caller holds it.
  func runHandlers(isOnWorker: Bool) {
    while true {
      switch state.withLock({ $0.nextStep(isOnWorker: isOnWorker) }) {
      case .stop:
        return
      case .moveToWorker:
        return runHandlersOnWorker()
      case .run(let handler, let result):
        handler.body(result)
      case .send(let handler, let result, let queue, let mainWaiter):
        queue.async {
          self.state.withLock { $0.turn = .running(on: pthread_self()) }
          handler.body(result)
          self.runHandlers(isOnWorker: false)
        }
        mainWaiter?.signal()
        return
      }
    }
  }

  func runHandlersOnWorker() {
    Workers.run { self.runHandlers(isOnWorker: true) }
  }
}
