import Dispatch
import MalibuPromise

/// Lets writers that arrive during one commit share the next, since flushing to disk is nearly all the cost.
///
/// There is no thread and no timer: the writer at the front commits for all who are waiting.
package final class GroupCommit<Item: Sendable>: Sendable {
  private final class Writer: Sendable {
    let item: Item
    let wake = DispatchSemaphore(value: 0)
    /// If this is still `nil` when the writer wakes, it is that writer's turn to commit the next batch.
    let outcome = Locked<Result<Void, any Error>?>(nil)

    init(_ item: Item) { self.item = item }
  }

  private let state = Locked<(waiting: [Writer], isCommitting: Bool)>(([], false))

  package init() {}

  /// Blocks until `item` is committed. `commit` gives an error or `nil` for each item, or throws for all.
  package func submit(_ item: Item, commit: ([Item]) throws -> [(any Error)?]) throws {
    let writer = Writer(item)
    let mustWait = state.withLock { state in
      state.waiting.append(writer)
      defer { state.isCommitting = true }
      return state.isCommitting
    }
    if mustWait { Workers.whileBlocked { writer.wake.wait() } }
    if writer.outcome.value == nil { commitAll(with: commit) }
    try writer.outcome.value?.get()
  }

  private func commitAll(with commit: ([Item]) throws -> [(any Error)?]) {
    let batch = state.withLock { exchange(&$0.waiting, with: []) }
    let errors: [(any Error)?]
    do {
      errors = try commit(batch.map(\.item))
    } catch {
      errors = batch.map { _ in error }
    }
    for (writer, error) in zip(batch, errors) {
      writer.outcome.withLock { $0 = error.map { .failure($0) } ?? .success(()) }
      writer.wake.signal()
    }
    let next = state.withLock { state in
      state.isCommitting = !state.waiting.isEmpty
      return state.waiting.first
    }
    next?.wake.signal()
  }
}
