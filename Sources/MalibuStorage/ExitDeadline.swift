import Foundation
import MalibuPromise

/// The time after which an exiting process does no more for data that it can afford to lose.
package enum ExitDeadline {
  private static let deadline = Locked<ContinuousClock.Instant?>(nil)

  /// Call it as the process begins to exit.
  package static func set(after duration: Duration) { deadline.withLock { $0 = .now + duration } }

  package static var hasPassed: Bool { deadline.value.map { $0 <= .now } ?? false }
}
