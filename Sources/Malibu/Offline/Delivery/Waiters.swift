import Foundation

/// A request that the outbox has taken in.
struct Submission: Sendable {
  /// Its id in the store, whether or not it comes to be stored.
  let id: Entry.ID
  /// It has its idempotency key, and no preconditions or validators.
  let request: Request
  let lane: Lane
  let hasOwnKey: Bool
  let account: String?
  /// When it was made, in seconds since 1970.
  let date: TimeInterval
  /// The store's ``StoreTotals/generation`` at that time.
  let generation: Int
  let trace: TraceContext?
}

/// A caller who waits for the reply to a stored request.
struct Waiter: Sendable {
  let submission: Submission
  /// Has what cannot be stored: the context, the mock and the progress reporter.
  let call: Call
  let promise: NetworkPromise
  var caller: CallerContext?
  /// Whether its entry is known to be in the store, so that it may be told so.
  var isCommitted: Bool = false
}

/// A client's waiters, by id and by lane.
struct Waiters: Sendable {
  private var all: [Entry.ID: Waiter] = [:]
  private var lanes: [Lane: Set<Entry.ID>] = [:]

  var isEmpty: Bool { all.isEmpty }
  var committedIDs: [Entry.ID] { all.filter(\.value.isCommitted).map(\.key) }

  subscript(id: Entry.ID) -> Waiter? { all[id] }

  mutating func insert(_ waiter: Waiter) {
    all[waiter.submission.id] = waiter
    lanes[waiter.submission.lane, default: []].insert(waiter.submission.id)
  }

  mutating func setCommitted(_ isCommitted: Bool, _ id: Entry.ID) { all[id]?.isCommitted = isCommitted }

  mutating func take(_ ids: some Sequence<Entry.ID>) -> [Waiter] {
    guard !all.isEmpty else { return [] }
    return ids.sorted().compactMap { id in
      guard let waiter = all.removeValue(forKey: id) else { return nil }
      lanes[waiter.submission.lane]?.remove(id)
      if lanes[waiter.submission.lane]?.isEmpty == true { lanes[waiter.submission.lane] = nil }
      return waiter
    }
  }

  mutating func takeCommitted(in lane: Lane) -> [Waiter] {
    take(lanes[lane]?.filter { all[$0]?.isCommitted == true } ?? [])
  }

  mutating func takeAll() -> [Waiter] { take(Array(all.keys)) }
}

extension NetworkError {
  /// The error of a stored request that has to wait for a reason other than its own try.
  static func postponed(
    _ reason: String, kind: Kind = .unreachable, by cause: (any Error)? = nil, wasSent: Bool = false
  ) -> NetworkError {
    let detail = cause.map { ": " + (($0 as? NetworkError)?.reason ?? "\($0)") } ?? ""
    var error = NetworkError(kind: kind, reason: reason + detail, underlyingError: cause, wasSent: wasSent)
    error.isStored = true
    return error
  }

  static let paused: NetworkError = .postponed("the offline queue is paused")

  static func waiting(for delay: Delay) -> NetworkError {
    let cause = delay.failure.error
    let reason =
      delay.cause == .retryAfter
      ? "the server has asked for a pause with Retry-After" : "it waits for the back-off after an earlier try"
    return .postponed(reason, kind: cause.kind, by: cause)
  }
}
