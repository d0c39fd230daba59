import Foundation
import MalibuStorage
import Synchronization

/// A client's end of a store: it has the rules run there, and is one of the store's workers.
///
/// What is known about entries is in the store. ``State`` has only what concerns this process: its settings, its
/// attempts, and the callers who wait.
package final class Outbox: Sendable {
  struct State {
    /// Weak, so that a client that nobody holds is freed.
    weak var client: (any OutboxClient)?
    /// The same client, for as long as there is work to do for it.
    var busyClient: (any OutboxClient)?
    var account: String?
    var accountChanges: Int = 0
    var isPaused: Bool = false
    /// `nil` unless replay is automatic.
    var automaticBackoff: Backoff?
    var onDelivery: (@Sendable (StoredRequest, Response) async throws -> Void)?

    var waiters = Waiters()
    var replays: [Replay] = []
    /// The `.offline` requests whose one attempt before being stored is under way, by the names of their lanes.
    var firstAttempts: [String: [Entry.ID: Promise<Void>]] = [:]
    /// For each lane, the last write of this client that has had no attempt. It gets one without being asked.
    var untried: [LaneKey: Entry.ID] = [:]
    var worker = Worker()
    var handovers = HandoverCounts()
    /// Resolved once the last `.offline` request that was handed over has started its attempt, or needs none.
    var lastFirstAttempt: Promise<Void>?
    /// How often everything was cancelled. A write from before the last time is stored, but starts nothing.
    var cancellations: Int = 0
    /// How many of those times were a `stop()`.
    var stops: Int = 0

    /// Whether lanes are tried again without anyone calling `replay()`.
    var replaysAutomatically: Bool {
      !isPaused && (automaticBackoff != nil || !untried.isEmpty || replays.contains { $0.deadline != nil })
    }
  }

  /// `nil` for a client that has nowhere to store requests.
  package let store: (any RequestStore)?
  /// Whether the store is in a server, which may take any time to answer.
  package let isRemote: Bool
  let configuration: OfflineConfiguration
  let encoder: any StoredRequestEncoding
  let clock: any TimeSource
  let copies: FileCopies?
  let earlierStores: EarlierStores?
  let events = Broadcast<OfflineStore.Event>()
  let state = Locked(State())
  let commits = Locked(CommitQueue())
  /// Copying files and using the store block. This many async callers do so at once, and the others are suspended.
  let blockingWork = JobLimiter(width: 16)
  let backlogReadings = Locked(BacklogReadings())
  /// Whether a success elsewhere could end a back-off, which spares every plain request the lock.
  let watchesSuccesses = Atomic(false)
  private let lastID = Locked<Entry.ID>(0)

  /// - Parameters:
  ///   - configuration: The client's settings for offline requests.
  ///   - folder: The client's own folder. With neither that nor a store, nothing can be stored.
  ///   - earlierStores: Finds what the client stored under another endpoint type or base URL.
  ///   - encoder: Writes requests as the client does.
  ///   - clock: Gives the time, unless the store does.
  ///   - willRemoveCopies: Hears the names of the copies of files that are about to be removed.
  package init(
    configuration: OfflineConfiguration, folder: URL? = nil, earlierStores: EarlierStores? = nil,
    encoder: any StoredRequestEncoding, clock: any TimeSource,
    willRemoveCopies: @escaping @Sendable ([String]) -> Void = { _ in }
  ) {
    store = configuration.store ?? folder.map { SQLiteRequestStore(folder: EarlierStores.store(in: $0)) }
    isRemote = store is any SharedRequestStore
    copies = store?.folder.map { FileCopies(in: $0, willRemove: willRemoveCopies) }
    self.configuration = configuration
    self.earlierStores = configuration.store == nil ? earlierStores : nil
    self.encoder = encoder
    self.clock = clock
    (store as? any SharedRequestStore)?.serve(leasesOf: configuration.leaseLength)
  }

  deinit { state.withLock { $0.worker.stopTimers() } }

  package var account: String? { state.withLock { $0.account } }
  var client: (any OutboxClient)? { state.withLock { $0.client } }

  /// The owners whose entries the client may send.
  var owners: [String] { [""] + (client?.signIns ?? []).map(LaneKey.owner).sorted() }

  package func attach(to client: any OutboxClient) {
    state.withLock { $0.client = client }
    (store as? any SharedRequestStore)?.prepare()
  }

  /// Has `rule` read the store, with all that this client has asked it to store. It gives `nil` if nothing was ever stored.
  package func read<Value>(_ rule: (Transaction) throws -> Value) throws -> Value? {
    try awaitHandovers()
    return try readCommitted(rule)
  }

  func readCommitted<Value>(_ rule: (Transaction) throws -> Value) throws -> Value? {
    var value: Value?
    var hasArrivals = false
    try store?.read { rows in
      hasArrivals = (rows as? any SharedStoreTransaction)?.hasArrivals ?? false
      if !hasArrivals { value = try rule(Transaction(rows, clock: clock)) }
    }
    guard hasArrivals else { return value }
    // Any write admits them, so that they show even if no worker runs.
    _ = try write { _ in }
    try store?.read { value = try rule(Transaction($0, clock: clock)) }
    return value
  }

  /// An id above every one so far: the microseconds since 1970, so that the entries of different stores can be
  /// merged in order.
  func nextID(after totals: StoreTotals) -> Entry.ID {
    let now = Entry.ID(min(max(Date().timeIntervalSince1970, 0), 1e10) * 1e6)
    return lastID.withLock { last in
      last = max(now, min(max(last, totals.lastID), .max - 1) + 1)
      return last
    }
  }

  /// Decodes an entry that has its content, or gives `nil` if it cannot be read.
  package func describe(_ entry: Entry) -> StoredRequest? {
    (try? entry.archived { copies?.folder(for: entry.id) }).map { StoredRequest(entry, $0, encoder: encoder) }
  }

  // MARK: Controls

  func setPaused(_ isPaused: Bool) {
    update { state in
      state.isPaused = isPaused
      if state.replaysAutomatically { state.worker.requestRun() }
    }
  }

  func setAccount(_ account: String?) {
    update { state in
      guard exchange(&state.account, with: account) != account else { return }
      state.accountChanges += 1
      if state.replaysAutomatically { state.worker.requestRun() }
    }
  }

  /// A check for each try of a request that is made now. An account that has left and come back may have had its
  /// request signed by another in between, which the check of its sign-in alone would not show.
  package func condition(forSendingAs signIn: SignIn?) -> (@Sendable () throws -> Void)? {
    guard signIn?.isAccount ?? false else { return nil }
    let changes = state.withLock { $0.accountChanges }
    return { [weak self] in
      guard self?.state.withLock({ $0.accountChanges }) == changes else { throw NetworkError.signInChanged }
    }
  }

  /// Call it when the client's credentials may have changed.
  package func credentialsDidChange() {
    update { if $0.replaysAutomatically { $0.worker.requestRun() } }
  }

  func setAutomatic(_ backoff: Backoff?) {
    let shared = backoff == nil ? nil : store as? any SharedRequestStore
    let listener = shared?.listen { [weak self] in self?.update { $0.worker.isWoken = true } }
    // The old listener is returned so that it is released outside the lock.
    _ = update { state in
      state.automaticBackoff = backoff
      if backoff == nil {
        state.untried = [:]
        state.stopUnlessAwaited()
      } else {
        state.requestExpedite()
      }
      return exchange(&state.worker.listener, with: listener)
    }
  }

  /// Takes the success of a request outside the outbox as a sign that stored ones may get through.
  package func noteSuccess(of response: Response) {
    guard watchesSuccesses.load(ordering: .relaxed) else { return }
    let origin = response.source == .network ? response.request.address.origin.description : nil
    update { state in
      guard state.replaysAutomatically else { return }
      state.worker.noteSuccess(at: origin)
    }
  }

  /// Cancels the attempts, the replays and the callers' promises. The entries stay.
  package func cancelAll() {
    let (waiters, replays, deliveries) = update { state in
      state.untried = [:]
      state.cancellations += 1
      state.worker.stop()
      return (
        state.waiters.takeAll(), exchange(&state.replays, with: []), Array(state.worker.deliveries.values)
      )
    }
    for delivery in deliveries { delivery.cancel() }
    for replay in replays { replay.promise.cancel() }
    for waiter in waiters { waiter.promise.cancel() }
  }

  /// Changes the state, and then starts whatever has become due: a step of the worker, or its timers.
  @discardableResult
  func update<Output>(_ change: (inout State) -> Output) -> Output {
    let (output, needsStep) = state.withLock { state in
      let output = change(&state)
      if state.worker.isWoken, state.worker.deliveries.count < max(1, configuration.maxConcurrentLanes) {
        state.worker.isWoken = false
        if state.replaysAutomatically { state.worker.requestRun() }
      }
      resetTimers(&state)
      return (output, state.worker.needsStep)
    }
    if needsStep { requestCommit() }
    return output
  }
}

extension Outbox.State {
  /// Has the worker end the back-offs, and try every lane.
  mutating func requestExpedite(restarting: Bool = false) {
    worker.requestRun()
    worker.expedite = Worker.Expedite(restarts: restarting || worker.expedite?.restarts ?? false)
  }

  mutating func stopUnlessAwaited() { if waiters.isEmpty, replays.isEmpty { worker.stop() } }
}
