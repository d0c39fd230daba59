import Foundation

/// The workings of a promise, which do not depend on the type of its value. Copies share their state.
struct Core: Sendable {
  let state: Locked<CoreState>

  init(outcome: Outcome?) {
    state = Locked(CoreState(outcome: outcome))
  }

  /// A pending link. The caller gives `source` the handler that wants its outcome.
  init(source: Core) {
    var first = CoreState(outcome: nil)
    first.ties.sources.append(source)
    state = Locked(first)
  }

  var outcome: Outcome? {
    state.withLock { $0.outcome }
  }

  /// Records the first outcome, and tells whether this was it. A cancellation travels upstream.
  @discardableResult
  func settle(_ outcome: Outcome) -> Bool {
    settle(outcome, abandoningSources: outcome.isCancellation)
  }

  /// Records the first outcome. With `abandoningSources`, those that nobody else wants are cancelled.
  @discardableResult
  func settle(_ outcome: Outcome, abandoningSources: Bool) -> Bool {
    var ties = Ties()
    guard state.withLock({ $0.settle(outcome, handingOver: &ties) }) else { return false }
    let isCancelled = outcome.isCancellation
    if isCancelled { ties.stopWork() }
    if abandoningSources { ties.abandonSources() } else { ties.leaveSources() }
    // A task's cancellation handler holds that task's lock, under which resuming another can deadlock.
    if isCancelled { runHandlersOnWorker() } else { runHandlers(isOnWorker: false) }
    return true
  }

  /// Puts a handler in line. One that `wantsOutcome` keeps other branches from cancelling this promise.
  func add(_ handler: Handler, wantsOutcome: Bool) {
    if state.withLock({ $0.add(handler, wantsOutcome: wantsOutcome) }) {
      runHandlers(isOnWorker: false)
    }
  }

  /// Frees the handlers of a promise that can no longer settle. They own the links downstream, so left to
  /// themselves they would recurse once for each link.
  func discardHandlersIfPending() {
    guard state.withLock({ $0.outcome == nil }) else { return }
    Teardown.release {
      state.withLock { state in
        defer { state.ties = Ties() }
        return (state.handlers.take(), state.ties)
      }
    }
  }

  func runHandlersOnWorker() {
    Workers.runHandlers(of: self)
  }

  /// Runs handlers in order until none is left or the turn passes to another thread. The caller holds it.
  func runHandlers(isOnWorker: Bool) {
    while true {
      switch state.withLock({ $0.nextStep(isOnWorker: isOnWorker) }) {
      case .stop:
        return
      case .moveToWorker:
        return runHandlersOnWorker()
      case .run(let handler, let outcome):
        handler(outcome)
      case .send(let handler, let outcome, let queue, let mainWaiter):
        queue.async {
          state.withLock { $0.turn = .running(on: pthread_self()) }
          handler(outcome)
          runHandlers(isOnWorker: false)
        }
        mainWaiter?.signal()
        return
      }
    }
  }
}
