import Foundation

/// What one client knows as a worker: its attempts, and why it should make a step.
struct Worker {
  struct Expedite {
    /// Whether back-offs start again from the shortest.
    let restarts: Bool
  }

  /// With this many attempts under way, it gathers results for its steps.
  static let wide: Int = 256
  static let longestGathering: TimeInterval = 0.01

  /// Also the byte that it locks in a local store, which limits its size.
  let id = Int64.random(in: 1..<1 << 62)
  /// By their leases, until they are settled.
  var deliveries: [String: Delivery] = [:]
  var results: [Settlement] = []
  /// Ends the wait for more results.
  var gathering: Workers.Timer?

  var needsStep: Bool = false
  /// Whether it claims lanes. It does from a reason to run until nothing is due or being sent.
  var isRunning: Bool = false
  /// Whether it has had a reason to run since its last step began.
  var hasNewReason: Bool = false
  /// Whether the store has told of new work. That is a reason to run once the worker has room for it.
  var isWoken: Bool = false
  var needsRenewal: Bool = false
  var expedite: Expedite?
  /// The lanes that got a write while it was not running, which may earn them an early attempt.
  var eagerLanes: Set<LaneKey> = []
  /// The origins at which other requests have succeeded, if any have.
  var successes: Set<String>?
  /// The origins that it could not reach, and whether it has begun a back-off that a success may cut short.
  var unreachable: Set<String> = []
  var hasNewWaits: Bool = false

  /// The owners of its last step.
  var owners: [String]?
  /// Whether it has logged that entries wait for others than those.
  var hasWarned: Bool = false
  /// How many entries were pending after its last step that did not fail.
  var pendingCount: Int?
  /// Whether the store failed in its last step.
  var isStalled: Bool = false
  var hasSwept: Bool = false
  /// The first reason why an entry had to wait, since it began to run.
  var interruption: NetworkError?

  /// When the next lane is due, on the client's clock.
  var nextDue: TimeInterval?
  var alarm: (time: TimeInterval, task: Task<Void, Never>)?
  var heartbeat: Workers.Timer?
  var isPolling: Bool = false
  var presence: (generation: Int, token: (any AnyObject & Sendable)?)?
  var listener: (any AnyObject & Sendable)?

  mutating func requestRun() {
    needsStep = true
    isRunning = true
    hasNewReason = true
  }

  /// Claims no more lanes.
  mutating func stop() {
    isRunning = false
    hasNewReason = false
    expedite = nil
  }

  mutating func noteSuccess(at origin: String?) {
    let recovered = origin.flatMap { unreachable.remove($0) }
    guard exchange(&hasNewWaits, with: false) || recovered != nil else { return }
    successes = (successes ?? []).union(recovered.map { [$0] } ?? [])
    requestRun()
  }

  mutating func stopTimers() {
    alarm.take()?.task.cancel()
    heartbeat.take()?.cancel()
    gathering.take()?.cancel()
  }
}

/// The worker's timers. The alarm is for the next lane that is due, on the client's clock. The heartbeat, on
/// the system's, renews leases and looks for what other processes have stored or left.
extension Outbox {
  func resetTimers(_ state: inout State) {
    let isAutomatic = state.replaysAutomatically
    let watches = isAutomatic && (state.worker.hasNewWaits || !state.worker.unreachable.isEmpty)
    watchesSuccesses.store(watches, ordering: .relaxed)

    let time = isAutomatic ? state.worker.nextDue : nil
    if time != state.worker.alarm?.time {
      state.worker.alarm.take()?.task.cancel()
      state.worker.alarm = time.map { ($0, startAlarm(at: $0)) }
    }
    // An idle worker's heartbeat is left to run out, which is cheaper than a new timer for each write.
    guard state.worker.heartbeat == nil, store != nil, state.needsHeartbeat else { return }
    state.worker.heartbeat = Workers.after(min(1, configuration.leaseLength / 5)) { [weak self] in
      self?.beat()
    }
  }

  /// Asks for a step for the results. Much of a step's cost is the same for any number of them, so a wide worker
  /// waits a moment for a third of its attempts to end.
  func scheduleSettling(_ state: inout State) {
    let attempts = state.worker.deliveries.count
    guard attempts >= Worker.wide, state.worker.results.count < attempts / 3 else {
      state.worker.needsStep = true
      return
    }
    guard state.worker.gathering == nil else { return }
    state.worker.gathering = Workers.after(Worker.longestGathering) { [weak self] in
      self?.update { $0.worker.needsStep = true }
    }
  }

  private func startAlarm(at time: TimeInterval) -> Task<Void, Never> {
    Workers.startTask { [weak self, clock] in
      guard (try? await clock.sleep(for: max(0, time - clock.now.storableSeconds))) != nil else { return }
      self?.update { state in
        guard state.worker.alarm?.time == time else { return }
        state.worker.alarm = nil
        state.worker.nextDue = nil
        state.worker.requestRun()
      }
    }
  }

  private func beat() {
    let (deliveries, polls) = update { state in
      state.worker.heartbeat = nil
      let isBusy = !state.worker.deliveries.isEmpty || !state.replays.isEmpty
      let isAwaited = !state.replays.isEmpty || state.worker.isStalled
      if isBusy {
        state.worker.needsRenewal = true
        state.worker.needsStep = true
      }
      if isAwaited, state.replaysAutomatically { state.worker.requestRun() }
      let polls = !state.worker.needsStep && !state.isPaused && state.automaticBackoff != nil
      return (Array(state.worker.deliveries.values), polls && !exchange(&state.worker.isPolling, with: true))
    }
    for delivery in deliveries { delivery.cancelIfLeaseHasEnded() }
    if polls { Workers.startTask { Workers.whileBlocked(self.poll) } }
  }

  private func poll() {
    let owners = owners
    let lines = owners.flatMap { owner in
      [Lane.Line.ready, Lane.Line.leased, Lane.Line.backoff, Lane.Line.timer].map {
        LaneLine(name: $0, owner: owner)
      }
    }
    // A store that cannot be asked fails the step, which logs why.
    let hasWork = (try? store?.hasWork(in: lines)) ?? true
    update { state in
      state.worker.isPolling = false
      if state.replaysAutomatically, hasWork || owners != state.worker.owners { state.worker.requestRun() }
    }
  }
}

extension Outbox.State {
  fileprivate var needsHeartbeat: Bool {
    guard client != nil else { return false }
    return !worker.deliveries.isEmpty || !replays.isEmpty || (!isPaused && automaticBackoff != nil)
      || (worker.isStalled && replaysAutomatically)
  }
}
