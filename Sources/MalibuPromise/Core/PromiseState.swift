import Foundation

/// All that a promise keeps behind its lock. Its methods decide; the promise acts once the lock is released.
struct PromiseState<Value: Sendable> {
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
    case run(Handler<Value>, Result<Value, any Error>)
    case send(Handler<Value>, Result<Value, any Error>, to: DispatchQueue, waking: DispatchSemaphore?)
  }

  private(set) var result: Result<Value, any Error>?
  var handlers: SmallQueue<Handler<Value>> = SmallQueue()
  var turn: Turn = .free
  /// How many links, `done` handlers and waiters want the outcome.
  var demand: Int = 0
  var ties: Ties = Ties()
  /// Wakes a `wait()` that is blocking the main queue.
  var mainWaiter: DispatchSemaphore?

  init(result: Result<Value, any Error>?) {
    self.result = result
  }

  /// Records the first outcome. The caller then holds the turn, and has the ties to undo.
  mutating func settle(_ outcome: Result<Value, any Error>) -> Ties? {
    guard result == nil else { return nil }
    result = outcome
    turn = .taken
    defer { ties = Ties() }
    return ties
  }

  /// Puts a handler in line, and tells whether the caller now holds the turn.
  mutating func add(_ handler: Handler<Value>, wantsOutcome: Bool) -> Bool {
    handlers.append(handler)
    if wantsOutcome { demand += 1 }
    guard result != nil, turn == .free else { return false }
    turn = .taken
    return true
  }

  mutating func nextStep(isOnWorker: Bool) -> Step {
    guard let result, let handler: Handler<Value> = handlers.first else {
      turn = .free
      return .stop
    }
    switch handler.place(for: result) {
    case .worker where !isOnWorker:
      turn = .taken
      return .moveToWorker
    case .worker, .anywhere:
      handlers.removeFirst()
      turn = .running(on: pthread_self())
      return .run(handler, result)
    case .queue(let queue, let isMain):
      handlers.removeFirst()
      turn = isMain ? .waitingForMain : .taken
      return .send(handler, result, to: queue, waking: isMain ? mainWaiter.take() : nil)
    }
  }
}
