import Foundation
import MalibuPromise

/// The moment by which some work must have ended.
package final class Deadline: Sendable {
  package let seconds: TimeInterval
  private let clock: any TimeSource
  private let end: Instant

  private init(seconds: TimeInterval, clock: any TimeSource) {
    (self.seconds, self.clock, end) = (seconds, clock, clock.instant + seconds)
  }

  /// Counts from now. Gives `nil` for no time or an infinite one, for which a failable initialiser would allocate.
  package static func after(_ seconds: TimeInterval?, on clock: any TimeSource) -> Deadline? {
    guard let seconds, seconds != .infinity else { return nil }
    return Deadline(seconds: seconds, clock: clock)
  }

  package var remaining: TimeInterval { end - clock.instant }

  /// A time that is NaN has passed too.
  package var hasPassed: Bool { !(remaining > 0) }

  package func error(wasSent: Bool) -> NetworkError {
    NetworkError(kind: .timedOut, reason: "the deadline of \(seconds) seconds passed", wasSent: wasSent)
  }

  /// Calls `expire` at the deadline, unless `promise` has settled by then.
  package func watch(_ promise: Promise<some Sendable>, _ expire: @escaping @Sendable () -> Void) {
    let timer = Workers.startTask { if (try? await self.sleep()) != nil { expire() } }
    promise.onSettle { _ in timer.cancel() }
  }

  /// Runs the call's `work`. At the deadline it cancels that, waits for it to stop, and throws `.timedOut`.
  package func limit<Value: Sendable>(_ call: Call, _ work: @escaping @Sendable () async throws -> Value)
    async throws -> Value
  {
    guard !hasPassed else { throw error(wasSent: call.notes.value.wasSent) }
    return try await withThrowingTaskGroup(of: Value?.self) { group in
      defer { group.cancelAll() }
      group.addTask { try await work() }
      group.addTask {
        try await self.sleep()
        return nil
      }
      if let reply = try await group.next() ?? nil { return reply }
      call.notes.withLock { $0.passedDeadline = seconds }
      group.cancelAll()
      // A reply that was already on its way up still counts, since its file may be in place by now.
      if let reply = try? await group.next() ?? nil { return reply }
      // Read only now that the cancelled try has ended, and so can send nothing more.
      let notes = call.notes.value
      var failure = error(wasSent: notes.wasSent)
      failure.isFromRefresh = notes.refusedSends == notes.sendCount
      throw failure
    }
  }

  private func sleep() async throws {
    try Task.checkCancellation()
    if case let remaining = remaining, remaining > 0 { try await clock.sleep(for: remaining) }
  }
}

extension Call {
  /// Runs `work` under the call's deadline, if it has one.
  package func withinDeadline<Value: Sendable>(_ work: @escaping @Sendable () async throws -> Value)
    async throws -> Value
  {
    guard let deadline else { return try await work() }
    return try await deadline.limit(self, work)
  }
}
