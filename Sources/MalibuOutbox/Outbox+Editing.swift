import Foundation
import MalibuStorage

/// The changes that an app makes to entries. Each is one transaction, unless it says otherwise.
extension Outbox {
  func remove(_ id: Entry.ID, force: Bool) throws -> Bool {
    let removed = try edit(id) { [self] in try $0.remove(id, force: force, hasLeft: hasLeft) } ?? []
    guard removed.isEmpty else { return true }
    return try earlierOutboxes.first { (try? $0.entry(id)) != nil }?.remove(id, force: force) ?? false
  }

  /// Clears whole lists. On a full disk that takes several transactions, since each needs room for what it changes.
  func removeAll(_ states: [RequestRecord.State]) throws {
    // Pending entries go first, since the failed list may still gain their descendants.
    for list in RequestRecord.State.allCases where states.contains(list) {
      var limit = Int.max
      while true {
        do {
          if try removeAll(list, limit: limit) < limit { break }
        } catch let error where error.isLackOfSpace && limit > 1 {
          limit = max(1, min(limit, 8192) / 4)
        }
      }
    }
    sweepCopies()
    events.send(OfflineStore.Event(kind: .cleared, id: nil, entry: nil))
  }

  func retry(_ id: Entry.ID) throws -> Bool { try write { try $0.retry(id) } ?? false }

  /// Gives how many entries are pending again. Each page is a transaction, since a new key rewrites the request.
  func retryAll() throws -> Int {
    var count = 0
    var cursor = Entry.ID.min
    while true {
      let page = try write { [cursor] transaction in
        let before = try transaction.totals.pending
        let ids = try transaction.entries(
          .list(.failed, lane: nil, owner: nil, after: cursor, limit: Transaction.pageSize)
        ).map(\.id)
        for id in ids { _ = try transaction.retry(id) }
        return (last: ids.last, revived: try transaction.totals.pending - before)
      }
      guard let page, let last = page.last else { return count }
      count += page.revived
      cursor = last
    }
  }

  func replace(_ id: Entry.ID, with given: Request) throws -> Bool {
    while let old = try replaceableEntry(id) {
      let previous = describe(old)
      let submission = try replacement(given, for: old, previous)
      let parents = submission.request.delivery.after
      do {
        try withEntry(for: submission) { new, _ in
          let hasNewParents = parents != previous?.request.delivery.after
          let outcome = try edit(id, creating: true) { [self] in
            try $0.replace(old, with: new, parents: hasNewParents ? parents : nil, hasLeft: hasLeft)
          }
          guard let isReplaced = outcome ?? false else { throw Unreplaced.changed }
          guard isReplaced else { throw Unreplaced.tooLate }
        }
        copies?.remove(previous?.request.files ?? [], of: id)
        return true
      } catch let reason as Unreplaced {
        if reason == .tooLate { return false }
      }
    }
    return false
  }

  /// Gives this client's sign-in the entries of others that `isWanted` chooses, in any list but the damaged one.
  func adopt(where isWanted: (StoredRequest) throws -> Bool) throws -> Int {
    let owner = LaneKey.owner(for: client?.signIn)
    var ids: [Entry.ID] = []
    try forEachEntry { entry, stored in
      if !entry.lane.owner.isEmpty, entry.lane.owner != owner, try isWanted(stored) { ids.append(entry.id) }
    }
    let adopted = try write { [self, ids] transaction in
      try ids.reduce(0) { try $0 + transaction.adopt($1, as: owner, hasLeft: hasLeft) }
    }
    return try earlierOutboxes.reduce(adopted ?? 0) {
      try $0 + takeEntries(from: $1, as: owner, where: isWanted)
    }
  }

  /// Calls `body`, outside any transaction, for each pending or failed entry that can be read.
  func forEachEntry(_ body: (Entry, StoredRequest) throws -> Void) throws {
    for list in [RequestRecord.State.pending, .failed] {
      var cursor = Entry.ID.min
      while let page = try read({ try $0.page(of: list, after: cursor, limit: 16) }), let last = page.last {
        for entry in page { if let stored = describe(entry) { try body(entry, stored) } }
        cursor = last.id
      }
    }
  }

  func hasLeft(_ worker: Int64) -> Bool { store?.hasLeft(worker) ?? false }

  private enum Unreplaced: Error {
    case changed, tooLate
  }

  private func removeAll(_ list: RequestRecord.State, limit: Int) throws -> Int {
    var removed: [Entry.ID] = []
    var job = Job { transaction in
      removed = try transaction.removeAll(list, limit: limit)
    } finish: { [self] error in
      guard error == nil else { return }
      var notices = Notices()
      for waiter in state.withLock({ state in removed.compactMap { state.waiters.take($0) } }) {
        notices.add(waiter.promise.cancel)
      }
      notices.send()
    }
    job.withdraws = { _ in list == .pending }
    try perform(job)
    // A sweep would skip these while another one runs, or while copies are being made.
    for id in removed { copies?.removeAll(of: id) }
    return removed.count
  }

  /// It leaves an attempt that still waits alone. If that were withdrawn now, the next could leave before the change.
  private func replaceableEntry(_ id: Entry.ID) throws -> Entry? {
    guard let entry = try write({ try $0.entry(id, withContent: true) }) ?? nil else { return nil }
    return Transaction.isReplaceable(entry) ? entry : nil
  }

  private func replacement(_ given: Request, for old: Entry, _ previous: StoredRequest?) throws -> Submission
  {
    var request = given
    let oldKey = previous?.request.idempotencyKey
    let keepsKey = given.idempotencyKey ?? oldKey == oldKey && oldKey != nil
    // The old key would be answered with the old refusal, or with the old upload.
    let isOldKeySpent =
      (old.notes.isRefused && !old.notes.hasOwnKey) || old.notes.isResumable || request.resumableFile != nil
    let needsKey = keepsKey ? isOldKeySpent : given.idempotencyKey == nil
    request.idempotencyKey = needsKey ? UUID.random().uuidString : given.idempotencyKey ?? oldKey
    if request.storePolicy == .unspecified { request.storePolicy = previous?.request.storePolicy ?? .durable }
    if let previous { request.delivery.inherit(from: previous.request.delivery) }
    try request.delivery.check()
    return Submission(
      request: request, id: old.id, lane: old.lane,
      hasOwnKey: !needsKey && (!keepsKey || old.notes.hasOwnKey),
      date: previous?.date ?? clock.now, trace: previous?.trace)
  }
}

extension Request.Delivery {
  /// Takes the lane of `old`, and those of its other options that are not set here.
  fileprivate mutating func inherit(from old: Request.Delivery) {
    lane = old.lane
    if after.isEmpty { after = old.after }
    if metadata.isEmpty { metadata = old.metadata }
    if priority == 0 { priority = old.priority }
    supersedes = supersedes ?? old.supersedes
    expiresAfter = expiresAfter ?? old.expiresAfter
    notBefore = notBefore ?? old.notBefore
    batch = batch ?? old.batch
  }
}
