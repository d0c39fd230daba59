import Foundation

/// What the scheduler knows about an origin whose last try failed.
///
/// While it has a back-off its lanes are held, and one lane at a time tests it. So an outage costs a few tries
/// for each step, however many lanes there are.
struct OriginState: Sendable {
  /// The lanes that have failed since the origin last answered for good, while it had no back-off.
  var failingLanes: Set<Lane> = []
  var delay: Delay?
  /// Whether ``delay`` is over, so that the next lane may test the origin.
  var isDue: Bool = false
  /// The lane that is testing it.
  var probe: Lane?
  /// The held lanes whose first entry has not failed. They test it first, since the others may be at fault
  /// themselves. Both queues may still list a lane that has left.
  var freshLanes = Deque<Lane>()
  var failedLanes = Deque<Lane>()

  func allowsEarlyTry(isEager: Bool, hasFailed: Bool) -> Bool {
    guard let delay, delay.earlyTries > 0, probe == nil else { return false }
    switch delay.cause {
    case .retryAfter: return false
    case .unreachable: return isEager
    case .uncounted: return isEager || !hasFailed
    case .counted: return !hasFailed
    }
  }
}

extension Scheduler {
  /// How many lanes must fail in a row before the fault is taken to be the origin's.
  private var failuresForOutage: Int { isReplaying ? 32 : 3 }

  /// Whether a lane may send to `origin` now. If the origin has a back-off, the lane becomes its probe.
  mutating func admit(_ lane: Lane, to origin: String, isEager: Bool, hasFailed: Bool) -> Bool {
    guard origins[origin]?.delay != nil, origins[origin]?.probe != lane else { return true }
    let isFree = origins[origin]?.isDue == true && origins[origin]?.probe == nil
    guard isFree || origins[origin]?.allowsEarlyTry(isEager: isEager, hasFailed: hasFailed) == true else {
      return false
    }
    makeProbe(lane, of: origin)
    return true
  }

  /// Records a failed try, and gives the back-off of the origin if it has one now.
  ///
  /// `first` is the back-off for the case that this failure begins one.
  mutating func noteFailure(of lane: Lane, at origin: String, first: Delay) -> Delay? {
    var state = origins.removeValue(forKey: origin) ?? OriginState()
    if let old = state.delay {
      let isProbe = state.probe == lane
      if first.cause == .retryAfter {
        state.delay = old.cause == .retryAfter && !state.isDue && old.end > first.end ? old : first
      } else if isProbe, state.isDue {
        state.delay = delay(first.cause, first.failure, step: old.nextStep, earlyTries: Self.earlyTries)
      } else if isProbe, old.cause != .retryAfter {
        state.delay?.cause = first.cause
        state.delay?.earlyTries = max(1, old.earlyTries) - 1
      }
      // Any other try began before the back-off did, and tells nothing new.
      state.isDue = state.isDue && !isProbe && first.cause != .retryAfter
    } else {
      state.failingLanes.insert(lane)
      if first.holdsOrigin {
        state.delay = first
      } else if state.failingLanes.count >= failuresForOutage {
        state.delay = delay(first.cause, first.failure, step: 1, earlyTries: Self.earlyTries)
      }
    }
    origins[origin] = state
    if !state.isDue, state.delay != nil, firstHeldLane(of: origin) != nil {
      alarms[.origin(origin)] = state.delay?.end
    }
    return state.delay
  }

  /// Records an answer that settles an entry, which shows that the origin works.
  mutating func noteAnswer(from origin: String) {
    guard origins[origin] != nil else { return }
    // A try that was under way when another got a `Retry-After` does not cancel that.
    if origins[origin]?.delay?.cause != .retryAfter || origins[origin]?.isDue == true { release(origin) }
  }

  /// Takes over a `Retry-After` that another process, or an earlier launch, has stored.
  mutating func adopt(_ delay: Delay, for origin: String) {
    if let own = origins[origin]?.delay, own.end >= delay.end { return }
    origins[origin, default: OriginState()].delay = delay
    origins[origin]?.isDue = false
    origins[origin]?.probe = nil
    if firstHeldLane(of: origin) != nil { alarms[.origin(origin)] = delay.end }
  }

  mutating func hold(_ lane: Lane, for origin: String) {
    guard let delay = origins[origin]?.delay else { return makeReady(lane, .due) }
    if lanes[lane]?.hasFailed == true {
      origins[origin]?.failedLanes.append(lane)
    } else {
      origins[origin]?.freshLanes.append(lane)
    }
    if origins[origin]?.isDue == false { alarms[.origin(origin)] = delay.end }
    startProbe(of: origin)
  }

  /// Ends an origin's back-off, and makes all its lanes ready.
  mutating func release(_ origin: String) {
    while let lane = firstHeldLane(of: origin) { makeReady(lane, .due) }
    (origins[origin], alarms[.origin(origin)]) = (nil, nil)
  }

  mutating func endDelay(of origin: String) {
    origins[origin]?.isDue = true
    startProbe(of: origin)
  }

  mutating func endProbe(of origin: String, by lane: Lane) {
    lanes[lane]?.probedOrigin = nil
    if origins[origin]?.probe == lane { origins[origin]?.probe = nil }
    startProbe(of: origin)
  }

  /// Keeps the table from growing with origins that no entry goes to any more.
  mutating func forgetIdleOrigins() {
    guard lanes.isEmpty ? !origins.isEmpty : origins.count > 2 * lanes.count + 1000 else { return }
    for (origin, state) in origins where state.probe == nil && firstHeldLane(of: origin) == nil {
      alarms[.origin(origin)] = nil
      if state.delay?.cause != .retryAfter || state.isDue { origins[origin] = nil }
    }
  }

  /// The next lane to test the origin. It drops the lanes that have left from the front of the queues.
  mutating func firstHeldLane(of origin: String) -> Lane? {
    for queue in [\OriginState.freshLanes, \.failedLanes] {
      while let lane = origins[origin]?[keyPath: queue].first {
        if lanes[lane]?.status == .held(origin: origin) { return lane }
        _ = origins[origin]?[keyPath: queue].popFirst()
      }
    }
    return nil
  }

  private mutating func startProbe(of origin: String) {
    guard origins[origin]?.probe == nil, let lane = firstHeldLane(of: origin) else { return }
    let hasFailed = lanes[lane]?.hasFailed == true
    guard
      origins[origin]?.isDue == true
        || origins[origin]?.allowsEarlyTry(isEager: false, hasFailed: hasFailed) == true
    else { return }
    makeProbe(lane, of: origin)
    makeReady(lane, .due)
    // This takes it out of its queue, so that it joins at the back if it fails.
    _ = firstHeldLane(of: origin)
  }

  private mutating func makeProbe(_ lane: Lane, of origin: String) {
    if let other = lanes[lane]?.probedOrigin, other != origin { endProbe(of: other, by: lane) }
    origins[origin]?.probe = lane
    lanes[lane]?.probedOrigin = origin
  }
}
