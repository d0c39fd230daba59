import Foundation

/// A lane that a worker has leased, with the entries that it is to send in one request.
final class Claim: Sendable {
  let lane: LaneKey
  /// The row of the entries' origin.
  let origin: LaneKey
  let lease: String
  /// They have their content.
  let entries: [Entry]
  /// The idempotency key of a batch. An entry that goes alone has its own.
  let batchKey: String?
  /// How far the store's clock is ahead of the client's.
  let clockOffset: TimeInterval

  init(_ lane: Lane, entries: [Entry], clockOffset: TimeInterval) {
    self.lane = lane.key
    origin = lane.originKey
    lease = lane.record.lease
    self.entries = entries
    batchKey = lane.notes.batchKey
    self.clockOffset = clockOffset
  }
}

/// Who claims lanes.
struct Claimant: Sendable {
  let id: Int64
  /// The owners whose entries it may send.
  let owners: [String]
  /// Gives a lease that it has not had before.
  let makeLease: @Sendable () -> String

  func lines(_ names: String...) -> [LaneLine] {
    owners.flatMap { owner in names.map { LaneLine(name: $0, owner: owner) } }
  }
}

/// Taking lanes that are due, keeping them, and taking over those of a worker that has gone.
extension Transaction {
  /// How many lanes one transaction moves from line to line, so that others do not wait long for the store.
  static let pageSize: Int = 256
  private static let maxPages: Int = 8
  /// When a lane that waits behind another owner's looks again, in case only a third owner's worker is left.
  private static let followerWait: TimeInterval = 300

  /// Leases up to `count` of the lanes that are due, by priority and then by how long they have waited.
  func claim(_ count: Int, for claimant: Claimant) throws -> [Claim] {
    try wakeDueLanes(of: claimant)
    var claims: [Claim] = []
    var examined = 0
    while claims.count < count {
      guard examined < Self.maxPages * Self.pageSize else {
        hasMore = true
        break
      }
      try placeStaleLanes()
      let room = count - claims.count
      let ready = try lanes(
        in: claimant.lines(Lane.Line.ready), limit: max(room, min(examined, Self.pageSize)))
      guard !ready.isEmpty else { break }
      examined += ready.count
      let chosen = try choose(room, among: ready, for: claimant)
      let heads = try entries(chosen.map(\.record.head), withContent: true)
      let headsByID = Dictionary(heads.map { ($0.id, $0) }) { first, _ in first }
      let changesBefore = changes.count
      for lane in chosen {
        // What became of an earlier head may have changed this one, if it is a child.
        let isUnaffected = !changes[changesBefore...].contains { $0.kind != .sending }
        let head = isUnaffected ? headsByID[lane.record.head] : try entry(lane.record.head, withContent: true)
        if let claim = try lease(lane.key, startingWith: head, to: claimant) { claims.append(claim) }
      }
    }
    return claims
  }

  /// Extends the claimant's leases, and frees the lanes of workers that have gone or fallen silent.
  /// - Parameters:
  ///   - held: The leases that the claimant knows it has. Any other is from a commit whose fate it did not learn.
  ///   - claimant: Who asks.
  ///   - hasLeft: Whether a worker has certainly gone.
  /// - Returns: Those of `held` that it still has, with the seconds that each has left, and whether others have any.
  func renew(_ held: [String: LaneKey], for claimant: Claimant, hasLeft: (Int64) -> Bool) throws
    -> (kept: [String: TimeInterval], areOthersSending: Bool)
  {
    let length = policy.configuration.leaseLength
    var kept: [String: TimeInterval] = [:]
    try load(held.values)
    for (lease, key) in held {
      guard var lane = try lane(key), lane.record.lease == lease else { continue }
      if !(length * 2 / 3...length).contains(lane.record.dueAt - now) {
        lane.record.dueAt = now + length
        try save(lane)
      }
      kept[lease] = lane.record.dueAt - now
    }
    var gone: [Int64?: Bool] = [claimant.id: true, nil: true]
    var areOthersSending = false
    for lane in try lanes(in: claimant.lines(Lane.Line.leased), limit: .max)
    where held[lane.record.lease] == nil {
      let isGone = gone[lane.worker] ?? lane.worker.map(hasLeft) ?? true
      gone[lane.worker] = isGone
      if isGone || lane.record.dueAt <= now { try takeOver(lane) } else { areOthersSending = true }
    }
    return (kept, areOthersSending)
  }

  /// Ends a lease whose attempt nobody will settle. Its entries may have arrived.
  func takeOver(_ abandoned: Lane) throws {
    for var entry in try entries(abandoned.members) where entry.state == .pending {
      try noteDoubt(in: &entry, batchKey: abandoned.notes.batchKey)
      try save(&entry)
    }
    try release(abandoned)
  }

  /// Ends a lease. The lane goes to the back of whichever line it is then placed in.
  func release(_ leased: Lane) throws {
    var lane = leased
    lane.record.lease = ""
    lane.notes.batchKey = nil
    lane.notes.members = nil
    releaseFollowers(of: &lane)
    try reopen(lane)
  }

  /// Ends the back-offs of the claimant's lanes and origins, but not a `Retry-After`.
  ///
  /// With `restarting`, the next back-off is the shortest again. It sets ``hasMore`` until it is done.
  func expedite(for claimant: Claimant, restarting: Bool) throws {
    let waiting = try lanes(in: claimant.lines(Lane.Line.backoff), limit: Self.maxPages * Self.pageSize)
    hasMore = hasMore || waiting.count >= Self.maxPages * Self.pageSize
    let idle = try lanes(in: claimant.lines(Lane.Line.idle), limit: Self.pageSize).filter(\.isOrigin)
    for var lane in waiting + idle {
      if let wait = lane.notes.wait, wait.isHeld(at: now), let heldUntil = wait.heldUntil {
        lane.notes.wait?.end = heldUntil
      } else if lane.isOrigin {
        lane.notes = Lane.Notes()
      } else {
        lane.notes.wait?.end = now
      }
      if restarting { lane.notes.wait?.step = 0 }
      try reopen(lane)
    }
    try placeStaleLanes()
  }

  /// Takes the success of other requests as a sign that these origins can be reached, and that a sign-in works.
  func noteSuccess(at origins: Set<String>, for claimant: Claimant) throws {
    for key in claimant.owners.flatMap({ owner in origins.map { LaneKey(name: "/" + $0, owner: owner) } })
    where try lane(key)?.notes.wait?.cause == .unreachable {
      try noteAnswer(from: key)
    }
    for lane in try lanes(in: claimant.lines(Lane.Line.backoff), limit: Self.pageSize) {
      guard let wait = lane.notes.wait, wait.mayEndEarly, wait.hasEarlyAttempt(at: now) else { continue }
      let candidate = lane.isOrigin ? try lanes(in: [lane.key.heldLanes], limit: 1).first : lane
      guard let key = candidate?.key else { continue }
      eagerLanes.insert(key)
      staleLanes.insert(key)
    }
  }

  private func wakeDueLanes(of claimant: Claimant) throws {
    try placeStaleLanes()
    // Pages grow, since nearly always none is due, or only the first few.
    var limit = 1
    for _ in 0..<2 * Self.maxPages {
      let waiting = try lanes(in: claimant.lines(Lane.Line.backoff, Lane.Line.timer), limit: limit)
      let due = waiting.filter { lane in
        guard let wait = lane.notes.wait, wait.end == lane.record.dueAt else {
          return lane.record.dueAt.hasCome(at: now)
        }
        return wait.isOver(at: now)
      }
      nextDue = waiting.first?.record.dueAt
      guard !due.isEmpty else { return }
      for lane in due { try reopen(lane) }
      try placeStaleLanes()
      // The lanes that were not due are read again only to find the first of them.
      limit = due.count < limit ? 1 : min(4 * limit, Self.pageSize)
    }
    hasMore = true
  }

  /// Up to `room` lanes that may be able to send. Those that certainly cannot leave the ready line.
  private func choose(_ room: Int, among ready: [Lane], for claimant: Claimant) throws -> [Lane] {
    try load(
      ready.lazy.filter { !$0.isOrigin }.flatMap { [$0.originKey] + self.siblings(of: $0, for: claimant) })
    var chosen: [Lane] = []
    for row in ready where chosen.count < room {
      var candidates = [row]
      if row.isOrigin {
        // One lane tests an origin that is failing.
        candidates = try lanes(
          in: [row.key.heldLanes], limit: row.notes.wait == nil ? room - chosen.count : 1)
        staleLanes.insert(row.key)
      }
      for lane in candidates where try !followsSibling(lane, for: claimant) {
        if try passOfOrigin(for: lane) == nil { try hold(lane) } else { chosen.append(lane) }
      }
    }
    return chosen
  }

  private func siblings(of lane: Lane, for claimant: Claimant) -> [LaneKey] {
    claimant.owners.filter { $0 != lane.key.owner }.map { LaneKey(name: lane.key.name, owner: $0) }
  }

  /// To the claimant, its owners' lanes with one name are one lane. So this has `lane` wait if one of those has
  /// an earlier entry, or is sending.
  private func followsSibling(_ lane: Lane, for claimant: Claimant) throws -> Bool {
    for key in siblings(of: lane, for: claimant) {
      guard var leader = try self.lane(key), leader.record.head < lane.record.head || leader.isLeased,
        var follower = try self.lane(lane.key)
      else { continue }
      leader.notes.followers = Set(leader.notes.followers ?? []).union([lane.key.owner]).sorted()
      try save(leader)
      follower.join(Lane.Line.backoff, until: now + Self.followerWait)
      follower.notes.behind = leader.record.head
      try save(follower)
      return true
    }
    return false
  }

  private enum Pass {
    /// The origin is not failing.
    case free
    /// Its back-off is over, and the lane tests it.
    case probe
    case early
  }

  /// Gives `nil` if the lane has to wait for its origin.
  private func passOfOrigin(for lane: Lane) throws -> Pass? {
    guard let wait = try self.lane(lane.originKey)?.notes.wait else { return .free }
    if wait.isOver(at: now) { return .probe }
    guard wait.hasEarlyAttempt(at: now) else { return nil }
    if wait.mayEndEarly, eagerLanes.contains(lane.key) { return .early }
    // The lanes that have failed may be at fault themselves, which one that has not would show.
    return wait.cause != .unreachable && lane.notes.wait == nil ? .early : nil
  }

  /// Uses up the lane's pass. A probe begins the next back-off at once, so a slow one holds others no longer than
  /// one that fails.
  private func takePassOfOrigin(for lane: Lane) throws -> Bool {
    guard let pass = try passOfOrigin(for: lane) else { return false }
    guard var origin = try self.lane(lane.originKey), let last = origin.notes.wait else { return true }
    if pass == .probe {
      origin.notes.wait = wait(after: last, last.cause, last.failure, nil)
      // The clock may have been set back, which would end the new back-off too.
      origin.notes.wait?.failure.date = min(last.failure.date, now)
    } else {
      origin.notes.wait?.usedEarlyAttempts += 1
    }
    try save(origin)
    staleLanes.insert(origin.key)
    return true
  }

  private func hold(_ ready: Lane) throws {
    guard var lane = try self.lane(ready.key) else { return }
    lane.record.line = lane.originKey.name
    try save(lane)
    eagerLanes.remove(lane.key)
    staleLanes.insert(lane.originKey)
  }

  private func lease(_ key: LaneKey, startingWith head: Entry?, to claimant: Claimant) throws -> Claim? {
    guard var lane = try self.lane(key) else { return nil }
    guard let head, head.state == .pending, head.lane == key,
      case let members = try batch(from: head, for: claimant),
      try !dropIfSuperseded(members, for: claimant), try !failIfExpired(members)
    else {
      try reopen(lane)
      return nil
    }
    guard try takePassOfOrigin(for: lane) else {
      try hold(lane)
      return nil
    }
    lane.record.lease = claimant.makeLease()
    lane.join(Lane.Line.leased, until: now + policy.configuration.leaseLength)
    lane.notes.batchKey = head.notes.batchKey ?? (members.count > 1 ? UUID.random().uuidString : nil)
    lane.notes.members = members.count > 1 ? members.map(\.id) : nil
    try save(lane)
    for entry in members where policy.describesChanges { try note(.sending, entry) }
    return Claim(lane, entries: members, clockOffset: clockOffset)
  }

  /// Takes entries out of line whose turn has come too late, and says whether it has.
  private func failIfExpired(_ members: [Entry]) throws -> Bool {
    guard members.allSatisfy({ $0.hasExpired(at: now) }) else { return false }
    let error = NetworkError(
      kind: .expired, reason: "it expired before it could be delivered", wasSent: false)
    for entry in members { try fail(entry, Failure(error, at: now)) }
    return true
  }

  /// `head`, and the entries that go in one request with it.
  private func batch(from head: Entry, for claimant: Claimant) throws -> [Entry] {
    if let key = head.notes.batchKey {
      let members = try linked(to: Entry.tag(forBatch: key)).filter {
        $0.state == .pending && $0.id != head.id
      }
      return try [head] + entries(members.map(\.id), withContent: true)
    }
    guard let options = head.notes.batch, let limits = policy.configuration.batching[options.name],
      try mayJoinBatch(head, for: claimant), let lane = try self.lane(head.lane)
    else { return [head] }
    let end =
      try siblings(of: lane, for: claimant).compactMap { try self.lane($0)?.record.head }.min() ?? .max
    let maxCount = min(limits.maxCount, head.notes.batchLimit ?? .max)
    var ids: [Entry.ID] = []
    var bytes = options.size &+ 2
    // Pages grow, so that finding no neighbour does not cost a page of them.
    while ids.count + 1 < maxCount {
      let wanted = min(maxCount - ids.count - 1, max(4, 4 * ids.count))
      let page = try entries(.line(head.lane, after: ids.last ?? head.id, limit: wanted))
      let neighbours = try page.prefix { entry in
        bytes &+= (entry.notes.batch?.size ?? 0) &+ 1
        guard entry.id < end, bytes <= limits.maxBytes, entry.notes.batch?.group == options.group else {
          return false
        }
        return try mayJoinBatch(entry, for: claimant)
      }
      ids += neighbours.map(\.id)
      if neighbours.count < wanted { break }
    }
    return try [head] + entries(ids, withContent: true)
  }

  /// An entry that has its own key, or may have arrived under its generated one, must be sent under that key.
  private func mayJoinBatch(_ entry: Entry, for claimant: Claimant) throws -> Bool {
    let notes = entry.notes
    guard entry.state == .pending, !notes.hasOwnKey, !notes.mayHaveArrived, notes.parents == 0,
      (notes.notBefore ?? now).hasCome(at: now), !entry.hasExpired(at: now)
    else { return false }
    return try successor(of: entry, for: claimant) == nil
  }
}
