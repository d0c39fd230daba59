import Foundation

/// Waits that double after each failure, up to a cap.
///
/// Each is shortened at random by up to a half, so that clients that failed together do not return together.
public struct Backoff: Sendable, Equatable {
  /// The longest first wait, in seconds.
  public var initial: TimeInterval

  /// The longest of any wait, in seconds.
  public var maximum: TimeInterval

  /// Creates a back-off.
  public init(initial: TimeInterval, maximum: TimeInterval) {
    self.initial = initial
    self.maximum = maximum
  }

  /// The wait after `failures` failures in a row, counted from 1.
  package func delay(after failures: Int) -> TimeInterval {
    let full = TimeInterval.minimum(initial * pow(2, Double(min(failures, 64) - 1)), maximum)
    return full > 0 ? full * Double.random(in: 0.5...1) : 0
  }
}

extension Headers {
  /// The wait that `Retry-After` asks for, in seconds or until a date (RFC 9110 §10.2.3).
  package func retryAfter(now: Date) -> TimeInterval? {
    guard let value = values(for: "Retry-After").first, !value.isEmpty else { return nil }
    if value.utf8.allSatisfy(\.isDigit) { return TimeInterval(value) }
    // Measure from the server's `Date` header, since the local clock may be wrong.
    let sent = values(for: "Date").first.flatMap { HTTPDate.parse($0, now: now) } ?? now
    return HTTPDate.parse(value, now: now).map { Swift.max(0, $0.timeIntervalSince(sent)) }
  }
}
