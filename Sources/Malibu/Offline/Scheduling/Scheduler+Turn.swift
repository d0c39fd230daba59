import Foundation

extension Scheduler {
  /// What the scheduler is shown of an entry at the front of a lane.
  struct Item: Sendable {
    /// A parent that has not been delivered.
    enum Obstacle: Equatable, Sendable {
      case pending(ID)
      case failed(ID)
    }

    let id: ID
    var origin: String
    var attempts: Int = 0
    var expiry: TimeInterval?
    var obstacle: Obstacle?
    var state = DeliveryState()
    /// Entries with the same value may share a request. It is `nil` for one that must go alone.
    var batchGroup: String?
  }

  /// What to do with a lane's turn.
  enum Plan: Equatable {
    /// The lane is empty.
    case nothing
    case wait(Delay)
    case waitFor(ID)
    case expire([ID])
    case orphan(ID, parent: ID)
    case send([ID])
  }

  /// How a try ended.
  enum Outcome {
    case delivered
    /// The server refused it for good.
    case refused
    case failed(Delay.Cause, FailureRecord, retryAfter: TimeInterval? = nil)
  }

  /// What becomes of the entries of a try.
  enum Verdict: Equatable {
    case remove
    case fail
    /// They stay, and go in batches of at most this many.
    case split(limit: Int)
    /// They stay, and wait if there is a delay.
    case postpone(Delay?)
  }

  static let earlyTries: Int = 2
  /// However the back-off is set, a try that keeps failing must not spin.
  private static let shortestDelay: TimeInterval = 0.05
  /// One mistaken header must not stop delivery for good.
  private static let longestRetryAfter: TimeInterval = 86_400
  /// Keeps the end of a delay finite, so that it can be stored.
  private static let longestDelay: TimeInterval = 3e9

  /// Decides a turn. `entries` is the lane's first entry, and as many behind it as could join it in a batch.
  mutating func plan(_ lane: Lane, entries: [Item], now: TimeInterval) -> Plan {
    let (urgency, isEager) = (lanes[lane]?.urgency ?? .normal, lanes[lane]?.isEager ?? false)
    lanes[lane]?.urgency = .normal
    lanes[lane]?.isEager = false
    lanes[lane]?.wasEager = isEager
    guard let first = entries.first else { return leave(lane, nil, .nothing) }
    if let earlier = earliestFirstTry(in: lane), earlier < first.id {
      lanes[lane]?.urgency = min(urgency, .early)
      lanes[lane]?.isEager = isEager || urgency > .early
      return leave(lane, .blocked(by: earlier), .waitFor(earlier))
    }
    let members = Self.batch(startingWith: first, in: entries, now: now)
    if members.allSatisfy({ $0.hasExpired(at: now) }) {
      lanes[lane]?.urgency = urgency
      return .expire(members.map(\.id))
    }
    switch first.obstacle {
    case .failed(let parent):
      lanes[lane]?.urgency = urgency
      return .orphan(first.id, parent: parent)
    case .pending(let parent): return leave(lane, .blocked(by: parent), .waitFor(parent))
    case nil: break
    }
    let isKnown = lanes[lane]?.knownEnd == first.state.delay?.end
    lanes[lane]?.knownEnd = first.state.delay?.end
    if let delay = first.state.delay, !delay.isOver(at: now), !urgency.skips(delay, isKnown: isKnown) {
      if delay.cause == .retryAfter { adopt(delay, for: first.origin) }
      // The origin's own back-off is the more recent, and holds the lane below.
      if !delay.holdsOrigin || origins[first.origin]?.delay == nil {
        return leave(lane, .delayed(delay), .wait(delay))
      }
    }
    let hasFailed = first.state.delay.map { !$0.holdsOrigin } ?? false
    lanes[lane]?.hasFailed = hasFailed
    if origins[first.origin]?.delay?.isOver(at: now) == true { origins[first.origin]?.isDue = true }
    if !admit(lane, to: first.origin, isEager: isEager, hasFailed: hasFailed),
      let delay = origins[first.origin]?.delay
    {
      return leave(lane, .held(origin: first.origin), .wait(delay))
    }
    lanes[lane]?.isEarly = urgency == .early
    return .send(members.map(\.id))
  }

  /// Decides what becomes of the entries that ``plan(_:entries:now:)`` had sent.
  mutating func judge(_ outcome: Outcome, of members: [Item], in lane: Lane) -> Verdict {
    guard let first = members.first, let last = members.last else { return .postpone(nil) }
    if case .refused = outcome, members.count > 1 {
      noteAnswer(from: first.origin)
      return .split(limit: (members.count + 1) / 2)
    }
    noteTry(upTo: last.id, in: lane)
    guard case .failed(let cause, let failure, let retryAfter) = outcome else {
      noteAnswer(from: first.origin)
      // The next entry may have a back-off of its own, from before this one was put ahead of it.
      skipStoredDelay(of: lane)
      if case .refused = outcome { return .fail }
      return .remove
    }
    let isExhausted = cause == .counted && first.attempts >= maxAttempts - 1
    // `replay()` was called during this try, and is owed one that begins after it.
    guard lanes[lane]?.urgency != .immediate else { return isExhausted ? .fail : .postpone(nil) }
    let own = delay(
      after: first.state.delay, cause, failure, retryAfter, isEarly: lanes[lane]?.isEarly == true)
    let shared = noteFailure(of: lane, at: first.origin, first: own)
    return isExhausted ? .fail : .postpone(own.holdsOrigin ? shared : own)
  }

  /// Has the lane's next turn send at once, unless its origin is held.
  private mutating func skipStoredDelay(of lane: Lane) { lanes[lane]?.urgency = .immediate }

  /// Takes back a planned try whose entries had changed, so that the lane keeps the early try it had earned.
  mutating func withdrawTry(of lane: Lane) {
    skipStoredDelay(of: lane)
    if lanes[lane]?.wasEager == true { lanes[lane]?.isEager = true }
  }

  /// Records that the first try of an `.offline` request could not reach its origin, and gives the back-off.
  mutating func noteFirstTry(in lane: Lane, at origin: String, failedWith failure: FailureRecord) -> Delay? {
    // Such a try tests the origin as a probe does, so it begins the next step.
    if let state = origins[origin], state.probe == nil, let old = state.delay, old.isOver(at: failure.date) {
      let next = delay(.unreachable, failure, step: old.nextStep, earlyTries: Self.earlyTries)
      origins[origin]?.delay = next
      origins[origin]?.isDue = false
    }
    return noteFailure(
      of: lane, at: origin, first: delay(.unreachable, failure, step: 1, earlyTries: Self.earlyTries))
  }

  /// When the back-off for the `step`th failure in a row is over.
  func endOfBackoff(step: Int, from start: TimeInterval) -> TimeInterval {
    var wait = backoff.delay(after: step)
    if let drainStart { wait = min(wait, max(backoff.delay(after: 1), start - drainStart)) }
    return start + min(max(wait, Self.shortestDelay), Self.longestDelay)
  }

  func delay(_ cause: Delay.Cause, _ failure: FailureRecord, step: Int, earlyTries: Int) -> Delay {
    let end = endOfBackoff(step: step, from: failure.date)
    return Delay(cause: cause, failure: failure, end: end, step: step, earlyTries: earlyTries)
  }

  private func delay(
    after previous: Delay?, _ cause: Delay.Cause, _ failure: FailureRecord, _ retryAfter: TimeInterval?,
    isEarly: Bool
  ) -> Delay {
    var next = delay(
      cause, failure, step: previous?.nextStep ?? 1,
      earlyTries: cause == .counted ? 0 : Self.earlyTries)
    if let retryAfter {
      (next.cause, next.earlyTries) = (.retryAfter, 0)
      next.end = max(next.end, failure.date + min(retryAfter, Self.longestRetryAfter))
    } else if isEarly, cause != .counted, let previous, previous.earlyTries > 0,
      !previous.isOver(at: failure.date)
    {
      // An early try that fails does not make the wait longer.
      (next.end, next.step) = (previous.end, previous.step)
      next.earlyTries = min(Self.earlyTries, previous.earlyTries) - 1
    }
    return next
  }

  private mutating func leave(_ lane: Lane, _ status: Status?, _ plan: Plan) -> Plan {
    lanes[lane]?.nextStatus = status
    // Noted now rather than when the turn ends, since the entry may be delivered in between.
    if case .blocked(let id) = status { blocked[id, default: []].insert(lane) }
    return plan
  }

  /// The entries that go in one request with `first`.
  private static func batch(startingWith first: Item, in entries: [Item], now: TimeInterval) -> [Item] {
    if let sealed = first.state.batch { return entries.filter { $0.state.batch == sealed } }
    // An entry that may have arrived under its own key must be repeated under that key.
    guard let group = first.batchGroup, !first.state.mayHaveArrived, !first.hasExpired(at: now) else {
      return [first]
    }
    let neighbours = entries.dropFirst().prefix(max(1, first.state.batchLimit ?? .max) - 1).prefix {
      $0.batchGroup == group && !$0.state.mayHaveArrived && $0.obstacle == nil && !$0.hasExpired(at: now)
    }
    return [first] + neighbours
  }
}

extension Scheduler.Item {
  func hasExpired(at now: TimeInterval) -> Bool { expiry.map { $0 <= now } ?? false }
}

extension Scheduler.Urgency {
  fileprivate func skips(_ delay: Delay, isKnown: Bool) -> Bool {
    switch self {
    case .normal: false
    case .early: delay.earlyTries > 0
    case .due: isKnown
    case .prompt: delay.cause != .retryAfter
    case .immediate: true
    }
  }
}
