import Foundation
import MalibuPromise
import Synchronization

/// The moment by which some work must have ended.
package final class Deadline: Sendable {
  /// A wait for the deadline. On the system's clock it needs no task.
  package enum Alarm: Sendable {
    case timer(Workers.Timer)
    case task(Task<Void, Never>)

    package func cancel() {
      switch self {
      case .timer(let timer): timer.cancel()
      case .task(let task): task.cancel()
      }
    }
  }

  package let seconds: TimeInterval
  private let clock: any TimeSource
  private let end: Instant
  /// A clock may end a sleep a rounding error before its time shows the end.
  private let hasWoken = Atomic(false)

  private init(seconds: TimeInterval, clock: any TimeSource) {
    self.seconds = seconds
    self.clock = clock
    end = clock.instant + seconds
  }

  /// Counts from now. Gives `nil` for no time or an infinite one, for which a failable initialiser would allocate.
  package static func after(_ seconds: TimeInterval?, on clock: any TimeSource) -> Deadline? {
    guard let seconds, seconds != .infinity else { return nil }
    return Deadline(seconds: seconds, clock: clock)
  }

  package var remaining: TimeInterval { end - clock.instant }

  /// A time that is NaN has passed too.
  package var hasPassed: Bool { hasWoken.load(ordering: .acquiring) || !(remaining > 0) }

  package func error(wasSent: Bool) -> NetworkError {
    NetworkError(kind: .timedOut, reason: "the deadline of \(seconds) seconds passed", wasSent: wasSent)
  }

  /// Calls `expire` at the deadline, unless the alarm is cancelled first.
  package func alarm(_ expire: @escaping @Sendable () -> Void) -> Alarm {
    guard clock is SystemClock else {
      return .task(Workers.startTask { if (try? await self.sleep()) != nil { expire() } })
    }
    let timer = Workers.after(remaining) { [self] in
      hasWoken.store(true, ordering: .releasing)
      expire()
    }
    return .timer(timer)
  }

  /// Calls `expire` at the deadline, unless `promise` has settled by then.
  package func watch(_ promise: Promise<some Sendable>, _ expire: @escaping @Sendable () -> Void) {
    let alarm = alarm(expire)
    promise.onSettle { _ in alarm.cancel() }
  }

  private func sleep() async throws {
    try Task.checkCancellation()
    if case let remaining = remaining, remaining > 0 { try await clock.sleep(for: remaining) }
    hasWoken.store(true, ordering: .releasing)
  }
}

extension Call {
  /// Runs work that has no operation. At the deadline it cancels that, waits for it to stop, and throws `.timedOut`.
  package func withinDeadline<Value: Sendable>(_ work: @escaping @Sendable () async throws -> Value)
    async throws -> Value
  {
    guard let deadline else { return try await work() }
    guard !deadline.hasPassed else { throw deadline.error(wasSent: wasSent) }
    let task = Task(executorPreference: Workers.executor, operation: work)
    let alarm = deadline.alarm { task.cancel() }
    defer { alarm.cancel() }
    do {
      return try await withTaskCancellationHandler(operation: { try await task.value }, onCancel: task.cancel)
    } catch  where deadline.hasPassed && !Task.isCancelled {
      throw deadline.error(wasSent: wasSent)
    }
  }
}
