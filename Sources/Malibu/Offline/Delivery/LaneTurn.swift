import Foundation

/// One turn of one lane: it reads the lane's first entries, and does what the scheduler plans for them.
struct LaneTurn: Sendable {
  let lane: Lane
  /// The account that was signed in when the turn began.
  let account: String?
  let editor: EntryEditor
  let dispatcher: Dispatcher

  var outbox: Outbox { editor.outbox }
  var repository: StoredRequestRepository { editor.repository }

  /// Throws only if the store fails.
  func run() async throws {
    guard let record = try repository.records(in: lane, for: account, limit: 1).first else {
      _ = plan([])
      return
    }
    let unremoved = outbox.state.withLock { state in
      state.pass?.emptyRounds = 0
      return state.unremoved
    }
    if unremoved.contains(record.id) { return try removeDelivered(unremoved.sorted()) }
    guard let first = Entry(record), let stored = repository.storedRequest(first),
      try repository.hasFiles(of: stored.request, in: first)
    else { return try setAside(record) }

    let entries = try repository.batchCandidates(startingWith: first, for: account)
    let origin = repository.encoder.origin(of: stored.request)?.description ?? ""
    let items = try entries.map { entry in
      Scheduler.Item(
        id: entry.id, origin: origin, attempts: entry.attempts, expiry: entry.expiry,
        obstacle: try editor.obstacle(to: entry), state: entry.state,
        batchGroup: entry.envelope.hasOwnKey == true ? nil : entry.envelope.batch?.group)
    }
    switch plan(items) {
    case .nothing: break
    case .wait(let delay):
      let cause = NetworkError.waiting(for: delay)
      let waiters = outbox.state.withLock { state in
        // A write that has come since the plan may yet get an early try.
        guard state.scheduler.lanes[lane]?.hasChanged != true else { return [Waiter]() }
        state.noteInterruption(cause)
        return state.waiters.takeCommitted(in: lane)
      }
      outbox.postpone(waiters) { _ in cause }
    case .waitFor:
      // The parent may have been delivered between being looked up and the plan.
      if try editor.obstacle(to: first) != items.first?.obstacle {
        outbox.state.withLock { $0.scheduler.refresh(lane) }
      }
    case .expire(let ids): try expire(ids)
    case .orphan(let id, let parent):
      let record = try repository.store.record(parent)
      let hasExpired = record.flatMap(Entry.init)?.state.failure?.error.kind == .expired
      // The parent may have been retried since it was looked up.
      guard try editor.obstacle(to: first) == .failed(parent) else { return }
      let fate = record == nil ? "was removed" : hasExpired ? "has expired" : "has failed"
      try editor.fail([id], becauseOf: parent, which: fate)
      try editor.catchUpWithRetry(of: parent)
    case .send(let ids):
      // A plan always takes the entries from the front.
      try await DeliveryTry(
        turn: self, first: stored, entries: Array(entries.prefix(ids.count)),
        items: Array(items.prefix(ids.count))
      ).run()
    }
  }

  /// Takes delivered entries out of the store. If that fails, this client at least never sends them again.
  func removeDelivered(_ ids: [Entry.ID], haveFiles: Bool = true) throws {
    do {
      try repository.store.change(all: ids) { $0 = nil }
    } catch {
      outbox.state.withLock { $0.unremoved.formUnion(ids) }
      throw error
    }
    for id in ids {
      if haveFiles { repository.copies.removeAll(of: id) }
      outbox.events.send(.delivered, id)
    }
    outbox.update { state in
      state.unremoved.subtract(ids)
      for id in ids { state.scheduler.unblock(childrenOf: id) }
    }
  }

  private func plan(_ items: [Scheduler.Item]) -> Scheduler.Plan {
    let now = outbox.now
    return outbox.update { $0.scheduler.plan(lane, entries: items, now: now) }
  }

  private func expire(_ ids: [Entry.ID]) throws {
    let now = outbox.now
    let error = NetworkError(
      kind: .expired, reason: "it expired before it could be delivered", wasSent: false)
    let expired = try repository.update(ids) { entry in
      guard entry.list == .pending, entry.expiry.map({ $0 <= now }) == true else { return false }
      entry.fail(FailureRecord(error, at: now))
      return true
    }
    outbox.didChange(.failed, expired)
    for entry in expired where entry.state.hasChildren {
      try editor.failChildren(of: entry.id, which: "has expired")
      try editor.catchUpWithRetry(of: entry.id)
    }
  }

  private func setAside(_ record: RequestRecord) throws {
    guard try repository.markDamaged(record) else { return }
    outbox.events.send(.damaged, record.id)
    let waiters = outbox.update { state in
      state.record { $0.damaged.append(record.id) }
      state.scheduler.unblock(childrenOf: record.id)
      return state.waiters.take([record.id])
    }
    let error = NetworkError(kind: .storage, reason: "the stored request is damaged, and was set aside")
    for waiter in waiters { waiter.promise.reject(error) }
    if Entry(record)?.state.hasChildren != false {
      try editor.failChildren(of: record.id, which: "is damaged")
    }
  }
}
