import Foundation

/// When a request was sent, and how many removals the cache had seen by then.
struct CacheCheckpoint: Sendable {
  /// Not a `Date`, whose size is known only at run time, which would slow every use of an ``Exchange``.
  let time: TimeInterval
  let removals: Int

  var date: Date { Date(timeIntervalSinceReferenceDate: time) }
}
