import Foundation
import Testing

@testable import Malibu

@Suite struct SchedulerHistoryTests {
  /// To repeat a failure exactly, also set `SWIFT_DETERMINISTIC_HASHING=1`.
  @Test(arguments: 0..<10 as Range<UInt64>)
  func aThousandHistoriesKeepEveryRule(thousand: UInt64) throws {
    var sends = 0
    for seed in thousand * 1000..<(thousand + 1) * 1000 {
      var history = History(seed: seed)
      for _ in 0..<30 { try history.step() }
      try history.finish()
      sends += history.sends
    }
    #expect(sends > 3000)
  }

  @Test func aTurnThatReadTheStoreTooSoonKeepsItsEarlyTry() {
    var scheduler = Scheduler(maxConcurrentLanes: 1, maxAttempts: 4)
    let lane = Lane(name: "")
    scheduler.beginFirstTry(1, in: lane)
    scheduler.addWrite(2, to: lane)
    #expect(scheduler.nextTurn() == lane)
    // The turn has read entry 2 as the first. Only now does request 1 fail, and get stored ahead of it.
    var earlier = Scheduler.Item(id: 1, origin: "a")
    earlier.state.delay = scheduler.noteFirstTry(
      in: lane, at: "a", failedWith: FailureRecord(NetworkError(kind: .unreachable), at: 1))
    scheduler.endFirstTry(1, in: lane)
    #expect(scheduler.plan(lane, entries: [Scheduler.Item(id: 2, origin: "a")], now: 1) == .send([2]))
    scheduler.withdrawTry(of: lane)
    scheduler.endTurn(lane)

    #expect(scheduler.nextTurn() == lane)
    #expect(scheduler.plan(lane, entries: [earlier], now: 1) == .send([1]))
  }
}

/// A list of entries and two servers, which do to a scheduler what an outbox would, in a random order.
private struct History {
  private struct Broken: Error, CustomStringConvertible {
    let description: String
  }

  private struct Row {
    enum Fate { case pending, delivered, failed }

    var item: Scheduler.Item
    let lane: Lane
    let parent: Int64?
    /// Whether its server refuses every request that has it.
    let isBad: Bool
    var fate = Fate.pending
    /// It must not be sent before this time, unless the app has asked for a replay.
    var notBefore: TimeInterval = 0
  }

  private enum Health: CaseIterable { case up, unreachable, failing, throttling }

  private let seed: UInt64
  private var random: SeededGenerator
  private var scheduler: Scheduler
  /// A row's index is its id.
  private var rows: [Row] = []
  private var health = ["a": Health.up, "b": .up]
  private var retryAfter: [String: TimeInterval] = [:]
  /// The turns under way. One that has not been planned yet has no items.
  private var turns: [(lane: Lane, sent: [Scheduler.Item], isExcused: Bool)] = []
  private var now: TimeInterval = 1
  private(set) var sends = 0

  init(seed: UInt64) {
    self.seed = seed
    random = SeededGenerator(seed: seed)
    scheduler = Scheduler(maxConcurrentLanes: Int(seed % 3) + 1, maxAttempts: 4)
    // Every wait is then the shortest, with no jitter.
    scheduler.backoff = Backoff(initial: 0, maximum: 0)
  }

  mutating func step() throws {
    switch number(20) {
    case 0..<7: store()
    case 7..<14: for _ in 0..<3 { try advanceTurn() }
    case 14: health[number(2) == 0 ? "a" : "b"] = Health.allCases[number(4)]
    case 15, 16:
      now += Double(number(8)) / 100
      scheduler.wake(at: now)
    case 17: edit()
    case 18: replay()
    default: restart()
    }
  }

  /// With the servers up again, the alarms alone must be enough to settle every entry.
  mutating func finish() throws {
    health = ["a": .up, "b": .up]
    for _ in 0..<2000 {
      if try advanceTurn() { continue }
      guard let alarm = scheduler.nextAlarm else { break }
      now = max(now, alarm)
      scheduler.wake(at: now)
    }
    try require(!rows.contains { $0.fate == .pending }, "an entry is stranded")
    try require(scheduler.lanes.isEmpty && !scheduler.hasUntriedWrites, "a lane is remembered")
  }

  private mutating func number(_ bound: Int) -> Int { Int(random.next() % UInt64(bound)) }

  private func require(_ holds: Bool, _ fault: String) throws {
    if !holds { throw Broken(description: "Seed \(seed): \(fault)") }
  }

  private mutating func store() {
    let (id, lane) = (Int64(rows.count), number(5))
    var item = Scheduler.Item(id: id, origin: lane == 0 || number(10) == 0 ? "b" : "a")
    if number(2) == 0 { item.batchGroup = item.origin }
    if number(8) == 0 { item.expiry = now + 0.06 }
    let parent = id > 0 && number(4) == 0 ? Int64(number(rows.count)) : nil
    rows.append(Row(item: item, lane: Lane(escaped: "\(lane)"), parent: parent, isBad: number(10) == 0))
    scheduler.addWrite(id, to: Lane(escaped: "\(lane)"))
  }

  /// Retries a failed entry, or gives up on a pending one that is not being sent.
  private mutating func edit() {
    guard !rows.isEmpty, case let index = number(rows.count), rows[index].item.state.batch == nil,
      !turns.contains(where: { $0.sent.contains { $0.id == index } })
    else { return }
    if rows[index].fate == .failed {
      (rows[index].fate, rows[index].item.attempts, rows[index].item.state.delay) = (.pending, 0, nil)
      (rows[index].item.expiry, rows[index].notBefore) = (nil, 0)
      // The entry that it overtakes is sent as soon as this one has been answered.
      for other in rows.indices where rows[other].lane == rows[index].lane { rows[other].notBefore = 0 }
      for turn in turns.indices where turns[turn].lane == rows[index].lane { turns[turn].isExcused = true }
    } else if rows[index].fate == .pending {
      settle([Int64(index)], as: .failed)
    }
    scheduler.refresh(rows[index].lane)
  }

  private mutating func replay() {
    scheduler.expedite(.immediate)
    retryAfter = [:]
    for index in rows.indices { rows[index].notBefore = 0 }
    for index in turns.indices { turns[index].isExcused = true }
  }

  /// Only what is in the rows survives.
  private mutating func restart() {
    let old = scheduler
    scheduler = Scheduler(maxConcurrentLanes: old.maxConcurrentLanes, maxAttempts: old.maxAttempts)
    (scheduler.backoff, turns, retryAfter) = (old.backoff, [], [:])
    for row in rows where row.fate == .pending { scheduler.add(row.lane) }
  }

  @discardableResult
  private mutating func advanceTurn() throws -> Bool {
    while let lane = scheduler.nextTurn() {
      try require(!turns.contains { $0.lane == lane }, "a lane has two turns")
      turns.append((lane, [], false))
    }
    try require(turns.count <= scheduler.maxConcurrentLanes, "too many lanes are active")
    guard !turns.isEmpty else { return false }
    let (lane, sent, isExcused) = turns.remove(at: number(turns.count))
    if sent.isEmpty, let members = try plan(lane) {
      turns.append((lane, members, false))
      return true
    }
    if !sent.isEmpty { try answer(sent, in: lane, isExcused: isExcused) }
    scheduler.endTurn(lane)
    return true
  }

  /// Gives the entries to send, if the plan is to send.
  private mutating func plan(_ lane: Lane) throws -> [Scheduler.Item]? {
    let items = rows.filter { $0.lane == lane && $0.fate == .pending }.map { row in
      var item = row.item
      if let parent = row.parent, case let fate = rows[Int(parent)].fate, fate != .delivered {
        item.obstacle = fate == .pending ? .pending(parent) : .failed(parent)
      }
      return item
    }
    switch scheduler.plan(lane, entries: items, now: now) {
    case .nothing: try require(items.isEmpty, "a lane with entries is taken for empty")
    case .wait(let delay):
      try require(delay.end <= now + 0.21, "a wait is longer than any that was asked for")
    case .waitFor(let id): try require(items.first?.obstacle == .pending(id), "it waits for nothing")
    case .expire(let ids):
      try require(ids.allSatisfy { rows[Int($0)].item.hasExpired(at: now) }, "an entry expires early")
      settle(ids, as: .failed)
    case .orphan(let id, let parent):
      try require(
        rows[Int(id)].parent == parent && rows[Int(parent)].fate == .failed, "a child fails wrongly")
      settle([id], as: .failed)
    case .send(let ids): return try begin(items.filter { ids.contains($0.id) }, of: items)
    }
    return nil
  }

  private mutating func begin(_ members: [Scheduler.Item], of lane: [Scheduler.Item]) throws -> [Scheduler
    .Item]
  {
    let (first, ids) = (lane[0], members.map(\.id))
    try require(members.allSatisfy { $0.obstacle == nil }, "a child goes before its parent")
    try require(now >= retryAfter[first.origin] ?? 0, "Retry-After is ignored")
    try require(now >= rows[Int(first.id)].notBefore, "a back-off is ignored")
    if let batch = first.state.batch {
      let sealed = rows.filter { $0.item.state.batch == batch }.map(\.item.id)
      try require(ids == sealed && ids.last == batch.lastID, "a batch has changed")
    } else {
      try require(ids == lane.prefix(ids.count).map(\.id), "the order is broken")
      try require(!members.contains { $0.hasExpired(at: now) }, "an expired entry is sent")
      let mayShare = members.allSatisfy { $0.batchGroup == first.origin && !$0.state.mayHaveArrived }
      try require(ids.count == 1 || mayShare, "entries share a request wrongly")
    }
    sends += 1
    let batch = first.state.batch ?? ids.dropFirst().last.map { .init(key: "\(sends)", lastID: $0) }
    for id in ids {
      (rows[Int(id)].item.state.mayHaveArrived, rows[Int(id)].item.state.batch) = (true, batch)
    }
    return members
  }

  private mutating func answer(_ sent: [Scheduler.Item], in lane: Lane, isExcused: Bool) throws {
    let (origin, ids) = (sent[0].origin, sent.map(\.id))
    let (health, isBad) = (health[origin], ids.contains { rows[Int($0)].isBad })
    let failure = FailureRecord(NetworkError(kind: .unreachable, reason: ""), at: now)
    let outcome: Scheduler.Outcome =
      switch health {
      case .unreachable: .failed(.unreachable, failure)
      case .failing: .failed(.counted, failure)
      case .throttling: .failed(.counted, failure, retryAfter: 0.2)
      default: isBad ? .refused : .delivered
      }
    if health == .throttling, !isExcused { retryAfter[origin] = now + 0.2 }
    switch scheduler.judge(outcome, of: sent, in: lane) {
    case .remove:
      try require(health == .up && !isBad, "an entry is lost")
      settle(ids, as: .delivered)
    case .fail:
      let isExhausted = health != .up && health != .unreachable && sent[0].attempts >= 3
      try require(isExhausted || (health == .up && isBad && ids.count == 1), "a good entry fails")
      settle(ids, as: .failed)
    case .split(let limit):
      try require(isBad && limit < ids.count, "a batch is not made smaller")
      for id in ids { rows[Int(id)].item.state = DeliveryState(batchLimit: limit) }
    case .postpone(let delay):
      try require(health != .up, "an answer is ignored")
      for item in sent {
        let index = Int(item.id)
        if health == .unreachable {
          rows[index].item.state = item.state
        } else {
          rows[index].item.attempts += 1
        }
        rows[index].item.state.delay = delay ?? item.state.delay
        if health == .failing, !isExcused { rows[index].notBefore = now + 0.05 }
      }
    }
  }

  private mutating func settle(_ ids: [Int64], as fate: Row.Fate) {
    for id in ids {
      (rows[Int(id)].fate, rows[Int(id)].item.state.batch) = (fate, nil)
      scheduler.unblock(childrenOf: id)
    }
  }
}
