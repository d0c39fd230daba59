import Foundation

/// A time during which the outbox holds the store's replay lock and gives lanes their turns. It ends when every
/// lane is empty or has to wait.
struct Pass {
  enum Phase {
    case opening, running, closing
  }

  /// Why no more turns are begun.
  enum Stop {
    case cancelled
    /// Another process or client has the replay lock.
    case locked
    case storeFailed(any Error)
  }

  let dispatcher: Dispatcher
  /// Whether `replay()` or `drain` began it, so that it may end when they do.
  let isForReplay: Bool
  var phase = Phase.opening
  var release: (@Sendable () -> Void)?
  var turns: [Lane: Task<Void, Never>] = [:]
  var isScanning: Bool = false
  var stop: Stop?
  /// The first reason why an entry had to wait.
  var interruption: NetworkError?
  /// How often it has been reopened since it last found an entry.
  var emptyRounds: Int = 0
}

/// A caller of `replay()` or `drain`.
struct Replay {
  let promise: Promise<ReplayReport>
  /// An entry that has no waiting caller of its own is sent with this one's task-local values.
  let caller: CallerContext
  let isDrain: Bool
  /// Keeps the client alive between the passes of a drain.
  let dispatcher: Dispatcher
  var report = ReplayReport()
}

extension Outbox {
  /// Tries every lane at once. With a `timeout`, it goes on after each back-off until that time is up.
  func replay(drainingFor timeout: TimeInterval? = nil) -> Promise<ReplayReport> {
    guard repository != nil, let dispatcher = state.withLock({ $0.dispatcher }) else {
      return Promise(value: ReplayReport())
    }
    guard !DeliveryScope.isWithin(self) else {
      let name = timeout == nil ? "replay()" : "drain"
      return Promise(
        error: NetworkError(kind: .invalidRequest, reason: "\(name) cannot be called from onDelivery"))
    }
    let replay = Replay(
      promise: Promise(), caller: CallerContext(), isDrain: timeout != nil, dispatcher: dispatcher)
    let (promise, now) = (replay.promise, now)
    update { state in
      state.replays.append(replay)
      if replay.isDrain { state.scheduler.drainStart = now }
      state.requestScan(.immediate)
    }
    promise.onCancel { [weak self, key = ObjectIdentifier(promise)] in _ = self?.endReplay(key) }
    guard let timeout else { return promise }
    let timer = Workers.startTask { [self] in
      guard (try? await clock.sleep(for: timeout)) != nil, var report = endReplay(ObjectIdentifier(promise))
      else { return }
      promise.settle(
        Result {
          report.remaining = try repository?.store.totals().pending ?? 0
          let late = NetworkError.postponed(
            "the time to drain is up", kind: .timedOut, by: report.interruption)
          report.interruption = report.remaining > 0 ? late : nil
          return report
        })
    }
    promise.onSettle { _ in timer.cancel() }
    return promise
  }

  /// Changes the state, and then starts whatever has become due: a pass, a scan, turns or the timer.
  @discardableResult
  func update<Output>(_ change: (inout State) -> Output) -> Output {
    let (output, oldTimer) = state.withLock { state in
      let output = change(&state)
      state.scheduler.isReplaying = state.replays.contains { !$0.isDrain }
      if !state.replays.contains(where: \.isDrain) { state.scheduler.drainStart = nil }
      if let editor { advancePass(&state, editor) }
      return (output, resetTimer(&state))
    }
    oldTimer?.cancel()
    return output
  }

  private func advancePass(_ state: inout State, _ editor: EntryEditor) {
    if state.pass == nil, state.needsPass, let dispatcher = state.dispatcher {
      state.pass = Pass(dispatcher: dispatcher, isForReplay: !state.replays.isEmpty)
      startOpening(&state, editor.repository)
    }
    guard state.pass?.phase == .running, let dispatcher = state.pass?.dispatcher else { return }
    if state.pass?.stop == nil, !state.isPaused, state.pass?.isScanning == false {
      if exchange(&state.needsScan, with: false) {
        state.pass?.isScanning = true
        Workers.startTask { self.scanWhileRunning(editor.repository) }
      }
      // Turns wait for a scan that is to end back-offs, or a lane would be tried both before and after it.
      while state.urgency == nil, let lane = state.scheduler.nextTurn() {
        let turn = LaneTurn(lane: lane, account: state.account, editor: editor, dispatcher: dispatcher)
        state.pass?.turns[lane] = Workers.startTask { await self.run(turn) }
      }
      if state.scheduler.activeCount == 0, state.scheduler.awaitsFirstTry { return }
    }
    guard state.scheduler.activeCount == 0, state.pass?.isScanning == false else { return }
    state.pass?.phase = .closing
    if state.pass?.stop == nil { state.needsPass = false }
    let release = state.pass?.release.take()
    Workers.startTask {
      release?()
      self.close(editor.repository)
    }
  }

  private func startOpening(_ state: inout State, _ repository: StoredRequestRepository) {
    state.pass?.phase = .opening
    state.pass?.stop = nil
    (state.needsPass, state.needsScan, state.stall.end) = (false, true, nil)
    let sweeps = !exchange(&state.hasSwept, with: true)
    let (isPaused, hasLanes) = (state.isPaused, !state.scheduler.lanes.isEmpty)
    Workers.startTask {
      if sweeps { repository.sweep() }
      var (release, stop): ((@Sendable () -> Void)?, Pass.Stop?) = (nil, nil)
      do {
        // An empty store is not locked, so that a client that stores nothing creates nothing.
        guard !isPaused, try hasLanes || repository.store.totals().pending > 0 else {
          return self.close(repository)
        }
        release = try repository.store.claimReplay()
        if release == nil { stop = .locked }
      } catch {
        stop = .storeFailed(error)
      }
      self.update { state in
        state.pass?.release = release
        state.pass?.phase = .running
        if let stop { state.pass?.stop = stop }
      }
    }
  }

  /// Tells the scheduler of the lanes in the store.
  private func scan(_ repository: StoredRequestRepository) throws {
    let start = ContinuousClock.now
    let lanes = try repository.lanes(for: account)
    state.withLock { state in
      for lane in lanes { state.scheduler.add(lane) }
      // However many lanes there are, scanning takes at most a twentieth of a long pass.
      state.nextScan = .now + max(.seconds(1), (.now - start) * 20)
    }
  }

  private func scanWhileRunning(_ repository: StoredRequestRepository) {
    let result = Result { try scan(repository) }
    update { state in
      state.pass?.isScanning = false
      if case .failure(let error) = result { state.pass?.stop = .storeFailed(error) }
      guard !state.needsScan, let urgency = state.urgency.take() else { return }
      state.scheduler.expedite(urgency)
    }
  }

  private func run(_ turn: LaneTurn) async {
    var failure: (any Error)?
    do {
      try await turn.run()
    } catch {
      failure = error
    }
    update { state in
      state.pass?.turns[turn.lane] = nil
      if state.nextScan <= .now, state.pass?.isScanning == false { state.needsScan = true }
      guard let failure else { return state.scheduler.endTurn(turn.lane) }
      state.scheduler.abandonTurn(turn.lane)
      if state.pass?.stop == nil { state.pass?.stop = .storeFailed(failure) }
    }
  }

  /// Ends the pass, whose lock has been released, or opens it again if there is more to do.
  private func close(_ repository: StoredRequestRepository) {
    let remaining = Result {
      let remaining = try repository.store.totals().pending
      // A process that stored an entry just before the lock was released has left it to this one.
      if remaining > 0, state.withLock({ $0.pass?.stop == nil && !$0.isPaused }) { try scan(repository) }
      return remaining
    }
    let now = now
    let ending: Ending? = update { state in
      if case .failure(let error) = remaining { state.pass?.stop = .storeFailed(error) }
      guard state.hasMoreToDo else { return state.endPass(remaining: (try? remaining.get()) ?? 0, at: now) }
      state.pass?.emptyRounds += 1
      startOpening(&state, repository)
      return nil
    }
    guard let ending else { return }
    postpone(ending.waiters) { ending.reasons[$0.submission.id] ?? .paused }
    for replay in ending.replays {
      replay.promise.settle(ending.failure.map { .failure($0) } ?? .success(replay.report))
    }
  }

  /// Forgets a replay that is cancelled or out of time, and stops the pass if nobody else wants it.
  private func endReplay(_ promise: ObjectIdentifier) -> ReplayReport? {
    let (replay, turns): (Replay?, [Task<Void, Never>]) = update { state in
      guard let index = state.replays.firstIndex(where: { ObjectIdentifier($0.promise) == promise }) else {
        return (nil, [])
      }
      var replay = state.replays.remove(at: index)
      replay.report.interruption = state.pass?.interruption ?? replay.report.interruption
      let isUnwanted = state.pass?.isForReplay == true && state.replays.isEmpty && state.waiters.isEmpty
      return (replay, isUnwanted ? state.cancelPass() : [])
    }
    for turn in turns { turn.cancel() }
    return replay?.report
  }

  /// Gives the timer that is no longer needed, to be cancelled outside the lock.
  private func resetTimer(_ state: inout State) -> Task<Void, Never>? {
    let end = state.triesUnasked ? state.stall.end ?? state.scheduler.nextAlarm : nil
    guard end != state.timer?.end else { return nil }
    let old = state.timer.take()?.task
    guard let end else { return old }
    let task = Workers.startTask { [weak self, clock] in
      guard let now = self?.now, (try? await clock.sleep(for: max(0, end - now))) != nil else { return }
      self?.update { state in
        guard state.timer?.end == end else { return }
        (state.timer, state.stall.end) = (nil, nil)
        // The timer's own time counts, in case the clock has been set back meanwhile.
        state.scheduler.wake(at: end)
        state.scheduler.recheckBlockedLanes()
        state.needsPass = true
      }
    }
    state.timer = (end, task)
    return old
  }
}

/// Who is to be told that a pass has ended, once the lock is released.
private struct Ending {
  let pass: Pass?
  var waiters: [Waiter] = []
  var reasons: [Entry.ID: NetworkError] = [:]
  var replays: [Replay] = []
  var failure: (any Error)?
}

extension Outbox.State {
  /// Adds to the reports. Replays that overlap do not report one entry twice, but each drain has all.
  mutating func record(_ change: (inout ReplayReport) -> Void) {
    let first = replays.firstIndex { !$0.isDrain }
    for index in replays.indices where index == first || replays[index].isDrain {
      change(&replays[index].report)
    }
  }

  mutating func noteInterruption(_ error: NetworkError) {
    if pass?.interruption == nil { pass?.interruption = error }
  }

  /// Begins no more turns, and gives those that are under way, to be cancelled outside the lock.
  mutating func cancelPass() -> [Task<Void, Never>] {
    (needsPass, urgency) = (false, nil)
    pass?.stop = .cancelled
    return pass.map { Array($0.turns.values) } ?? []
  }

  fileprivate var hasMoreToDo: Bool {
    switch pass?.stop {
    // A store whose index lists a lane that has no entries must not keep the pass going for ever.
    case nil: !isPaused && (needsPass || (scheduler.hasReadyLanes && pass?.emptyRounds ?? 0 < 2))
    case .cancelled: needsPass
    case .locked, .storeFailed: false
    }
  }

  fileprivate mutating func endPass(remaining: Int, at now: TimeInterval) -> Ending {
    var ending = Ending(pass: pass.take())
    var cause = isPaused ? NetworkError.paused : nil
    switch ending.pass?.stop {
    case .locked: cause = .postponed("another process or client is replaying this store", wasSent: true)
    case .storeFailed(let error):
      let kind = (error as? NetworkError)?.kind ?? .storage
      (cause, ending.failure) = (
        .postponed("the replay stopped", kind: kind, by: error, wasSent: true), error
      )
    case .cancelled, nil: break
    }
    (needsPass, urgency) = (false, nil)
    stall.count = ending.pass?.stop == nil ? 0 : min(stall.count + 1, 64)
    stall.end = stall.count == 0 ? nil : scheduler.endOfBackoff(step: stall.count, from: now)

    ending.waiters = waiters.take(waiters.committedIDs)
    for waiter in ending.waiters { ending.reasons[waiter.submission.id] = cause ?? reason(toWait: waiter) }
    for index in replays.indices {
      replays[index].report.remaining = remaining
      replays[index].report.interruption = remaining > 0 ? ending.pass?.interruption ?? cause : nil
    }
    let mayGoOn =
      remaining > 0 && !isPaused && ending.failure == nil && stall.end ?? scheduler.nextAlarm != nil
    ending.replays = replays.filter { !($0.isDrain && mayGoOn) }
    replays.removeAll { !($0.isDrain && mayGoOn) }
    return ending
  }

  /// Why a request is unanswered at the end of a pass that nothing stopped.
  private func reason(toWait waiter: Waiter) -> NetworkError {
    let (lane, own) = (waiter.submission.lane, waiter.submission.account)
    if own != nil, own != account { return .postponed("it waits for its account") }
    if let delay = scheduler.delay(of: lane) { return .waiting(for: delay) }
    if case .blocked(let id) = scheduler.lanes[lane]?.status {
      return .postponed("it waits for request \(id)")
    }
    return .postponed("another process or client has taken over its delivery", wasSent: true)
  }
}
