import Foundation

/// When to replay next without being asked. It does no I/O.
struct AutomaticReplay {
  /// What may start a replay before the back-off is over.
  enum Hold {
    case none
    /// The server answered, so another request's success is no news, and would only use up attempts.
    case untilNewRequest
    /// The server said how long to stay away.
    case untilTimer
  }

  /// However the back-off is set, a replay that keeps failing must not spin.
  private static let shortestDelay: TimeInterval = 0.05
  /// One mistaken header must not stop delivery for good.
  private static let longestRetryAfter: TimeInterval = 86_400

  private let backoff: Backoff
  private var failures: Int = 0
  var hold: Hold = .none
  var timer: Task<Void, Never>?

  init(backoff: Backoff) { self.backoff = backoff }

  /// The wait after a replay that left entries behind.
  mutating func delay(after response: Response?, madeProgress: Bool, now: Date) -> TimeInterval {
    failures = madeProgress ? 1 : failures + 1
    let asked = response?.headers.retryAfter(now: now)
    hold =
      asked != nil ? .untilTimer : response != nil && response?.statusCode != 401 ? .untilNewRequest : .none
    return max(backoff.delay(after: failures), min(asked ?? 0, Self.longestRetryAfter), Self.shortestDelay)
  }

  mutating func reset() { (failures, hold) = (0, .none) }
}
