import Foundation

/// The `underlyingError` of an entry whose id was taken before the transaction, and no longer suits it.
struct OutdatedID: Error {}

/// Adding entries, and the changes that an app makes to them.
extension Transaction {
  /// Adds a new entry that has its content and an id.
  /// - Returns: The entry as it is stored. It has failed already if one of `parents` has.
  func admit(_ new: Entry, parents: [Entry.ID], checksLimits: Bool = true) throws -> Entry {
    var entry = new
    if checksLimits { try policy.configuration.limits.check(adding: entry.record.size, to: totals) }
    guard try entry.id > totals.lastID || self.entry(entry.id) == nil else {
      throw NetworkError(
        kind: .storage, reason: "the offline store already has an entry \(entry.id)",
        underlyingError: OutdatedID())
    }
    try insert(&entry, parents: parents)
    try note(.stored, entry)
    if entry.state == .failed { try note(.failed, entry) }
    // An attempt that has just failed is no reason for an early one.
    if entry.notes.failure == nil { eagerLanes.insert(entry.lane) }
    try dropEntry(supersededBy: entry)
    return entry
  }

  /// Adds an entry from another store or an older format as it is, with its content. Its parents must come first.
  package func restore(_ old: Entry) throws {
    var entry = old
    entry.counted = nil
    let removal = Entry.mark(forRemovalOf: entry.id)
    if try entry.id <= totals.lastID, try !marks([removal]).isEmpty { mark(removal, 0) }
    // Its children set this again as they come.
    entry.notes.hasChildren = false
    try insert(&entry, parents: entry.namedParents)
  }

  /// Records that the attempt before an entry was stored could not reach its origin.
  func noteFirstAttempt(of entry: Entry) throws {
    guard let failure = entry.notes.failure else { return }
    var lane = Lane(key: entry.lane)
    lane.record.origin = entry.record.origin
    try postpone(&lane, .unreachable, failure, retryAfter: nil)
  }

  /// Removes an entry unless it is being sent. With `force` it may have arrived, and the rest of its batch goes too.
  /// - Returns: The ids of the entries that it has removed.
  package func remove(_ id: Entry.ID, force: Bool, hasLeft: (Int64) -> Bool) throws -> [Entry.ID] {
    guard let entry = try idleEntry(id, hasLeft: hasLeft), force || Self.isRemovable(entry) else { return [] }
    let members = try entry.state == .damaged ? [entry] : sealedBatch(of: entry)
    for member in members.reversed() {
      try note(.removed, member)
      try discard(member)
    }
    return members.map(\.id)
  }

  /// Removes an entry that another store has taken over. The children that it leaves here fail.
  func removeMoved(_ id: Entry.ID) throws {
    guard let entry = try entry(id) else { return }
    if let lane = try lane(entry.lane), lane.isLeased { try takeOver(lane) }
    if let current = try self.entry(id) { try discard(current) }
  }

  /// Removes up to about `limit` entries of a list, and gives their ids.
  ///
  /// The newest go first, so that what is left has all its parents and everything ahead of it in its lane.
  func removeAll(_ state: RequestRecord.State, limit: Int) throws -> [Entry.ID] {
    var removed: [Entry.ID] = []
    while removed.count < limit {
      let page = try entries(.newest(state, limit: min(limit, Self.pageSize)))
      guard let newest = page.first else { break }
      // A batch that may have arrived goes whole, so that no part of it is ever sent under its key.
      let batch = try newest.notes.batchKey.map { try linked(to: Entry.tag(forBatch: $0)) } ?? []
      let doomed =
        batch.isEmpty ? [newest] + page.dropFirst().prefix { $0.notes.batchKey == nil } : batch.reversed()
      for entry in doomed where entry.state == state {
        try discard(entry)
        removed.append(entry.id)
      }
    }
    return removed
  }

  /// Moves a failed entry back into line, with the rest of a batch in which it may have arrived.
  ///
  /// Gives `false` unless it is in the failed list and none of its parents is.
  package func retry(_ id: Entry.ID) throws -> Bool {
    guard let entry = try entry(id), entry.state == .failed, entry.notes.failedParents <= 0 else {
      return false
    }
    for var member in try sealedBatch(of: entry) where member.state == .failed {
      // A server that has refused a request answers the same key with the same refusal.
      if member.notes.isRefused, !member.notes.mayHaveArrived, !member.notes.hasOwnKey {
        member.record.content = try self.entry(member.id, withContent: true)?.record.content
        try? member.editRequest { $0.idempotencyKey = UUID.random().uuidString }
      }
      member.notes.expiry = member.notes.expiresAfter.map { max(now, member.notes.notBefore ?? now) + $0 }
      try revive(member)
    }
    return true
  }

  /// Whether a new request may take the entry's place. A server that may have seen its key would ignore the new
  /// bytes, so it must be known not to have arrived, unless it was refused or is an unfinished upload. Those get a
  /// new key. A member of a batch that may have arrived would change the bytes of the others' repeat.
  static func isReplaceable(_ entry: Entry) -> Bool {
    if entry.state == .damaged { return true }
    guard entry.notes.batchKey == nil else { return false }
    return !entry.notes.mayHaveArrived || entry.notes.isRefused || entry.notes.isResumable
  }

  /// Whether removing the entry neither pretends to call back a write nor changes the bytes of a batch.
  private static func isRemovable(_ entry: Entry) -> Bool {
    isReplaceable(entry) || (entry.state == .failed && entry.notes.batchKey == nil)
  }

  /// The members of the batch in which the entry may have arrived, or else the entry alone.
  private func sealedBatch(of entry: Entry) throws -> [Entry] {
    try entry.notes.batchKey.map { try linked(to: Entry.tag(forBatch: $0)) } ?? [entry]
  }

  /// Gives the entry the request and the options of `new`, which was made from `old`.
  /// - Returns: `nil` if the entry has changed since, so that `new` has to be made again.
  func replace(_ old: Entry, with new: Entry, parents: [Entry.ID]?, hasLeft: (Int64) -> Bool) throws -> Bool?
  {
    guard var entry = try idleEntry(old.id, hasLeft: hasLeft), Self.isReplaceable(entry) else { return false }
    guard entry.state == old.state, entry.notes.isRefused == old.notes.isRefused, entry.lane == old.lane,
      try self.entry(old.id, withContent: true)?.record.content == old.record.content
    else { return nil }
    try policy.configuration.limits.check(growingBy: new.record.size &- entry.record.size, from: totals)
    if let tag = entry.valueTag { unlink(entry.id, from: tag) }
    clearDoubt(in: &entry)
    entry.take(requestOf: new)
    if let parents {
      for parent in (try? old.archived { URL(fileURLWithPath: "/") })?.request.delivery.after ?? [] {
        unlink(entry.id, from: Entry.tag(forChildrenOf: parent))
      }
      try setParents(parents, of: &entry)
    }
    if let tag = entry.valueTag { link(entry.id, to: tag) }
    try save(&entry)
    staleLanes.insert(entry.lane)
    try note(.replaced, entry)
    if old.state == .pending, entry.state == .failed {
      try note(.failed, entry)
      try failDescendants(of: entry)
    }
    return true
  }

  /// Gives an entry to `owner`, with the rest of a batch in which it may have arrived.
  /// - Returns: How many entries have changed hands.
  func adopt(_ id: Entry.ID, as owner: String, hasLeft: (Int64) -> Bool) throws -> Int {
    guard let entry = try idleEntry(id, hasLeft: hasLeft), entry.lane.owner != owner else { return 0 }
    let members = try sealedBatch(of: entry)
    for var member in members {
      let lastSent = try lastSent(forValueOf: member)
      if let tag = member.valueTag { unlink(member.id, from: tag) }
      staleLanes.insert(member.lane)
      member.record.lane.owner = owner
      staleLanes.insert(member.lane)
      if let tag = member.valueTag { link(member.id, to: tag) }
      try noteSent(lastSent, forValueOf: member)
      try save(&member)
      try didAdopt(member)
    }
    return members.count
  }

  /// Announces an adopted entry, and keeps only the later of it and its new owner's entry for the same value.
  func didAdopt(_ entry: Entry) throws {
    try note(.adopted, entry)
    guard let tag = entry.valueTag, let latest = try entries(.linked(tag, before: .max, limit: 1)).first
    else { return }
    try dropEntry(supersededBy: entry)
    if latest.id > entry.id, try isDroppable(entry) { try drop(entry, for: latest.id) }
  }

  /// The entry, unless it is gone or a worker is sending it.
  func idleEntry(_ id: Entry.ID, hasLeft: (Int64) -> Bool) throws -> Entry? {
    guard let entry = try entry(id) else { return nil }
    guard let lane = try lane(entry.lane), lane.isLeased, lane.members.contains(id) else { return entry }
    guard lane.record.dueAt <= now || lane.worker.map(hasLeft) ?? true else { return nil }
    try takeOver(lane)
    return try self.entry(id)
  }

  private func insert(_ entry: inout Entry, parents: [Entry.ID]) throws {
    entry.hasNewContent = true
    try setParents(parents, of: &entry)
    if let tag = entry.valueTag { link(entry.id, to: tag) }
    if let key = entry.notes.batchKey { link(entry.id, to: Entry.tag(forBatch: key)) }
    if entry.notes.mayHaveArrived { try noteSent(entry.id, forValueOf: entry) }
    try save(&entry)
    if entry.record.isInLine { staleLanes.insert(entry.lane) }
  }

  private func setParents(_ named: [Entry.ID], of entry: inout Entry) throws {
    let parents = try link(&entry, toParents: named)
    if parents != named { try entry.editRequest { $0.delivery.after = parents } }
  }

  /// Each earlier entry for the value was looked at when the one after it came, so only the last is now.
  private func dropEntry(supersededBy new: Entry) throws {
    guard new.state == .pending, let tag = new.valueTag,
      let last = try entries(.linked(tag, before: new.id, limit: 1)).first, try isDroppable(last)
    else { return }
    try drop(last, for: new.id)
  }

  private func isDroppable(_ entry: Entry) throws -> Bool {
    guard entry.state == .pending || entry.notes.followsParents, !entry.notes.mayHaveArrived,
      !entry.notes.hasChildren
    else { return false }
    guard let lane = try lane(entry.lane), lane.isLeased else { return true }
    return !lane.members.contains(entry.id)
  }
}

extension Entry {
  /// Takes the content and the options of `new`, and keeps its own place, list and history.
  fileprivate mutating func take(requestOf new: Entry) {
    var replaced = new
    replaced.counted = counted
    replaced.record.state = state == .pending ? .pending : .failed
    replaced.record.isInLine = record.isInLine
    replaced.reply = reply
    replaced.notes.attempts = notes.attempts
    replaced.notes.failingSince = notes.failingSince
    replaced.notes.failure = notes.failure
    replaced.notes.hasChildren = notes.hasChildren
    replaced.notes.parents = notes.parents
    replaced.notes.failedParents = notes.failedParents
    replaced.notes.followsParents = notes.followsParents
    if new.notes.expiresAfter == notes.expiresAfter, new.notes.notBefore == notes.notBefore {
      replaced.notes.expiry = notes.expiry
    }
    self = replaced
  }
}
