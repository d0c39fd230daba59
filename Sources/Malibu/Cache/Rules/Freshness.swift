import Foundation

/// How old a stored reply is, and what it may therefore be used for (RFC 9111 §4.2).
struct Freshness {
  enum Use {
    case asItIs
    /// RFC 5861 §3.
    case whileRevalidating
    case afterValidation
  }

  /// Without a cap, a file that has not changed for ten years would not be asked about for one.
  private static let longestHeuristic: TimeInterval = 7 * 86_400

  let age: TimeInterval
  private let lifetime: TimeInterval
  private let control: CacheControl

  init(of entry: CacheEntry, at now: Date) {
    control = CacheControl(entry.headers)
    let date = entry.date
    lifetime = Self.lifetime(of: entry, control: control, date: date)
    // §4.2.3, and §5.1: the first Age counts, and one that is not a number is ignored.
    let stated = entry.headers.members(of: "Age").first.flatMap(CacheControl.deltaSeconds) ?? 0
    let delay = max(0, entry.received.timeIntervalSince(entry.requested))
    let initial = max(entry.received.timeIntervalSince(date), stated + delay)
    // An entry from the future means that the clock was set back, and so its age is unknown.
    let resident = now.timeIntervalSince(entry.received)
    age = resident > -60 ? min(initial + max(0, resident), 0x8000_0000) : 0x8000_0000
  }

  var isFresh: Bool { age < lifetime }

  /// §4.2.4.
  private var mayBeStale: Bool { !control.has("must-revalidate") && !control.needsValidation }

  /// §4 and §5.2.1. RFC 8246 §3 has `immutable` believed only where nobody on the path could have added it.
  func use(for request: CacheControl, isTrustworthy: Bool) -> Use {
    guard !control.needsValidation, !request.has("no-cache") else { return .afterValidation }
    if let limit = request.seconds("max-age"), age > limit || limit == 0 {
      guard isFresh, isTrustworthy, control.has("immutable") else { return .afterValidation }
    }
    if let needed = request.seconds("min-fresh"), lifetime - age < needed {
      return .afterValidation
    }
    if isFresh { return .asItIs }
    guard mayBeStale else { return .afterValidation }
    if let allowed = request.maxStale, age - lifetime <= allowed { return .asItIs }
    // §5.2.1.1: a client that gives max-age does not want a stale reply.
    guard !request.has("max-age"), let window = control.seconds("stale-while-revalidate") else {
      return .afterValidation
    }
    return age - lifetime < window ? .whileRevalidating : .afterValidation
  }

  /// RFC 5861 §4. The server's offer does not overrule a caller who insists on validation (§5.2.1.4).
  func mayStandInForError(of request: CacheControl) -> Bool {
    let offered = request.has("no-cache") ? nil : control.seconds("stale-if-error")
    guard mayBeStale, let window = request.seconds("stale-if-error") ?? offered else {
      return false
    }
    return age - lifetime < window
  }

  /// §4.2.1. `s-maxage` is for shared caches.
  private static func lifetime(of entry: CacheEntry, control: CacheControl, date: Date) -> TimeInterval {
    if let seconds = control.seconds("max-age") { return seconds }
    let expires = entry.headers.values(for: "Expires")
    if let first = expires.first {
      // §5.3: one that is not a date, or that another contradicts, is in the past.
      guard expires.allSatisfy({ $0 == first }), let end = HTTPDate.parse(first, now: entry.received)
      else { return 0 }
      return max(0, end.timeIntervalSince(date))
    }
    // §4.2.2.
    guard Storability.allowsHeuristics(status: entry.statusCode, control: control),
      let modified = entry.lastModified
    else { return 0 }
    return min(max(0, date.timeIntervalSince(modified)) / 10, longestHeuristic)
  }
}

extension CacheEntry {
  /// RFC 9110 §6.6.1: without a valid `Date`, a reply dates from when it came.
  var date: Date {
    headers.values(for: "Date").first.flatMap { HTTPDate.parse($0, now: received) } ?? received
  }

  var lastModified: Date? {
    headers.values(for: "Last-Modified").first.flatMap { HTTPDate.parse($0, now: received) }
  }
}
