import Foundation

/// Runs a client's replays one after another, and settles the promises that wait on them.
final class Replayer: Sendable {
  struct State {
    /// Weak, so that a client that nobody holds is freed. A pass holds it for as long as it runs.
    weak var dispatcher: Dispatcher?
    var isPaused: Bool = false
    var onDelivery: (@Sendable (StoredRequest, Response) async throws -> Void)?
    var automatic: AutomaticReplay?
    var waiters: [Int64: (submission: Submission, isCommitted: Bool)] = [:]
    /// The callers of `replay()` whose pass is still to begin.
    var nextReports: [Promise<ReplayReport>] = []
    /// The task-local values of the first of them.
    var nextCaller: CallerContext?
    var isWanted: Bool = false
    var hasSwept: Bool = false
    /// How many entries were stored without starting a pass.
    var storedCount: Int = 0
    var current: (task: Task<Void, Never>, reports: [Promise<ReplayReport>])?
  }

  /// `nil` for a client that has nowhere to store requests.
  let repository: StoredRequestRepository?
  let events = Broadcast<OfflineStore.Event>()
  let firstAttempts = FirstAttempts()
  let maxAttempts: Int
  let clock: any TimeSource
  let state = Locked(State())

  init(store: (any RequestStore)?, configuration: OfflineConfiguration, clock: any TimeSource) {
    repository = store.map { [events] in
      StoredRequestRepository(store: $0, limits: configuration.limits, clock: clock, events: events)
    }
    maxAttempts = configuration.maxAttempts
    self.clock = clock
  }

  deinit { state.value.automatic?.timer?.cancel() }

  var dispatcher: Dispatcher? {
    get { state.withLock { $0.dispatcher } }
    set { state.withLock { $0.dispatcher = newValue } }
  }

  var onDelivery: (@Sendable (StoredRequest, Response) async throws -> Void)? {
    get { state.withLock { $0.onDelivery } }
    set { state.withLock { $0.onDelivery = newValue } }
  }

  var isPaused: Bool {
    get { state.withLock { $0.isPaused } }
    set {
      state.withLock { $0.isPaused = newValue }
      replayIfAutomatic()
    }
  }

  var waitingIDs: [Int64] { state.withLock { $0.waiters.filter(\.value.isCommitted).map(\.key) } }
  func waiter(for id: Int64) -> Submission? { state.withLock { $0.waiters[id]?.submission } }
  func takeWaiter(for id: Int64) -> Submission? {
    state.withLock { $0.waiters.removeValue(forKey: id)?.submission }
  }

  func replay() -> Promise<ReplayReport> {
    guard repository != nil else { return Promise(value: ReplayReport()) }
    guard !DeliveryScope.isWithin(self) else {
      return Promise(
        error: NetworkError(kind: .invalidRequest, reason: "replay() cannot be called from onDelivery"))
    }
    let promise = Promise<ReplayReport>()
    let caller = CallerContext()
    state.withLock { state in
      if state.nextReports.isEmpty { state.nextCaller = caller }
      state.nextReports.append(promise)
    }
    promise.onCancel { [weak self] in self?.stopIfUnwanted() }
    start()
    return promise
  }

  /// Has `commit` store the submission's request, and then replays up to it.
  ///
  /// The submission is known before the commit, because a pass that is running may reach the entry at once.
  func deliver(_ submission: Submission, commit: () throws -> Void) throws {
    state.withLock { $0.waiters[submission.id] = (submission, false) }
    do {
      try commit()
    } catch {
      _ = takeWaiter(for: submission.id)
      throw error
    }
    let isHeld = state.withLock { state in
      state.waiters[submission.id]?.isCommitted = true
      return state.automatic?.hold == .untilTimer
    }
    if isHeld {
      reject([submission.id], with: .postponed("the server has asked for a pause with Retry-After"))
    } else if DeliveryScope.isWithin(self) {
      reject([submission.id], with: .postponed("it is sent once onDelivery has returned"))
    } else if submission.call.isPartOfRefresh, state.withLock({ $0.current != nil }) {
      // The entry that is being sent may be waiting for this very refresh.
      reject([submission.id], with: .postponed("it is sent once the token refresh has ended"))
    } else {
      start()
    }
  }

  /// Has `remove` take entries out of the store, and cancels their promises if it did.
  ///
  /// Meanwhile they do not count as committed, or a pass that finds them gone would report them as stored.
  @discardableResult
  func withdraw(_ ids: [Int64], by remove: () throws -> Bool) throws -> Bool {
    let held = state.withLock { state in
      let held = ids.filter { state.waiters[$0]?.isCommitted == true }
      for id in held { state.waiters[id]?.isCommitted = false }
      return held
    }
    let outcome = Result(catching: remove)
    if case .success(true) = outcome {
      for submission in ids.compactMap(takeWaiter) { submission.promise.cancel() }
    } else if !held.isEmpty {
      state.withLock { state in
        for id in held { state.waiters[id]?.isCommitted = true }
      }
      start()
    }
    return try outcome.get()
  }

  func cancelAll() {
    let old = state.withLock { state in
      defer { (state.waiters, state.nextReports, state.nextCaller, state.isWanted) = ([:], [], nil, false) }
      return state
    }
    old.current?.task.cancel()
    for promise in old.nextReports + (old.current?.reports ?? []) { promise.cancel() }
    for waiter in old.waiters.values { waiter.submission.promise.cancel() }
  }

  /// Begins a pass, or if one is running has another follow it.
  func start() {
    guard let repository, let dispatcher = dispatcher else { return }
    state.withLock { state in
      state.isWanted = state.current != nil
      guard state.current == nil else { return }
      let (reports, caller, sweeps) = (state.nextReports, state.nextCaller.take(), !state.hasSwept)
      (state.nextReports, state.hasSwept) = ([], true)
      let task = Workers.startTask {
        if sweeps { repository.sweep() }
        await self.run(
          ReplayPass(replayer: self, repository: repository, dispatcher: dispatcher, caller: caller),
          for: reports)
      }
      state.current = (task, reports)
    }
  }

  private func run(_ pass: ReplayPass, for reports: [Promise<ReplayReport>]) async {
    var pass = pass
    let known = waitingIDs
    var failure: (any Error)?
    do {
      try await pass.run()
    } catch {
      failure = error
    }
    let cause =
      failure.map {
        .postponed(
          "the replay stopped", kind: ($0 as? NetworkError)?.kind ?? .unreachable, by: $0, wasSent: true)
      }
      ?? pass.report.interruption
    schedule(after: pass.report, isUnfinished: cause != nil)
    // Requests that came during a failed attempt are behind it, and trying again at once would be no use.
    let delayed = pass.blocker != nil ? waitingIDs : known
    let submissions = Task.isCancelled ? [] : delayed.compactMap(takeCommittedWaiter)
    // The pass's own hooks may have asked for another, so going on after a failure could go on for ever.
    let hasFailed = pass.blocker != nil || failure != nil
    let goesOn = state.withLock { state in
      state.current = nil
      let isWanted = state.isWanted && !hasFailed
      return isWanted || !state.nextReports.isEmpty || state.waiters.values.contains(where: \.isCommitted)
    }
    for submission in submissions {
      submission.promise.reject(error(for: submission, after: pass, cause: cause))
    }
    for promise in reports { promise.settle(failure.map { .failure($0) } ?? .success(pass.report)) }
    if goesOn { start() }
    withExtendedLifetime(pass) {}
  }

  private func takeCommittedWaiter(for id: Int64) -> Submission? {
    state.withLock {
      $0.waiters[id]?.isCommitted == true ? $0.waiters.removeValue(forKey: id)?.submission : nil
    }
  }

  private func error(for submission: Submission, after pass: ReplayPass, cause: NetworkError?) -> any Error {
    var error = cause ?? .postponed("another process or client has taken over its delivery", wasSent: true)
    if pass.blocker != nil, pass.blocker != submission.id {
      error = .postponed("it waits behind an earlier request", kind: error.kind, by: error)
    }
    return error.about(pass.dispatcher.encoder.subject(of: submission.request))
  }

  private func reject(_ ids: [Int64], with error: NetworkError) {
    for submission in ids.compactMap(takeWaiter) {
      submission.promise.reject(error.about(dispatcher?.encoder.subject(of: submission.request) ?? ""))
    }
  }

  private func stopIfUnwanted() {
    let now = state.value
    guard now.waiters.isEmpty, let (task, reports) = now.current, !reports.isEmpty else { return }
    if reports.allSatisfy({ $0.result != nil }) { task.cancel() }
  }
}
