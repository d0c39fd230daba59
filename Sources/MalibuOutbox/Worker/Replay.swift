import Foundation

/// A caller of `replay()` or `drain`.
struct Replay {
  let promise: Promise<ReplayReport>
  /// Sends, with this caller's task-local values, the entries that have no waiting caller of their own.
  let send: Sender
  /// When a drain's time is up, on the client's clock. A plain replay has none.
  let deadline: TimeInterval?
  /// Whether the worker was at rest, so that its run may end when this does.
  let hasStartedWorker: Bool
  /// How many requests had been handed over when it was asked for.
  let handovers: Int
  /// Whether a step has begun since it was asked for, and since those requests were stored.
  var hasBegun: Bool = false
  var report = ReplayReport()
}

extension ReplayReport {
  fileprivate func outOfTime(remaining: Int) -> ReplayReport {
    var report = self
    report.remaining = remaining
    report.interruption =
      remaining > 0
      ? NetworkError.postponed("the time to drain is up", kind: .timedOut, by: interruption) : nil
    return report
  }
}

extension Outbox {
  /// How long a caller whose time is up still waits for a remote store to say how things stand.
  package static let grace: TimeInterval = 1

  /// Tries every lane at once. With a `timeout`, it goes on after each back-off until that time is up.
  package func replay(drainingFor timeout: TimeInterval? = nil) -> Promise<ReplayReport> {
    guard store != nil, let client else { return Promise(value: ReplayReport()) }
    guard !DeliveryScope.isWithin(self) else {
      let name = timeout == nil ? "replay()" : "drain"
      return Promise(
        error: NetworkError(kind: .invalidRequest, reason: "\(name) cannot be called from onDelivery"))
    }
    let promise = Promise<ReplayReport>()
    let send = client.makeSender()
    let deadline = timeout.map { clock.now.storableSeconds + $0 }
    update { state in
      let isAtRest = !state.worker.isRunning || state.replays.contains(where: \.hasStartedWorker)
      state.replays.append(
        Replay(
          promise: promise, send: send, deadline: deadline, hasStartedWorker: isAtRest,
          handovers: state.handovers.begun))
      state.busyClient = client
      state.requestExpedite(restarting: timeout != nil)
      for delivery in state.worker.deliveries.values { delivery.repeatAtOnceIfItFails() }
    }
    promise.onCancel { [weak self, key = ObjectIdentifier(promise)] in _ = self?.endReplay(key) }
    guard let timeout else { return promise }
    let timer = Workers.startTask { [self] in
      guard (try? await clock.sleep(for: timeout)) != nil, let report = endReplay(ObjectIdentifier(promise))
      else { return }
      if isRemote {
        Workers.after(Self.grace) { [self] in promise.settle(Result { try estimate(report) }) }
      }
      promise.settle(Result { report.outOfTime(remaining: try totals().pending) })
    }
    promise.onSettle { _ in timer.cancel() }
    return promise
  }

  /// Completes a drain's report without the store, which does not answer.
  private func estimate(_ report: ReplayReport) throws -> ReplayReport {
    let (stored, waiting) = state.withLock { ($0.worker.pendingCount, $0.handovers.waiting) }
    guard let stored else {
      throw NetworkError(kind: .storage, reason: "the time to drain is up, and the store has not answered")
    }
    return report.outOfTime(remaining: stored + waiting)
  }

  /// Ends automatic replay and every attempt, and resolves once the lanes are free for other workers and no request is
  /// left that may yet have to be stored.
  func stop() -> Promise<Void> {
    state.withLock { $0.stops += 1 }
    setAutomatic(nil)
    cancelAll()
    let settled = state.withLock { $0.worker.deliveries.values.map(\.hasEnded) }
    let stopped = Promise<Void>()
    // Results are settled ahead of any job that is submitted after them.
    when(settled).onSettle { [self] _ in
      let job = Job { _ in
      } finish: { [self] _ in
        // Every earlier handover has its outcome by now. A first attempt that is cut short could not be stored.
        let firstAttempts = state.withLock { $0.firstAttempts.values.flatMap(\.values) }
        when(firstAttempts).onSettle { _ in Workers.run { stopped.resolve() } }
      }
      submit(job)
    }
    return stopped
  }

  /// Forgets a replay that is cancelled or out of time, and stops the worker if it ran only for that.
  private func endReplay(_ promise: ObjectIdentifier) -> ReplayReport? {
    let (report, unwanted): (ReplayReport?, [Delivery]) = update { state in
      guard let index = state.replays.firstIndex(where: { ObjectIdentifier($0.promise) == promise }) else {
        return (nil, [])
      }
      var replay = state.replays.remove(at: index)
      replay.report.interruption = state.worker.interruption ?? replay.report.interruption
      // The step lets go of the client.
      state.worker.needsStep = true
      guard replay.hasStartedWorker, state.replays.isEmpty, state.waiters.isEmpty else {
        return (replay.report, [])
      }
      state.worker.stop()
      return (replay.report, Array(state.worker.deliveries.values))
    }
    for delivery in unwanted { delivery.cancel() }
    return report
  }
}

extension Outbox.State {
  /// Adds to the reports. Replays that overlap do not report one entry twice, but each drain has all.
  mutating func report(_ change: (inout ReplayReport) -> Void) {
    let first = replays.firstIndex { $0.deadline == nil }
    for index in replays.indices where index == first || replays[index].deadline != nil {
      change(&replays[index].report)
    }
  }

  /// Answers the replays that a step which found nothing to do has served, and the drains that waiting cannot help.
  mutating func endReplays(after step: Step, remaining: Int, cause: NetworkError?, notices: inout Notices) {
    let findings = step.findings
    var waiting: [Replay] = []
    for var replay in replays {
      replay.report.remaining = remaining
      replay.report.interruption = remaining > 0 ? cause : nil
      let hasHope =
        replay.deadline.map { findings.areOthersSending || findings.nextDue ?? .infinity < $0 } ?? false
      if !replay.hasBegun || (hasHope && findings.totals.pending > 0 && !step.isPaused) {
        waiting.append(replay)
      } else {
        notices.add { [replay] in replay.promise.resolve(replay.report) }
      }
    }
    replays = waiting
  }
}
