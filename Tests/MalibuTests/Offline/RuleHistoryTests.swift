import Foundation
import Malibu
import MalibuCore
import MalibuStorage
import MalibuTesting
import TestSupport
import Testing

@testable import MalibuOutbox

/// Seeded histories of the rules: an app that stores and edits, workers that stall and die, and a server that
/// applies each key once.
@Suite struct RuleHistoryTests {
  private static let count = Environment.value(of: "MALIBU_HISTORIES").flatMap(Int.init) ?? 120

  @Test(arguments: 0..<4)
  func everyHistoryKeepsTheGuarantee(part: Int) async throws {
    for seed in stride(from: part, to: Self.count, by: 4) {
      // On the cooperative threads, the histories would hold up the tests that wait for real timeouts.
      let faults = onThread {
        let history = History(seed: UInt64(seed))
        try history.run()
        return history.faults
      }
      let found = try await faults.value
      try #require(found == [], "seed \(seed)")
    }
  }
}

private final class History {
  /// What the app has been told about a write.
  private struct Write {
    let lane: String
    let parents: [Int64]
    let value: String?
    var owner: String
    var version: Int = 0
    /// It has failed or changed hands, so later entries may have passed it.
    var mayBeLate: Bool = false
    var mayLackParents: Bool = false
    var isDropped: Bool = false
  }

  /// A claim, and its result once the server has had it.
  private struct Flight {
    let claim: Claim
    var result: Settlement?
  }

  private(set) var faults: [String] = []
  private var random: SeededGenerator
  private let store = MemoryRequestStore()
  private let clock = ManualClock()
  private var policy = Transaction.Policy()
  private var writes: [Int64: Write] = [:]
  private var flights: [[Flight]] = [[], [], []]
  private var isCalm: Bool = false
  private let leases = Locked(0)
  /// For each key that the server has seen, the writes under it and whether it has accepted them.
  private var answers: [String: (body: [[Int64]], isAccepted: Bool)] = [:]
  private var applied: [Int64: Int] = [:]

  init(seed: UInt64) {
    random = SeededGenerator(seed: seed)
    policy.configuration.batching["b"] = .jsonLines(maxCount: 4)
    policy.configuration.maxAttempts = 3
  }

  func run() throws {
    for _ in 0..<150 {
      switch roll(20) {
      case 0..<5: try add()
      case 5..<9: try claim(by: roll(3))
      case 9..<15: try advanceFlight(of: roll(3))
      case 15: clock.advance(by: [1, 10, 40][roll(3)])
      case 16: if roll(3) == 0 { flights[roll(3)] = [] }
      default: try edit()
      }
    }
    try checkRows()
    try finish()
  }

  private func roll(_ count: Int) -> Int { Int.random(in: 0..<count, using: &random) }
  private func anyID() -> Int64 { writes.isEmpty ? 0 : Int64(max(1, writes.count - roll(10))) }

  private func claimant(_ worker: Int) -> Claimant {
    Claimant(id: Int64(worker + 1), owners: ["", worker == 2 ? "@bob" : "@ada"]) { [leases] in
      leases.withLock { count in
        count += 1
        return "\(worker + 1)/\(count)"
      }
    }
  }

  @discardableResult
  private func write<Value>(_ rule: (Transaction) throws -> Value) throws -> Value? {
    var value: Value?
    try store.write(creating: true) { rows in
      let transaction = try Transaction(rows, clock: clock, policy: policy)
      value = try rule(transaction)
      try transaction.finish()
      for change in transaction.changes {
        if change.kind == .failed || change.kind == .adopted { writes[change.entry.id]?.mayBeLate = true }
        if change.kind == .adopted { writes[change.entry.id]?.owner = change.entry.lane.owner }
        if change.kind == .superseded || change.kind == .removed { writes[change.entry.id]?.isDropped = true }
      }
    }
    return value
  }

  private func entry(_ id: Int64, _ write: Write, key: String) throws -> Entry {
    var request = Request.post("\(write.version)", headers: ["Idempotency-Key": key], storePolicy: .durable)
    request.delivery.lane = write.lane
    request.delivery.after = write.parents
    request.delivery.supersedes = write.value
    request.delivery.expiresAfter = roll(10) == 0 ? 20 : nil
    request.delivery.notBefore = roll(15) == 0 ? clock.now + 15 : nil
    var entry = Entry(
      RequestRecord(
        id: id, lane: LaneKey(name: write.lane, owner: write.owner), origin: "http://\(roll(2))",
        priority: Int64(roll(3))))
    entry.schedule(request.delivery, madeAt: clock.now.timeIntervalSince1970)
    if write.lane == "batch" { entry.notes.batch = Entry.BatchOptions(name: "b", group: "g", size: 0) }
    try entry.setContent(RequestArchive.Contents(request: request, date: clock.now, trace: nil))
    return entry
  }

  private func add() throws {
    let id = Int64(writes.count + 1)
    let lane = ["a", "b", "c", "batch", "batch"][roll(5)]
    let new = Write(
      lane: lane, parents: id > 1 && roll(4) == 0 ? [anyID(), anyID()] : [],
      value: roll(3) == 0 ? "v" : nil, owner: ["", "@ada", "@ada", "@bob"][roll(4)])
    writes[id] = new
    let entry = try entry(id, new, key: "key-\(id)")
    try write { try $0.admit(entry, parents: new.parents) }
  }

  private func edit() throws {
    let id = anyID()
    switch roll(6) {
    case 0: try write { try $0.remove(id, force: roll(2) == 0) { _ in false } }
    case 1: try write { try $0.adopt(id, as: "@ada") { _ in false } }
    case 2: try write { try $0.expedite(for: claimant(roll(3)), restarting: false) }
    case 3: try retry(id)
    default:
      guard var edited = writes[id], let old = try write({ try $0.entry(id, withContent: true) }) ?? nil
      else { return }
      edited.version += 1
      let key =
        try old.notes.isRefused ? "key-\(id)-\(edited.version)" : request(in: old).idempotencyKey ?? ""
      var new = try entry(id, edited, key: key)
      let parents = try request(in: old).delivery.after
      try new.editRequest { $0.delivery.after = parents }
      guard try write({ try $0.replace(old, with: new, parents: nil) { _ in false } }) == true else { return }
      writes[id]?.version = edited.version
    }
  }

  private func retry(_ id: Int64) throws {
    let reason = try write { try $0.entry(id)?.notes.followsParents }
    if try write({ try $0.retry(id) }) == true, reason == false { writes[id]?.mayLackParents = true }
  }

  private func request(in entry: Entry) throws -> Request { try entry.archived { nil }.request }

  private func claim(by worker: Int) throws {
    let held = Dictionary(uniqueKeysWithValues: flights[worker].map { ($0.claim.lease, $0.claim.lane) })
    let claims = try write { transaction in
      _ = try transaction.renew(held, for: claimant(worker)) { _ in false }
      return try transaction.claim(max(0, 3 - held.count), for: claimant(worker))
    }
    for claim in claims ?? [] {
      for entry in claim.entries where !claimant(worker).owners.contains(writes[entry.id]?.owner ?? "?") {
        faults.append("\(entry.id) was claimed for another sign-in")
      }
      var flight = Flight(claim: claim)
      // A worker sends only within its lease, however late it settles.
      if isCalm || roll(8) > 0 { flight.result = try send(claim) }
      flights[worker].append(flight)
    }
  }

  private func advanceFlight(of worker: Int) throws {
    guard !flights[worker].isEmpty else { return }
    let flight = flights[worker].remove(at: roll(flights[worker].count))
    try write { try $0.settle([flight.result ?? Settlement(claim: flight.claim)]) }
  }

  private func send(_ claim: Claim) throws -> Settlement {
    let requests = try claim.entries.map(request)
    let key = claim.batchKey ?? requests[0].idempotencyKey ?? ""
    let body = zip(claim.entries, requests).map { [$0.id, Int64($1.resource) ?? -1] }
    var result = Settlement(
      claim: claim, outcomes: body.map { _ in .retry }, error: NetworkError(kind: .timedOut))
    let luck = isCalm ? 9 : roll(10)
    if luck < 2 {
      result.cause = luck == 0 ? .unreachable : .busy
      result.counting = luck == 0 ? .never : .ifLimited
      result.retryAfter = luck == 1 ? 5 : nil
      return result
    }
    if let seen = answers[key]?.body, seen != body { faults.append("\(key) had other bytes") }
    if answers[key] == nil {
      answers[key] = (body, luck != 2)
      if luck != 2 {
        for (pair, request) in zip(body, requests) { apply(pair[0], version: Int(pair[1]), request) }
      }
    }
    result.arrival = .unknown
    guard luck != 3 else { return result }
    let isAccepted = answers[key]?.isAccepted ?? false
    result.outcomes = body.map { _ in isAccepted ? .delivered : luck == 2 && body.count == 1 ? .hold : .fail }
    let status = isAccepted ? 201 : 422
    result.status = status
    result.response = Response(
      request: try PreparedRequest(url: "http://127.0.0.1"), statusCode: status)
    if !claim.entries[0].notes.mayHaveArrived { result.arrival = .known }
    return result
  }

  private func apply(_ id: Int64, version: Int, _ request: Request) {
    guard let write = writes[id] else { return faults.append("\(id) was never stored") }
    if applied.updateValue(version, forKey: id) != nil { faults.append("\(id) was applied twice") }
    if write.isDropped { faults.append("\(id) was sent after it was dropped") }
    for (later, other) in writes where later > id && applied[later] != nil && other.lane == write.lane {
      guard other.owner == write.owner, !other.mayBeLate else { continue }
      if !write.mayBeLate { faults.append("\(later) came before \(id)") }
      if write.value != nil, other.value == write.value { faults.append("\(id) overwrote \(later)") }
    }
    for parent in request.delivery.after where applied[parent] == nil && !write.mayLackParents {
      // A parent whose value a later entry has set counts as delivered.
      if writes[parent]?.value == nil || writes[parent]?.isDropped == false {
        faults.append("\(id) came before its parent")
      }
    }
  }

  /// The totals, the counts of parents and the lanes' rows agree with the entries.
  private func checkRows() throws {
    let entries = try store.records().map(Entry.init)
    let totals = try store.totals()
    if totals.pending != entries.count(where: { $0.state == .pending })
      || totals.pending + totals.setAside != entries.count
      || totals.bytes != entries.reduce(0, { $0 + $1.record.size })
    {
      faults.append("the totals are wrong")
    }
    try write { transaction in
      for entry in entries {
        let named = try request(in: entry).delivery.after
        let parents = entries.filter { named.contains($0.id) }
        if entry.notes.parents != parents.count
          || entry.notes.failedParents != parents.count(where: { $0.state != .pending })
        {
          faults.append("\(entry.id) miscounts its parents")
        }
        guard entry.record.isInLine else { continue }
        guard let lane = try transaction.lane(entry.lane), lane.isLeased || lane.record.head <= entry.id
        else {
          return faults.append("the lane of \(entry.id) has the wrong head")
        }
      }
    }
  }

  /// With a healthy server and time, only failed entries and those behind a hold are left.
  private func finish() throws {
    isCalm = true
    for _ in 0..<200 where try store.totals().pending > 0 {
      for record in try store.records() where record.state == .failed && record.isInLine {
        try write { try $0.remove(record.id, force: true) { _ in false } }
      }
      for worker in 0..<3 {
        try claim(by: worker)
        while !flights[worker].isEmpty { try advanceFlight(of: worker) }
      }
      clock.advance(by: 10)
    }
    if try store.totals().pending > 0 { faults.append("entries are stuck") }
    try checkRows()
    let left = try Set(store.records().map(\.id))
    for (id, write) in writes where !write.isDropped && !left.contains(id) && applied[id] != write.version {
      faults.append("\(id) is lost")
    }
  }
}
