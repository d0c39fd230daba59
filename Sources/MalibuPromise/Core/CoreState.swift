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
    case run(Handler, Outcome)
    case send(Handler, Outcome, to: DispatchQueue, waking: DispatchSemaphore?)
  }

  private(set) var outcome: Outcome?
  var handlers: SmallQueue<Handler> = SmallQueue()
  var turn: Turn = .free
  /// How many links, `done` handlers and waiters want the outcome.
  var demand: Int = 0
  var ties: Ties = Ties()
  /// Wakes a `wait()` that is blocking the main queue.
  var mainWaiter: DispatchSemaphore?

  init(outcome: Outcome?) {
    self.outcome = outcome
  }

  /// Records the first outcome. The caller then holds the turn, and has the ties to undo.
  mutating func settle(_ first: Outcome) -> Ties? {
    guard outcome == nil else { return nil }
    outcome = first
    turn = .taken
    defer { ties = Ties() }
    return ties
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
    guard let outcome, let handler: Handler = handlers.first else {
      turn = .free
      return .stop
    }
    switch handler.place(for: outcome) {
    case .worker where !isOnWorker:
      turn = .taken
      return .moveToWorker
    case .worker, .anywhere:
      handlers.removeFirst()
      turn = .running(on: pthread_self())
      return .run(handler, outcome)
    case .queue(let queue, let isMain):
      handlers.removeFirst()
      turn = isMain ? .waitingForMain : .taken
      return .send(handler, outcome, to: queue, waking: isMain ? mainWaiter.take() : nil)
    }
  }
}
