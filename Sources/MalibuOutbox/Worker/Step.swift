import Foundation
import Synchronization

/// One step of a worker: it settles the attempts that have ended, and claims what follows in the same commit.
///
/// Only the committing thread uses it.
final class Step {
  /// What the store has said.
  struct Findings {
    var claims: [Claim] = []
    /// The seconds that each of its leases has left, if it has looked.
    var leases: [String: TimeInterval]?
    var areOthersSending: Bool = false
    var hasMore: Bool = false
    /// Whether nothing is due or being sent.
    var isIdle: Bool = true
    /// On the client's clock.
    var nextDue: TimeInterval?
    /// The lanes that callers wait in. It is `nil` if the store is gone.
    var lanes: [LaneKey: LaneStanding]?
    var totals = StoreTotals()
    /// Why entries are left, for a report.
    var obstacle: NetworkError?
    var hasOthersLanes: Bool = false
  }

  let start: Instant = .now
  let claimant: Claimant
  let settlements: [Settlement]
  /// The attempts that go on, by their leases.
  let deliveries: [String: Delivery]
  /// How many lanes it may claim, or `nil` if it is not running.
  let room: Int?
  let expedite: Worker.Expedite?
  let successes: Set<String>?
  let eagerLanes: Set<LaneKey>
  let renews: Bool
  let isPaused: Bool
  /// Whether a report or the log is to say why entries are left.
  let explains: Bool
  var failure: (any Error)?
  var findings = Findings()

  init(_ state: inout Outbox.State, claimant: Claimant, width: Int, settlingAtMost limit: Int) {
    let settlements = Array(state.worker.results.prefix(limit))
    state.worker.results.removeFirst(settlements.count)
    state.worker.gathering.take()?.cancel()
    var deliveries = state.worker.deliveries
    for settlement in settlements { deliveries[settlement.claim.lease] = nil }
    let isRunning = state.worker.isRunning && !state.isPaused
    self.claimant = claimant
    self.settlements = settlements
    self.deliveries = deliveries
    room = isRunning ? max(0, width - deliveries.count) : nil
    expedite = isRunning ? state.worker.expedite : nil
    successes = state.worker.successes.take()
    eagerLanes = exchange(&state.worker.eagerLanes, with: [])
    renews = exchange(&state.worker.needsRenewal, with: false)
    isPaused = state.isPaused
    explains = !state.replays.isEmpty || (isRunning && !state.worker.hasWarned)
    state.worker.expedite = nil
    state.worker.hasNewReason = false
    if isRunning { state.worker.isWoken = false }
    for index in state.replays.indices where state.replays[index].handovers <= state.handovers.ended {
      state.replays[index].hasBegun = true
    }
  }
}

extension Outbox {
  private static let leaseCount = Atomic(0)

  /// Gives `nil` if the worker has nothing to do.
  func beginStep(beside jobs: [Job]) -> Step? {
    let isWanted = state.withLock { state in
      let needsStep = exchange(&state.worker.needsStep, with: false)
      guard let client = state.client else { return false }
      let hasWork = !state.isPaused && jobs.contains { [state] in $0.startsWork(state) }
      if hasWork || (state.replaysAutomatically && !jobs.isEmpty) { state.worker.isRunning = true }
      let joinsJobs = !jobs.isEmpty && (state.worker.isRunning || !state.worker.results.isEmpty)
      guard needsStep || joinsJobs else { return false }
      state.busyClient = client
      return true
    }
    guard isWanted else { return nil }
    let owners = owners
    let width = max(1, configuration.maxConcurrentLanes)
    // A step that took all of a wide worker's lanes would leave its connections idle until the commit. But a job
    // relies on finding every earlier result settled.
    let limit = jobs.isEmpty ? max(Worker.wide, width / 2) : .max
    return state.withLock { state in
      if let last = exchange(&state.worker.owners, with: owners), last != owners {
        state.worker.hasWarned = false
        if state.replaysAutomatically, state.worker.expedite == nil { state.requestExpedite() }
      }
      state.worker.needsStep = false
      let id = state.worker.id
      let claimant = Claimant(id: id, owners: owners) {
        "\(id)/\(Self.leaseCount.add(1, ordering: .relaxed).newValue)"
      }
      return Step(&state, claimant: claimant, width: width, settlingAtMost: limit)
    }
  }

  func settling(_ step: Step) -> Job {
    Job(run: { try $0.settle(step.settlements) }, finish: { step.failure = $0 })
  }

  func claiming(_ step: Step) -> Job {
    Job { [self] transaction in
      if let failure = step.failure { throw failure }
      step.findings = try advance(step, in: transaction)
    } finish: { [self] error in
      if let error { fail(step, error) } else { complete(step) }
    }
  }

  private func advance(_ step: Step, in transaction: Transaction) throws -> Step.Findings {
    var findings = Step.Findings()
    func renew() throws {
      let held = step.deliveries.mapValues(\.claim.lane)
      let renewal = try transaction.renew(held, for: step.claimant) { store?.hasLeft($0) ?? false }
      findings.leases = renewal.kept
      findings.areOthersSending = renewal.areOthersSending
    }
    if step.renews { try renew() }
    if let room = step.room {
      try join(step.claimant.id, generation: transaction.totals.generation)
      transaction.eagerLanes.formUnion(step.eagerLanes)
      transaction.staleLanes.formUnion(step.eagerLanes)
      if let expedite = step.expedite {
        try transaction.expedite(for: step.claimant, restarting: expedite.restarts)
      }
      // Claims wait until every back-off is ended, or a lane that failed meanwhile would be tried twice.
      if !transaction.hasMore {
        if let origins = step.successes { try transaction.noteSuccess(at: origins, for: step.claimant) }
        if try transaction.admitArrivals(nextID: nextID) { transaction.hasMore = true }
        findings.claims = try transaction.claim(room, for: step.claimant)
      }
      if findings.claims.isEmpty, step.deliveries.isEmpty, !step.renews, !transaction.hasMore {
        try renew()
        if !transaction.staleLanes.isEmpty {
          findings.claims = try transaction.claim(room, for: step.claimant)
        }
      }
    }
    try transaction.placeStaleLanes()
    findings.hasMore = transaction.hasMore
    findings.isIdle = findings.claims.isEmpty && step.deliveries.isEmpty && !findings.hasMore
    findings.nextDue = transaction.nextDue.map { $0 - transaction.clockOffset }
    findings.totals = try transaction.totals
    findings.lanes = try standings(in: transaction, at: step, with: findings)
    if findings.isIdle, step.explains, findings.totals.pending > 0 {
      findings.hasOthersLanes = try transaction.hasLanes(ofOthersThan: step.claimant.owners)
      findings.obstacle = try transaction.obstacle(for: step.claimant)
    }
    return findings
  }

  /// A store whose files were deleted has lost the sign that this worker is alive.
  private func join(_ id: Int64, generation: Int) throws {
    guard state.withLock({ $0.worker.presence?.generation != generation }) else { return }
    let token = try store?.join(as: id)
    state.withLock { $0.worker.presence = (generation, token) }
  }

  private func complete(_ step: Step) {
    let findings = step.findings
    for settlement in step.settlements { settlement.finishedUpload.map { _ = unlink($0) } }
    for (lease, delivery) in step.deliveries {
      guard let leases = findings.leases else { break }
      if let left = leases[lease] { delivery.extendLease(to: step.start + left) } else { delivery.cancel() }
    }
    let started = findings.claims.map {
      Delivery($0, of: self, leasedUntil: step.start + configuration.leaseLength)
    }
    let earlier = findings.isIdle && step.explains ? earlierStores?.pendingCount ?? 0 : 0
    var notices = Notices()
    let sweeps = update { state in
      state.worker.isStalled = false
      state.worker.pendingCount = findings.totals.pending
      for settlement in step.settlements { state.didSettle(settlement, notices: &notices) }
      for delivery in started { state.worker.deliveries[delivery.claim.lease] = delivery }
      if step.room != nil { state.worker.nextDue = findings.nextDue }
      if !state.worker.results.isEmpty { scheduleSettling(&state) }
      if findings.hasMore, state.worker.isRunning {
        state.worker.needsStep = true
        if findings.claims.isEmpty { state.worker.expedite = state.worker.expedite ?? step.expedite }
      }
      state.postponeWaiters(after: step, folder: store?.folder, notices: &notices)
      if findings.isIdle { state.rest(after: step, earlierEntries: earlier, notices: &notices) }
      return step.room != nil && findings.lanes != nil && !exchange(&state.worker.hasSwept, with: true)
    }
    // Whatever stopped the worker during the commit could not cancel these.
    let isStopped = state.withLock { !$0.worker.isRunning }
    for delivery in started { if isStopped { delivery.withdraw() } else { delivery.start() } }
    notices.send()
    if sweeps { Workers.startTask { self.sweepCopies() } }
  }

  /// The results are kept for the next step, so this client at least never sends their entries again.
  private func fail(_ step: Step, _ error: any Error) {
    var notices = Notices()
    update { state in
      for settlement in step.settlements { state.answerDelivered(by: settlement, notices: &notices) }
      state.worker.results = step.settlements + state.worker.results
      state.worker.expedite = state.worker.expedite ?? step.expedite
      let kind = (error as? NetworkError)?.kind ?? .storage
      let cause = NetworkError.postponed("the replay stopped", kind: kind, by: error, wasSent: true)
      let sending = Set(step.deliveries.values.map(\.claim.lane))
      for waiter in state.waiters.lanes.filter({ !sending.contains($0) }).flatMap({
        state.waiters.take(in: $0)
      }) {
        notices.reject(waiter, cause)
      }
      for replay in state.replays where replay.hasBegun { notices.add { replay.promise.reject(error) } }
      state.replays.removeAll(where: \.hasBegun)
      if !exchange(&state.worker.isStalled, with: true), let client = state.client {
        notices.add { client.log(cause) }
      }
      if step.deliveries.isEmpty, !state.worker.needsStep { notices.release(&state.busyClient) }
    }
    notices.send()
  }

  /// Leftover copies waste space and nothing more, so a failure here is not worth failing for.
  func sweepCopies() { try? copies?.sweep { id in try read { try $0.entry(id) != nil } ?? false } }
}

extension Outbox.State {
  /// The most origins for which a success is watched.
  private static let maxUnreachable: Int = 1000

  fileprivate mutating func didSettle(_ settlement: Settlement, notices: inout Notices) {
    let claim = settlement.claim
    worker.deliveries[claim.lease] = nil
    answerDelivered(by: settlement, notices: &notices)
    guard !settlement.outcomes.isEmpty, let last = claim.entries.last else { return }
    let isHalved = claim.entries.count > 1 && settlement.outcomes.allSatisfy { $0 == .fail || $0 == .hold }
    if !isHalved, untried[claim.lane] ?? .max <= last.id { untried[claim.lane] = nil }
    guard settlement.outcomes.contains(.retry) else { return }
    noteFailure(settlement.cause, at: claim.origin.name.dropFirst())
  }

  mutating func noteFailure(_ cause: Wait.Cause, at origin: Substring) {
    if cause == .unreachable || cause == .declined { worker.hasNewWaits = true }
    if cause == .unreachable, worker.unreachable.count < Self.maxUnreachable {
      worker.unreachable.insert(String(origin))
    }
  }

  /// Ends the run, and with it the replays, unless there is a new reason to go on.
  fileprivate mutating func rest(after step: Step, earlierEntries: Int, notices: inout Notices) {
    let findings = step.findings
    var others: NetworkError?
    if findings.hasOthersLanes {
      others = .waitsForSignIn
    } else if earlierEntries > 0 {
      others = .waitsForEarlierClient
    }
    if step.explains, !exchange(&worker.hasWarned, with: true), let others, let client {
      notices.add { client.log(others) }
    }
    let cause = step.isPaused ? NetworkError.paused : worker.interruption ?? others ?? findings.obstacle
    endReplays(
      after: step, remaining: findings.totals.pending + earlierEntries, cause: cause, notices: &notices)
    guard !worker.hasNewReason else { return }
    worker.isRunning = false
    worker.interruption = nil
    if step.room != nil, findings.nextDue == nil {
      untried = [:]
      worker.unreachable = []
    }
    if replays.isEmpty { notices.release(&busyClient) }
  }
}
