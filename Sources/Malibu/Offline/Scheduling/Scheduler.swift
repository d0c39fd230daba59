import Foundation

/// Decides which lane is served next, what it sends, and how long it waits after a failure. It does no I/O.
///
/// The store is the only record of the entries. The scheduler knows just the lanes that have any, and is shown
/// a lane's first entries at each of its turns, so it sees what other processes change. A turn is
/// ``nextTurn()``, ``plan(_:entries:now:)``, ``judge(_:of:in:)`` if something was sent, and ``endTurn(_:)``.
/// Times are in seconds since 1970.
struct Scheduler: Sendable {
  typealias ID = StoredRequest.ID

  /// Indirect, so that each of 100,000 lanes does not keep room for a back-off.
  indirect enum Status: Equatable {
    case ready
    case active
    /// It waits for its own back-off.
    case delayed(Delay)
    /// It waits for its origin's back-off.
    case held(origin: String)
    /// It waits for an entry of another lane, or for an earlier request that may yet be stored.
    case blocked(by: ID)
  }

  /// How much of the back-off that is stored with its first entry a lane may skip at its next turn.
  enum Urgency: Comparable {
    case normal
    /// It may use one of the back-off's early tries.
    case early
    /// Its wait is over, unless another process has stored a new back-off since its last turn.
    case due
    /// It waits only for a `Retry-After`.
    case prompt
    case immediate
  }

  struct LaneState {
    var status = Status.ready
    var urgency = Urgency.normal
    /// The end of the stored back-off that its last turn found.
    var knownEnd: TimeInterval?
    /// Whether it got a new write or a hint since it was last planned, which earns an early try at its origin.
    var isEager: Bool = false
    /// What ``isEager`` was when the current turn was planned.
    var wasEager: Bool = false
    /// Whether its first entry's last try failed for a reason that may be the entry's own.
    var hasFailed: Bool = false
    /// Whether the try that is under way is an early one.
    var isEarly: Bool = false
    /// Whether its entries changed after its turn began, so that what the turn read may be out of date.
    var hasChanged: Bool = false
    /// The origin for which it makes the one try that tests a back-off.
    var probedOrigin: String?
    /// Where the current turn leaves it; `nil` if it has no entries.
    var nextStatus: Status? = .ready
  }

  enum Alarm: Hashable {
    case lane(Lane)
    case origin(String)
  }

  let maxConcurrentLanes: Int
  let maxAttempts: Int
  var backoff = Backoff.automaticReplay
  /// Whether `replay()` is waiting, which is worth more failed tries than a timer is.
  var isReplaying: Bool = false
  /// When the latest `drain` began. Back-offs start again from there, so that it gets several tries.
  var drainStart: TimeInterval?

  var lanes: [Lane: LaneState] = [:]
  var origins: [String: OriginState] = [:]
  var alarms = Alarms<Alarm>()
  /// Whether a lane has begun to wait since ``noteSuccess(at:)`` last looked.
  private var hasNewDelays: Bool = false
  private(set) var activeCount: Int = 0
  private var ready = Deque<Lane>()
  var blocked: [ID: Set<Lane>] = [:]
  /// The `.offline` requests whose first try is under way, by lane.
  private var firstTries: [Lane: Set<ID>] = [:]
  /// For each lane, the last write of this client that has had no try yet. It gets one without being asked.
  private var untried: [Lane: ID] = [:]

  init(maxConcurrentLanes: Int, maxAttempts: Int) {
    self.maxConcurrentLanes = max(1, maxConcurrentLanes)
    self.maxAttempts = max(1, maxAttempts)
  }

  var hasReadyLanes: Bool { !ready.isEmpty }
  var hasUntriedWrites: Bool { !untried.isEmpty }
  /// When the next back-off ends.
  var nextAlarm: TimeInterval? { alarms.earliest }

  /// Whether a lane will be ready as soon as a first try has ended.
  var awaitsFirstTry: Bool {
    firstTries.keys.contains { lane in
      if case .blocked(let id) = lanes[lane]?.status { firstTries[lane]?.contains(id) == true } else { false }
    }
  }

  /// The back-off that a lane is waiting for, if any.
  func delay(of lane: Lane) -> Delay? {
    switch lanes[lane]?.status {
    case .delayed(let delay): delay
    case .held(let origin): origins[origin]?.delay
    default: nil
    }
  }

  // MARK: What the outbox reports

  /// Notes a lane that has entries.
  mutating func add(_ lane: Lane) {
    guard lanes[lane] == nil else { return }
    lanes[lane] = LaneState()
    ready.append(lane)
  }

  /// Notes a new write of this client, which waits for any back-off that its lane is in.
  mutating func addWrite(_ id: ID, to lane: Lane) {
    add(lane)
    untried[lane] = max(id, untried[lane] ?? id)
    switch lanes[lane]?.status {
    case .active:
      // Its turn may have failed already, and the write then earns an early try as if the turn were over.
      lanes[lane]?.hasChanged = true
      tryEarly(lane)
    case .blocked: makeReady(lane)
    default: tryEarly(lane)
    }
  }

  /// Notes that a lane's first entry may be another one now.
  mutating func refresh(_ lane: Lane) {
    add(lane)
    if lanes[lane]?.status == .active { lanes[lane]?.hasChanged = true } else { makeReady(lane) }
  }

  /// Notes that an entry is no longer pending.
  mutating func unblock(childrenOf id: ID) {
    for lane in blocked.removeValue(forKey: id) ?? [] { refresh(lane) }
  }

  mutating func beginFirstTry(_ id: ID, in lane: Lane) { firstTries[lane, default: []].insert(id) }

  mutating func endFirstTry(_ id: ID, in lane: Lane) {
    firstTries[lane]?.remove(id)
    if firstTries[lane]?.isEmpty == true { firstTries[lane] = nil }
    if lanes[lane]?.status == .active { lanes[lane]?.hasChanged = true }
    unblock(childrenOf: id)
  }

  /// Makes the lanes whose back-off is over ready.
  mutating func wake(at now: TimeInterval) {
    for alarm in alarms.takeDue(at: now) {
      switch alarm {
      case .lane(let lane): makeReady(lane, .due)
      case .origin(let origin): endDelay(of: origin)
      }
    }
  }

  /// Has the blocked lanes look again, since another process may have delivered what they wait for.
  mutating func recheckBlockedLanes() {
    for lane in blocked.values.joined() { makeReady(lane) }
  }

  /// Ends every back-off, or with `.prompt` those that no server asked for.
  mutating func expedite(_ urgency: Urgency) {
    for (origin, state) in origins where urgency == .immediate || state.delay?.cause != .retryAfter {
      release(origin)
    }
    // Changing the table while iterating over it would copy it whole.
    for lane in Array(lanes.keys) {
      guard let state = lanes[lane] else { continue }
      switch state.status {
      case .held: break
      case .ready, .active: lanes[lane]?.urgency = max(state.urgency, urgency)
      case .delayed, .blocked: makeReady(lane, urgency)
      }
    }
  }

  /// Notes that a request outside the outbox has succeeded, so that a stored one may too.
  mutating func noteSuccess(at origin: String?) {
    if let origin, origins[origin]?.delay?.cause == .unreachable { release(origin) }
    // Only a new back-off brings new early tries, so most successes need not look at every waiting lane.
    guard exchange(&hasNewDelays, with: false) else { return }
    for alarm in alarms.keys {
      switch alarm {
      case .lane(let lane): tryEarly(lane)
      case .origin(let origin): if let lane = firstHeldLane(of: origin) { tryEarly(lane) }
      }
    }
  }

  /// Stops making tries for this client's writes without being asked.
  mutating func forgetUntriedWrites() { untried = [:] }

  // MARK: Turns

  /// The lane that has waited longest for a turn, unless as many as are allowed have one already.
  mutating func nextTurn() -> Lane? {
    guard activeCount < maxConcurrentLanes, let lane = ready.popFirst() else { return nil }
    activeCount += 1
    lanes[lane]?.status = .active
    lanes[lane]?.hasChanged = false
    lanes[lane]?.nextStatus = .ready
    return lane
  }

  /// Ends a turn once its changes are in the store.
  mutating func endTurn(_ lane: Lane) {
    guard let state = lanes[lane] else { return }
    activeCount -= 1
    let isStale = state.hasChanged || state.urgency >= .prompt
    if isStale, case .blocked(let id) = state.nextStatus { stopWaiting(lane, for: id) }
    if let status = isStale ? .ready : state.nextStatus {
      lanes[lane]?.status = status
      enter(status, lane)
    } else {
      (lanes[lane], untried[lane]) = (nil, nil)
    }
    if let origin = state.probedOrigin { endProbe(of: origin, by: lane) }
    forgetIdleOrigins()
  }

  /// Ends a turn in which the store failed. The lane waits with all the others until the store is tried again.
  mutating func abandonTurn(_ lane: Lane) {
    lanes[lane]?.hasChanged = true
    endTurn(lane)
  }

  func earliestFirstTry(in lane: Lane) -> ID? { firstTries[lane]?.min() }

  mutating func noteTry(upTo id: ID, in lane: Lane) {
    if untried[lane].map({ $0 <= id }) == true { untried[lane] = nil }
  }

  /// Moves a waiting lane to the back of the ready queue.
  mutating func makeReady(_ lane: Lane, _ urgency: Urgency = .normal) {
    guard let state = lanes[lane] else { return }
    lanes[lane]?.urgency = max(state.urgency, urgency)
    switch state.status {
    case .ready, .active: return
    case .delayed: alarms[.lane(lane)] = nil
    case .held: break
    case .blocked(let id): stopWaiting(lane, for: id)
    }
    lanes[lane]?.status = .ready
    ready.append(lane)
  }

  private mutating func enter(_ status: Status, _ lane: Lane) {
    if status != .ready { hasNewDelays = true }
    switch status {
    case .ready, .active: ready.append(lane)
    case .delayed(let delay): alarms[.lane(lane)] = delay.end
    case .held(let origin): hold(lane, for: origin)
    case .blocked: break
    }
  }

  private mutating func stopWaiting(_ lane: Lane, for id: ID) {
    blocked[id]?.remove(lane)
    if blocked[id]?.isEmpty == true { blocked[id] = nil }
  }

  /// Lets a lane try before its back-off is over, if that costs it no attempt and there are early tries left.
  private mutating func tryEarly(_ lane: Lane) {
    switch lanes[lane]?.status {
    case .delayed(let delay) where delay.earlyTries == 0: return
    case .held(let origin) where origins[origin]?.allowsEarlyTry(isEager: true, hasFailed: true) != true:
      return
    default:
      lanes[lane]?.isEager = true
      makeReady(lane, .early)
    }
  }
}

extension Backoff {
  static let automaticReplay = Backoff(initial: 1, maximum: 300)
}
