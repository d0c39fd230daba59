import Foundation
import MalibuCore
import MalibuPromise

/// A clock that moves only when told to, so that a test of back-off or expiry takes no time.
///
///     settings.clock = clock
///     let delay = try await clock.waitForSleep()
///     clock.advance(by: delay)
public final class ManualClock: TimeSource {
  private struct Sleeper {
    let seconds: TimeInterval
    let deadline: Date
    let promise: Promise<Void>
  }

  private struct State {
    var now: Date
    var sleepers: [Sleeper] = []
    var watchers: [Promise<TimeInterval>] = []
  }

  private let state: Locked<State>

  /// Creates a clock that stands at `now`.
  public init(now: Date = Date()) { state = Locked(State(now: now)) }

  /// The date that the clock stands at.
  public var now: Date { state.withLock { $0.now } }

  /// The lengths of the sleeps in progress, oldest first.
  public var sleeps: [TimeInterval] {
    state.value.sleepers.filter { $0.promise.result == nil }.map(\.seconds)
  }

  /// Suspends until the clock has been advanced by `seconds`.
  public func sleep(for seconds: TimeInterval) async throws {
    try Task.checkCancellation()
    guard seconds > 0 else { return }
    let promise = Promise<Void>()
    // Set first, so that a sleep which a test has seen is gone as soon as its task is cancelled.
    try await withTaskCancellationHandler {
      let watchers = state.withLock { state in
        state.sleepers.append(Sleeper(seconds: seconds, deadline: state.now + seconds, promise: promise))
        return exchange(&state.watchers, with: [])
      }
      for watcher in watchers { watcher.resolve(seconds) }
      try await promise.value
    } onCancel: {
      promise.cancel()
    }
  }

  /// Moves the clock on, and wakes the sleepers that are then due.
  public func advance(by seconds: TimeInterval) {
    let due = state.withLock { state in
      let now = state.now + seconds
      state.now = now
      defer { state.sleepers.removeAll { $0.deadline <= now } }
      return state.sleepers.filter { $0.deadline <= now }
    }
    for sleeper in due { sleeper.promise.resolve() }
  }

  /// Waits until something sleeps on the clock, and gives the length of that sleep.
  /// - Throws: `PromiseError.timedOut` if nothing does within `timeout` real seconds.
  @discardableResult
  public func waitForSleep(timeout: TimeInterval = 30) async throws -> TimeInterval {
    let watcher = Promise<TimeInterval>()
    state.withLock { $0.watchers.append(watcher) }
    if let seconds = sleeps.first { return seconds }
    return try await watcher.timeout(timeout).value
  }
}
