import Foundation

/// Showing entries: this store's, and those that earlier clients have left in theirs.
extension Outbox {
  package func totals() throws -> StoreTotals {
    var totals = try read { try $0.totals } ?? StoreTotals()
    // An earlier store that cannot be read, as in a newer format, must not hide this client's own entries.
    for earlier in earlierOutboxes.compactMap({ try? $0.totals() }) {
      totals.pending += earlier.pending
      totals.setAside += earlier.setAside
      totals.bytes &+= earlier.bytes
    }
    return totals
  }

  func entry(_ id: Entry.ID) throws -> StoredRequest? {
    let owners = client == nil ? nil : owners
    let own = try read { transaction in
      try transaction.entry(id, withContent: true).flatMap { try show($0, in: transaction, to: owners) }
    }
    return (own ?? nil) ?? earlierOutboxes.lazy.compactMap { try? $0.entry(id) }.first.map(Self.leftBehind)
  }

  /// The entries in a list, without any that cannot be read.
  func entries(_ list: RequestRecord.State, lane: String?, account: String?, after id: Entry.ID?, limit: Int)
    throws
    -> [StoredRequest]
  {
    let owners = client == nil ? nil : owners
    let name = lane.map(LaneKey.escape)
    let owner = account.map { LaneKey.owner(for: SignIn(account: $0)) }
    var shown: [StoredRequest] = []
    var unreadable: [Entry.ID] = []
    var cursor = id ?? .min
    _ = try read { transaction in
      while shown.count < limit {
        let wanted = min(limit - shown.count, 1024)
        let page = try transaction.page(of: list, lane: name, owner: owner, after: cursor, limit: wanted)
        try transaction.load(page.map(\.lane))
        for entry in page {
          if let stored = try show(entry, in: transaction, to: owners) {
            shown.append(stored)
          } else {
            unreadable.append(entry.id)
          }
        }
        guard page.count == wanted, let last = page.last else { break }
        cursor = last.id
      }
    }
    // A pending one is left for the replay to set aside, so that its report tells of it.
    if list == .failed, !unreadable.isEmpty { try setAside(unreadable) }
    let earlier = earlierOutboxes.flatMap {
      (try? $0.entries(list, lane: lane, account: account, after: id, limit: limit)) ?? []
    }
    guard !earlier.isEmpty else { return shown }
    let left = list == .pending ? earlier.map(Self.leftBehind) : earlier
    return Array((shown + left).sorted { $0.id < $1.id }.prefix(limit))
  }

  /// The entry with why it waits. `owners` is `nil` if there is no client to compare its owner with.
  package func show(_ entry: Entry, in transaction: Transaction, to owners: [String]?) throws
    -> StoredRequest?
  {
    guard var stored = try describe(transaction.withDoubtOfLease(entry)) else { return nil }
    guard entry.state == .pending, let lane = try transaction.lane(entry.lane) else { return stored }
    var due = entry.notes.notBefore
    if let wait = try transaction.wait(of: lane) {
      stored.lastFailure = stored.lastFailure ?? StoredRequest.Failure(wait.failure)
      due = max(wait.end, due ?? wait.end)
    }
    if lane.record.line == Lane.Line.timer { due = max(lane.record.dueAt, due ?? 0) }
    stored.nextAttempt = due.map(Date.init(timeIntervalSince1970:))
    if let owners, !owners.contains(entry.lane.owner) {
      stored.lastFailure = StoredRequest.Failure(Failure(.waitsForSignIn, at: transaction.now))
    } else if lane.record.line == Lane.Line.hold, let obstacle = try transaction.obstacle(to: lane) {
      stored.lastFailure = StoredRequest.Failure(Failure(obstacle, at: lane.record.dueAt))
    }
    return stored
  }

  private static func leftBehind(_ entry: StoredRequest) -> StoredRequest {
    var stored = entry
    stored.lastFailure = StoredRequest.Failure(
      Failure(.waitsForEarlierClient, at: entry.date.storableSeconds))
    return stored
  }

  private func setAside(_ ids: [Entry.ID]) throws {
    _ = try write { [self] transaction in
      for entry in try transaction.entries(ids, withContent: true)
      where entry.state == .failed && describe(entry) == nil {
        try transaction.setAside(entry)
      }
    }
  }
}

extension Transaction {
  /// Entries of a list with their content, oldest first.
  package func page(
    of list: RequestRecord.State, lane: String? = nil, owner: String? = nil, after id: Entry.ID, limit: Int
  ) throws -> [Entry] {
    let found = try entries(.list(list, lane: lane, owner: owner, after: id, limit: limit))
    return try entries(found.map(\.id), withContent: true)
  }
}
