import Foundation

/// The operations whose calls have ended and whose slots nobody waits for, until the next caller finishes them.
///
/// A call ends on the event loop. Finishing its operation there would take the queue's lock and free memory that the
/// caller's thread has allocated, and the loop would wait for that thread on both counts.
final class EndedOperations: Sendable {
  private struct State {
    var operations: [CallOperation] = []
    var isSweepScheduled: Bool = false
  }

  /// How long an operation waits for a next caller.
  private static let patience: TimeInterval = 0.01

  private let state = Lock(State())

  func add(_ operation: CallOperation) {
    // Freeing the app's objects runs their `deinit`, which must not happen inside an unrelated call.
    let request = operation.call.request
    guard request.context.isEmpty, request.preconditions.isEmpty else {
      return Workers.run { operation.finish() }
    }
    let isSweepScheduled = state.withLock { state in
      state.operations.append(operation)
      return exchange(&state.isSweepScheduled, with: true)
    }
    if !isSweepScheduled { Workers.after(Self.patience) { self.sweep() } }
  }

  /// Each new call finishes one, which keeps pace and costs every caller the same.
  func finishOne() { state.withLock { $0.operations.popLast() }?.finish() }

  private func sweep() {
    let swept = state.withLock { exchange(&$0, with: State()) }
    for operation in swept.operations { operation.finish() }
  }
}
