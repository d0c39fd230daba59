import Foundation

/// Holds a slot in the queue for as long as one request's work runs.
///
/// `Operation` makes its subclasses restate that they are unchecked; this one's state is behind a lock.
final class RequestOperation: Operation, @unchecked Sendable {
  private enum Stage {
    case waiting(@Sendable () async -> Void)
    case running(Task<Void, Never>?)
    case finished
  }

  let promise: any CancellablePromise
  private let startsInline: Bool
  private let state: Locked<(stage: Stage, isStopped: Bool)>

  /// With `startsInline` the work begins on the queue's own thread, which saves waking another but is
  /// only for work that cannot block.
  init(for promise: any CancellablePromise, startsInline: Bool, work: @escaping @Sendable () async -> Void) {
    self.promise = promise
    self.startsInline = startsInline
    state = Locked((.waiting(work), false))
  }

  override var isAsynchronous: Bool { true }
  override var isExecuting: Bool { state.withLock { if case .running = $0.stage { true } else { false } } }
  override var isFinished: Bool { state.withLock { if case .finished = $0.stage { true } else { false } } }

  override func start() {
    let work: (@Sendable () async -> Void)? = state.withLock { state in
      guard case .waiting(let work) = state.stage, !state.isStopped else { return nil }
      state.stage = .running(nil)
      return work
    }
    guard let work else { return finish() }
    let task = Workers.startTask(inline: startsInline) {
      await work()
      self.finish()
    }
    let isStopped = state.withLock { state in
      if case .running = state.stage { state.stage = .running(task) }
      return state.isStopped
    }
    if isStopped { task.cancel() }
  }

  /// Cancels the work, or makes sure that it never begins.
  func stop() {
    let stage = state.withLock { state in
      state.isStopped = true
      return state.stage
    }
    if case .running(let task) = stage { task?.cancel() }
  }

  private func finish() {
    willChangeValue(forKey: "isFinished")
    // The old stage is returned so that the work's captures are released outside the lock.
    _ = state.withLock { state in
      defer { state.stage = .finished }
      return state.stage
    }
    didChangeValue(forKey: "isFinished")
  }
}
