import Foundation
import MalibuPromise

/// The time, and a way to wait for it to pass. A test replaces it to skip the waiting.
public protocol TimeSource: Sendable {
  /// The date now.
  var now: Date { get }

  /// Suspends for `seconds`, and throws `CancellationError` as soon as the task is cancelled.
  func sleep(for seconds: TimeInterval) async throws
}

package struct SystemClock: TimeSource {
  package init() {}
  package var now: Date { Date() }
  package func sleep(for seconds: TimeInterval) async throws { try await Workers.sleep(for: seconds) }
}

extension TimeSource {
  /// The time for measuring intervals. The system's is monotonic, so that setting the date changes nothing.
  package var instant: Instant {
    self is SystemClock ? .now : Instant(seconds: now.timeIntervalSinceReferenceDate)
  }
}
