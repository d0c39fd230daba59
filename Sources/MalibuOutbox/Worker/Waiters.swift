import Foundation

/// A caller who waits for the reply to a stored request.
package struct Waiter: Sendable {
  let promise: Promise<Response>
  /// Sends with what cannot be stored: the context, the mock, the progress reporter and task-local values.
  let send: Sender
  /// The method and URL, for errors.
  let subject: @Sendable () -> String
  /// Whether a token refresh made the request. An entry that is being sent may be waiting for that refresh.
  let isPartOfRefresh: Bool
  /// The store's ``StoreTotals/generation`` when the request was stored.
  var generation: Int = 0

  package init(
    promise: Promise<Response>, isPartOfRefresh: Bool, subject: @escaping @Sendable () -> String,
    send: @escaping Sender
  ) {
    self.promise = promise
    self.isPartOfRefresh = isPartOfRefresh
    self.subject = subject
    self.send = send
  }
}

/// A client's waiters, by id and by lane.
struct Waiters {
  private var all: [Entry.ID: (waiter: Waiter, lane: LaneKey)] = [:]
  private var ids: [LaneKey: Set<Entry.ID>] = [:]

  var isEmpty: Bool { all.isEmpty }
  var lanes: [LaneKey] { Array(ids.keys) }

  subscript(id: Entry.ID) -> Waiter? { all[id]?.waiter }

  func wait(in lane: LaneKey) -> Bool { ids[lane] != nil }

  mutating func insert(_ waiter: Waiter, for id: Entry.ID, in lane: LaneKey) {
    all[id] = (waiter, lane)
    ids[lane, default: []].insert(id)
  }

  mutating func take(_ id: Entry.ID) -> Waiter? {
    guard let (waiter, lane) = all.removeValue(forKey: id) else { return nil }
    ids[lane]?.remove(id)
    if ids[lane]?.isEmpty ?? false { ids[lane] = nil }
    return waiter
  }

  mutating func take(in lane: LaneKey, below end: Entry.ID = .max) -> [Waiter] {
    (ids[lane] ?? []).filter { $0 < end }.sorted().compactMap { take($0) }
  }

  mutating func takeAll() -> [Waiter] { all.keys.sorted().compactMap { take($0) } }
}

/// What callers are to be told once the lock is released. Settling a promise runs user code, such as validators,
/// which may use the store, so the committing thread leaves it to another.
struct Notices {
  private var all: [@Sendable () -> Void] = []

  mutating func add(_ notice: @escaping @Sendable () -> Void) { all.append(notice) }

  mutating func reject(_ waiter: Waiter, _ error: NetworkError) {
    add { waiter.promise.reject(error.about(waiter.subject())) }
  }

  /// Gives the caller of an entry that is no longer pending the response, or else the error.
  mutating func answer(_ waiter: Waiter, with response: Response?, or error: NetworkError?) {
    if let response { return add { waiter.promise.resolve(response) } }
    var error = error ?? NetworkError(kind: .invalidResponse)
    error.isStored = false
    reject(waiter, error)
  }

  /// Lets go of a client, which may be the last that anyone holds of it.
  mutating func release(_ client: inout (any OutboxClient)?) {
    if let client = client.take() { add { withExtendedLifetime(client) {} } }
  }

  func send() { if !all.isEmpty { Workers.run { [all] in for notice in all { notice() } } } }
}

/// How a lane stands for the callers who wait in it.
struct LaneStanding {
  /// Its first entry, if it has one and all its callers are to be checked against that.
  var head: Entry.ID?
  /// Why its callers have to wait, unless their turn is coming.
  var obstacle: NetworkError?
}

/// Telling listeners, reports and callers what a transaction has done.
extension Outbox {
  func announce(_ changes: [Transaction.Change], settling settlements: [Settlement]) {
    guard !changes.isEmpty else { return }
    let hasListeners = events.hasListeners
    for change in changes {
      let entry = change.entry
      if hasListeners {
        events.send(OfflineStore.Event(kind: change.kind, id: entry.id, entry: describe(entry)))
      }
      let isGone = change.kind == .delivered || change.kind == .removed || change.kind == .superseded
      // An empty file has a copy too, and a damaged entry may not know of its files.
      if isGone, entry.notes.hasFiles || entry.state == .damaged { copies?.removeAll(of: entry.id) }
    }
    var attempts: [Entry.ID: Int] = [:]
    for (index, settlement) in settlements.enumerated() where settlement.error != nil {
      for entry in settlement.claim.entries { attempts[entry.id] = index }
    }
    var notices = Notices()
    state.withLock { state in
      for change in changes {
        state.note(change, by: attempts[change.entry.id].map { settlements[$0] }, notices: &notices) {
          describe(change.entry).map { encoder.subject(of: $0.request) }
        }
      }
    }
    notices.send()
  }

  /// The standing of the lanes with callers that the transaction has changed, or at a rest or a renewal of all.
  func standings(in transaction: Transaction, at step: Step, with findings: Step.Findings) throws
    -> [LaneKey: LaneStanding]
  {
    let checksAll = findings.isIdle || step.renews
    let keys = state.withLock { state in
      guard !state.waiters.isEmpty else { return [LaneKey]() }
      return checksAll ? state.waiters.lanes : transaction.touchedLanes.filter(state.waiters.wait)
    }
    guard !keys.isEmpty else { return [:] }
    try transaction.load(keys)
    let claims = step.deliveries.values.map(\.claim) + findings.claims
    let leases = Set(claims.map(\.lease))
    let testedOrigins = Set(claims.map(\.origin))
    var standings: [LaneKey: LaneStanding] = [:]
    for key in keys {
      guard let lane = try transaction.lane(key) else {
        standings[key] = LaneStanding(head: .max)
        continue
      }
      var standing = LaneStanding(head: checksAll ? lane.record.head : nil)
      let mayMoveSoon =
        lane.record.line == Lane.Line.parents || lane.notes.behind != nil
        || (lane.isHeldForOrigin && testedOrigins.contains(lane.originKey))
      if leases.contains(lane.record.lease) {
        standing.obstacle = nil
      } else if !step.claimant.owners.contains(key.owner) {
        standing.obstacle = .waitsForSignIn
      } else if step.isPaused {
        standing.obstacle = .paused
      } else if findings.isIdle || !mayMoveSoon {
        standing.obstacle = try transaction.obstacle(to: lane) ?? (findings.isIdle ? .sentByOthers : nil)
      }
      standings[key] = standing
    }
    return standings
  }
}

extension Outbox.State {
  /// Answers the callers whose entries the attempt has delivered, even if that could not be recorded.
  mutating func answerDelivered(by settlement: Settlement, notices: inout Notices) {
    guard !waiters.isEmpty else { return }
    for (entry, outcome) in zip(settlement.claim.entries, settlement.outcomes) where outcome == .delivered {
      guard let waiter = waiters.take(entry.id) else { continue }
      notices.answer(waiter, with: settlement.isBodyUnread ? nil : settlement.response, or: settlement.error)
    }
  }

  /// Tells callers that their requests have to wait, or that they were lost with the store's folder.
  mutating func postponeWaiters(after step: Step, folder: URL?, notices: inout Notices) {
    guard !waiters.isEmpty else { return }
    let gone = Dictionary(
      uniqueKeysWithValues: step.findings.lanes == nil
        ? waiters.lanes.map { ($0, LaneStanding(head: .max)) } : [])
    func reject(_ waiter: Waiter, unlessDeleted cause: NetworkError) {
      let isDeleted = step.findings.lanes == nil || waiter.generation != step.findings.totals.generation
      let reason = "the offline store at \(folder?.path ?? "") was deleted with the request in it"
      notices.reject(waiter, isDeleted ? NetworkError(kind: .storage, reason: reason, wasSent: true) : cause)
    }
    for (lane, standing) in step.findings.lanes ?? gone {
      for waiter in standing.head.map({ waiters.take(in: lane, below: $0) }) ?? [] {
        reject(waiter, unlessDeleted: .sentByOthers)
      }
      guard let obstacle = standing.obstacle else { continue }
      for waiter in waiters.take(in: lane) { reject(waiter, unlessDeleted: obstacle) }
    }
  }

  fileprivate mutating func note(
    _ change: Transaction.Change, by attempt: Settlement?, notices: inout Notices, subject: () -> String?
  ) {
    let entry = change.entry
    let status = change.kind == .failed ? entry.refusalStatus : entry.notes.status
    let outcome = ReplayReport.Outcome(id: entry.id, statusCode: status ?? 0)
    switch change.kind {
    case .delivered: report { $0.delivered.append(outcome) }
    case .failed:
      report { $0.failed.append(outcome) }
      guard let waiter = waiters.take(entry.id) else { return }
      // A redirect that holds its lane is no answer for the caller, who would take it for the outcome.
      let isUnsettled = entry.record.isInLine && entry.notes.mayHaveArrived
      let response = isUnsettled || attempt?.isBodyUnread ?? false ? nil : attempt?.response
      notices.answer(waiter, with: response, or: attempt?.error ?? entry.notes.failure?.error)
    case .damaged:
      report { $0.damaged.append(entry.id) }
      guard let waiter = waiters.take(entry.id) else { return }
      notices.reject(
        waiter, NetworkError(kind: .storage, reason: "the stored request is damaged, and was set aside"))
    case .postponed:
      guard var error = attempt?.error else { return }
      error.isStored = true
      if let waiter = waiters.take(entry.id) { notices.reject(waiter, error) }
      guard worker.interruption == nil, !replays.isEmpty else { return }
      error.subject = error.subject ?? subject()
      worker.interruption = error
    case .removed, .superseded:
      if let waiter = waiters.take(entry.id) { notices.add(waiter.promise.cancel) }
    default: break
    }
  }
}
