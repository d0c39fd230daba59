import Foundation

/// All that a promise keeps behind its lock. Its methods decide; ``Core`` acts once the lock is released.
struct CoreState {
  /// What has become of the turn to run handlers, which only one thread holds at a time.
  enum Turn: Equatable {
    /// Nobody holds it: the promise is pending, or every handler has run.
    case free
    case taken
    /// A handler has been sent to the main queue and has not started.
    case waitingForMain
    case running(on: pthread_t)
  }

  /// What the holder of the turn does next.
  enum Step {
    case stop
    case moveToWorker
    case run(@Sendable (Outcome) -> Void, Outcome)
    case send(@Sendable (Outcome) -> Void, Outcome, to: DispatchQueue, waking: DispatchSemaphore?)
  }

  private(set) var outcome: Outcome?
  var handlers = SmallQueue<Handler>()
  var turn: Turn = .free
  /// How many links, `done` handlers and waiters want the outcome.
  var demand: Int = 0
  var ties = Ties()
  /// Wakes a `wait()` that is blocking the main queue.
  var mainWaiter: DispatchSemaphore?

  init(outcome: Outcome?) {
    self.outcome = outcome
  }

  /// Records the first outcome. The caller then holds the turn, and has the ties to undo.
  mutating func settle(_ first: Outcome, handingOver undone: inout Ties) -> Bool {
    guard outcome == nil else { return false }
    outcome = first
    turn = .taken
    swap(&ties, &undone)
    return true
  }

  /// Puts a handler in line, and tells whether the caller now holds the turn.
  mutating func add(_ handler: Handler, wantsOutcome: Bool) -> Bool {
    handlers.append(handler)
    if wantsOutcome { demand += 1 }
    guard outcome != nil, turn == .free else { return false }
    turn = .taken
    return true
  }

  mutating func nextStep(isOnWorker: Bool) -> Step {
    guard let outcome, let place = handlers.first?.place(for: outcome) else {
      turn = .free
      return .stop
    }
    if case .worker = place, !isOnWorker {
      turn = .taken
      return .moveToWorker
    }
    guard let handler = handlers.popFirst() else { return .stop }
    guard case .queue(let queue, let isMain) = place else {
      turn = .running(on: pthread_self())
      return .run(handler.body, outcome)
    }
    turn = isMain ? .waitingForMain : .taken
    return .send(handler.body, outcome, to: queue, waking: isMain ? mainWaiter.take() : nil)
  }
}
