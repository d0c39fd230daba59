import Foundation

/// A moment on the monotonic clock. It counts in `Double`, so no timeout can overflow it.
struct Instant: Comparable, Sendable {
  private let seconds: TimeInterval

  static let never = Instant(seconds: .infinity)
  static var now: Instant { Instant(seconds: TimeInterval(DispatchTime.now().uptimeNanoseconds) / 1e9) }

  /// Rounded up, so that a wait does not end just short of the moment and spin.
  var millisecondsFromNow: Int32 { Int32(min(max(0, (self - .now) * 1000).rounded(.up), 86_400_000)) }

  static func + (instant: Instant, seconds: TimeInterval) -> Instant {
    Instant(seconds: instant.seconds + seconds)
  }
  static func - (later: Instant, earlier: Instant) -> TimeInterval { later.seconds - earlier.seconds }
  static func < (lhs: Instant, rhs: Instant) -> Bool { lhs.seconds < rhs.seconds }
}
