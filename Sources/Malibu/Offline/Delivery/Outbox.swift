import Foundation
import Synchronization

/// The one owner of a client's stored requests. It tells the ``Scheduler`` what happens, and carries out what
/// that decides with the store, the dispatcher and the clock.
///
/// Its extensions take requests in and run passes; ``LaneTurn`` does one lane's turn.
final class Outbox: Sendable {
  struct State {
    /// Weak, so that a client that nobody holds is freed. A pass holds it for as long as it runs.
    weak var dispatcher: Dispatcher?
    var scheduler: Scheduler
    var account: String?
    var accountChanges: Int = 0
    var isPaused: Bool = false
    var isAutomatic: Bool = false
    var onDelivery: (@Sendable (StoredRequest, Response) async throws -> Void)?
    var waiters = Waiters()
    var replays: [Replay] = []
    var removals = RecentRemovals()
    /// The tries that this client has recorded in the store, and whose outcome it has not.
    var tries: Set<String> = []
    /// Entries that were delivered and could not be removed. They are never sent again.
    var unremoved: Set<Entry.ID> = []

    var pass: Pass?
    /// Whether there is reason for a pass that the current one, if any, may not have seen.
    var needsPass: Bool = false
    /// Whether the store's lanes are to be read, for entries that other processes have added.
    var needsScan: Bool = false
    var nextScan: ContinuousClock.Instant = .now
    /// How much of the back-offs to skip after the next scan.
    var urgency: Scheduler.Urgency?
    /// How many passes in a row could not use the store, and when the next is due.
    var stall: (count: Int, end: TimeInterval?) = (0, nil)
    var timer: (end: TimeInterval, task: Task<Void, Never>)?
    var hasSwept: Bool = false

    /// Whether lanes are tried again without anyone calling `replay()`.
    var triesUnasked: Bool {
      !isPaused && (isAutomatic || scheduler.hasUntriedWrites || replays.contains(where: \.isDrain))
    }

    mutating func requestScan(_ urgency: Scheduler.Urgency? = nil) {
      (needsPass, needsScan) = (true, true)
      if let urgency { self.urgency = max(urgency, self.urgency ?? urgency) }
    }
  }

  /// `nil` for a client that has nowhere to store requests.
  let repository: StoredRequestRepository?
  let events = Broadcast<OfflineStore.Event>()
  let clock: any TimeSource
  let state: Locked<State>
  /// Storing blocks on the disk. This many writers share each flush, and other callers of `enqueue` are suspended.
  let writers = JobLimiter(width: 32)
  /// A copy of the state's, which spares every plain request the lock.
  private let isAutomatic = Atomic(false)

  /// With neither a store nor a `folder`, both policies are refused.
  init(encoder: RequestEncoder, folder: URL?) {
    let configuration = encoder.configuration.offline
    let store =
      configuration.store
      ?? folder.map { SQLiteRequestStore(folder: $0.appendingPathComponent("offline", isDirectory: true)) }
    repository = store.map {
      StoredRequestRepository(store: $0, encoder: encoder, uploads: folder.map(UploadRecords.init))
    }
    clock = encoder.configuration.clock
    state = Locked(
      State(
        scheduler: Scheduler(
          maxConcurrentLanes: configuration.maxConcurrentLanes, maxAttempts: configuration.maxAttempts)))
  }

  deinit { state.value.timer?.task.cancel() }

  var editor: EntryEditor? { repository.map { EntryEditor(repository: $0, outbox: self) } }
  var account: String? { state.withLock { $0.account } }

  /// Seconds since 1970. JSON cannot hold infinity or NaN, and a broken clock must not prevent storing.
  var now: TimeInterval {
    let seconds = clock.now.timeIntervalSince1970
    return seconds.isFinite ? seconds : 0
  }

  func attach(to dispatcher: Dispatcher) { state.withLock { $0.dispatcher = dispatcher } }

  // MARK: Controls

  func setPaused(_ isPaused: Bool) {
    update { state in
      state.isPaused = isPaused
      if state.triesUnasked { state.requestScan() }
      // A drain that waits for a back-off is answered at the end of a pass.
      if isPaused, !state.replays.isEmpty { state.needsPass = true }
    }
  }

  func setAccount(_ account: String?) {
    update { state in
      guard exchange(&state.account, with: account) != account else { return }
      state.accountChanges += 1
      for lane in Array(state.scheduler.lanes.keys) { state.scheduler.refresh(lane) }
      state.needsScan = true
      if state.triesUnasked { state.requestScan(.prompt) }
    }
  }

  func setAutomatic(_ backoff: Backoff?) {
    update { state in
      state.isAutomatic = backoff != nil
      isAutomatic.store(state.isAutomatic, ordering: .relaxed)
      state.scheduler.backoff = backoff ?? .automaticReplay
      if backoff == nil { state.scheduler.forgetUntriedWrites() } else { state.requestScan(.prompt) }
    }
  }

  /// Under automatic replay, takes a request's success as a sign that stored ones may get through.
  func noteSuccess(of response: Response) {
    guard isAutomatic.load(ordering: .relaxed) else { return }
    let origin = response.source == .network ? response.request.address.origin.description : nil
    update { state in
      guard state.triesUnasked, state.stall.count == 0 else { return }
      state.scheduler.noteSuccess(at: origin)
      let isScanDue = state.scheduler.lanes.isEmpty || state.nextScan <= .now
      // With no pass and no timer, nothing else would notice that another process has removed a parent.
      if isScanDue, state.pass == nil, state.timer == nil { state.scheduler.recheckBlockedLanes() }
      if isScanDue { state.requestScan() } else if state.scheduler.hasReadyLanes { state.needsPass = true }
    }
  }

  func cancelAll() {
    let (waiters, replays, turns) = update { state in
      state.scheduler.forgetUntriedWrites()
      return (state.waiters.takeAll(), exchange(&state.replays, with: []), state.cancelPass())
    }
    for turn in turns { turn.cancel() }
    for replay in replays { replay.promise.cancel() }
    for waiter in waiters { waiter.promise.cancel() }
  }

  // MARK: Changes to the store

  /// Announces edited entries, has their lanes look again, and tells the callers of those that have failed.
  func didChange(_ kind: OfflineStore.Event.Kind, _ entries: [Entry]) {
    for entry in entries { events.send(kind, entry.id) }
    let failed = Dictionary(entries.filter { $0.list != .pending }.map { ($0.id, $0) }) { first, _ in first }
    let waiters = update { state in
      for entry in entries { state.noteChange(of: entry.id, in: entry.envelope.laneKey) }
      if kind == .failed {
        state.record {
          $0.failed += entries.map { .init(id: $0.id, statusCode: $0.refusal?.statusCode ?? 0) }
        }
      }
      if kind == .retried, state.triesUnasked { state.needsPass = true }
      return state.waiters.take(failed.keys)
    }
    for waiter in waiters {
      let error = failed[waiter.submission.id]?.state.failure?.error ?? NetworkError(kind: .storage)
      waiter.promise.reject(error.about(subject(of: waiter)))
    }
  }

  func didRemove(_ id: Entry.ID, from lane: Lane?, because kind: OfflineStore.Event.Kind) {
    events.send(kind, id)
    let waiters = update { state in
      state.noteChange(of: id, in: lane)
      return state.waiters.take([id])
    }
    for waiter in waiters { waiter.promise.cancel() }
  }

  /// Has `remove` take entries out of the store, and cancels their promises if it did.
  ///
  /// Meanwhile they do not count as committed, or a pass that finds them gone would report them as stored.
  @discardableResult
  func withdraw(_ ids: [Entry.ID], by remove: () throws -> Bool) throws -> Bool {
    let held = state.withLock { state in
      let held = ids.filter { state.waiters[$0]?.isCommitted == true }
      for id in held { state.waiters.setCommitted(false, id) }
      return held
    }
    let outcome = Result(catching: remove)
    let cancelled: [Waiter] = update { state in
      if case .success(true) = outcome { return state.waiters.take(ids) }
      for id in held { state.waiters.setCommitted(true, id) }
      if !held.isEmpty { state.needsPass = true }
      return []
    }
    for waiter in cancelled { waiter.promise.cancel() }
    return try outcome.get()
  }

  /// Has every lane look again after a whole list was cleared.
  func didClear() {
    events.send(.cleared, nil)
    update { state in
      for lane in Array(state.scheduler.lanes.keys) { state.noteChange(of: nil, in: lane) }
    }
  }

  func noteRemoval(of id: Entry.ID, successor: Entry.ID?) {
    state.withLock { $0.removals.insert(id, successor: successor) }
  }

  func wasRemoved(_ id: Entry.ID) -> Bool { state.withLock { $0.removals.contains(id) } }
  func successor(of id: Entry.ID) -> Entry.ID { state.withLock { $0.removals.successor(of: id) } }

  /// Whether a try that is recorded in the store is still going on, here or in another process.
  func isUnderWay(_ tryID: String) throws -> Bool {
    let (isOwn, holdsClaim) = state.withLock { ($0.tries.contains(tryID), $0.pass?.release != nil) }
    guard !isOwn, !holdsClaim else { return isOwn }
    // Only the holder of the claim sends, so if the claim is free, the process that made the try has died.
    guard let release = try repository?.store.claimReplay() else { return true }
    release()
    return false
  }

  /// Tells callers that their requests have to wait, or that they were lost with the store's folder.
  func postpone(_ waiters: [Waiter], because cause: (Waiter) -> NetworkError) {
    guard !waiters.isEmpty else { return }
    let generation = try? repository?.store.totals().generation
    for waiter in waiters {
      var error = cause(waiter)
      if let store = repository?.store, let generation, generation != waiter.submission.generation,
        (try? store.record(waiter.submission.id)) == nil
      {
        error = NetworkError(
          kind: .storage,
          reason: "the offline store at \(store.folder.path) was deleted with the request in it",
          wasSent: error.wasSent)
      }
      waiter.promise.reject(error.about(subject(of: waiter)))
    }
  }

  func subject(of waiter: Waiter) -> String {
    repository?.encoder.subject(of: waiter.submission.request) ?? ""
  }
}

extension Outbox.State {
  /// Notes that an entry has been edited, or has joined or left the pending list.
  fileprivate mutating func noteChange(of id: Entry.ID?, in lane: Lane?) {
    if let id { scheduler.unblock(childrenOf: id) }
    // A lane that the scheduler does not know yet is left to the next scan, unless a pass is running.
    if let lane, pass != nil || scheduler.lanes[lane] != nil { scheduler.refresh(lane) }
    if triesUnasked, scheduler.hasReadyLanes { needsPass = true }
  }
}
