import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct RequestStoreContractTests {
  @Test func theSQLiteStoreKeepsIt() async throws {
    try await RequestStoreContract(requiresAtomicChangeAll: true) {
      SQLiteRequestStore(folder: try TemporaryFolder().url)
    }.verify()
  }

  @Test func theMemoryStoreKeepsIt() async throws {
    try await RequestStoreContract(requiresAtomicChangeAll: true) { MemoryRequestStore() }.verify()
  }

  @Test func aStoreWithOnlyTheFirstEightRequirementsKeepsIt() async throws {
    try await RequestStoreContract { try EightMethodStore() }.verify()
  }

  @Test func theDefaultChangeAllIsNotAtomic() async {
    let findings = await RequestStoreContract(requiresAtomicChangeAll: true) { try EightMethodStore() }
      .findings()
    #expect(findings.map(\.rule) == [.changeAll])
  }

  @Test(.serialized, arguments: BrokenStore.Fault.allCases)
  func aBrokenStoreIsCaught(fault: BrokenStore.Fault) async {
    let findings = await RequestStoreContract { BrokenStore(fault) }.findings()
    #expect(findings.map(\.rule).contains(fault.rule), "\(findings)")
    #expect(findings.count <= 3, "\(findings)")
  }

  @Test func aViolationNamesTheRuleAndWhatWasFound() async throws {
    let violation = try await #require(throws: RequestStoreContract.Violation.self) {
      try await RequestStoreContract { BrokenStore(.pagesFromTheCursor) }.verify()
    }
    #expect("\(violation)".contains("paging: the page of 3 after 6 should be [8, 10, 12], and is [6, 8, 10]"))
  }

  @Test func aFactoryThatThrowsFailsEveryRule() async {
    let findings = await RequestStoreContract { throw SetUpError("no database") }.findings()
    #expect(findings.count == 15 && findings.allSatisfy { $0.reason.contains("no database") })
  }
}

/// A store as it was written before paging and tags. It keeps columns, and builds records anew from them.
private final class EightMethodStore: RequestStore {
  private typealias Row = (state: String, attempts: Int, size: Int64, content: [UInt8], reply: [UInt8]?)

  let folder: URL
  private let rows = Locked<[Int64: Row]>([:])
  private let isClaimed = Locked(false)

  init() throws { folder = try TemporaryFolder().url }

  func insert(_ record: RequestRecord, within limits: StoreLimits) throws {
    try rows.withLock { rows in
      try limits.check(adding: record.size, to: Self.totals(of: rows))
      guard rows[record.id] == nil else { throw NetworkError(kind: .storage, reason: "taken") }
      rows[record.id] = Self.row(record)
    }
  }

  func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool {
    try rows.withLock { rows in
      guard let row = rows[id] else { return false }
      var record: RequestRecord? = Self.record(id, row)
      try edit(&record)
      rows[id] = record.map(Self.row)
      return true
    }
  }

  func removeAll(_ state: RequestRecord.State) {
    rows.withLock { $0 = $0.filter { $1.state != state.rawValue } }
  }
  func record(_ id: Int64) -> RequestRecord? { rows.value[id].map { Self.record(id, $0) } }
  func totals() -> StoreTotals { Self.totals(of: rows.value) }

  func records(_ state: RequestRecord.State, limit: Int) -> [RequestRecord] {
    rows.value.filter { $1.state == state.rawValue }.sorted { $0.key < $1.key }.prefix(max(0, limit))
      .map { Self.record($0.key, $0.value) }
  }

  func claimReplay() -> (@Sendable () -> Void)? {
    if isClaimed.withLock({ exchange(&$0, with: true) }) { return nil }
    return { [isClaimed] in isClaimed.withLock { $0 = false } }
  }

  private static func row(_ record: RequestRecord) -> Row {
    (record.state.rawValue, record.attempts, record.size, Array(record.content), record.reply.map(Array.init))
  }

  private static func record(_ id: Int64, _ row: Row) -> RequestRecord {
    RequestRecord(
      id: id, state: RequestRecord.State(rawValue: row.state) ?? .damaged, attempts: row.attempts,
      size: row.size,
      content: Data(row.content), reply: row.reply.map { Data($0) })
  }

  private static func totals(of rows: [Int64: Row]) -> StoreTotals {
    var totals = StoreTotals()
    totals.pending = rows.values.count { $0.state == "pending" }
    totals.setAside = rows.count - totals.pending
    (totals.bytes, totals.lastID) = (rows.values.reduce(0) { $0 + $1.size }, rows.keys.max() ?? 0)
    return totals
  }
}

/// The memory store with one mistake.
final class BrokenStore: RequestStore {
  enum Fault: CaseIterable {
    case startsWithARecord, sharesItsFolder, dropsEmptyReplies, overwrites, takesNegativeLimitsForNone
    case swallowsEditErrors, stopsAtAnAbsentID, clearsDamagedWithFailed, forgetsLastID, pagesFromTheCursor
    case matchesTagsIgnoringCase, ignoresMaxSize, checksLimitsApart, readsAndWritesApart, neverLocks,
      neverUnlocks

    var rule: RequestStoreContract.Rule {
      switch self {
      case .startsWithARecord: .empty
      case .sharesItsFolder: .folder
      case .dropsEmptyReplies: .roundTrip
      case .overwrites: .uniqueIDs
      case .takesNegativeLimitsForNone: .order
      case .swallowsEditErrors: .change
      case .stopsAtAnAbsentID: .changeAll
      case .clearsDamagedWithFailed: .removeAll
      case .forgetsLastID: .totals
      case .pagesFromTheCursor: .paging
      case .matchesTagsIgnoringCase: .tags
      case .ignoresMaxSize: .limits
      case .checksLimitsApart: .concurrentInserts
      case .readsAndWritesApart: .concurrentChanges
      case .neverLocks, .neverUnlocks: .replayLock
      }
    }
  }

  private let fault: Fault
  private let base = MemoryRequestStore()
  private let caller: pthread_t = pthread_self()
  private let arrivals = DispatchGroup()
  private let missing = Locked(30)

  init(_ fault: Fault) {
    self.fault = fault
    arrivals.enter()
  }

  deinit { if missing.value > 0 { arrivals.leave() } }

  var folder: URL { fault == .sharesItsFolder ? FileManager.default.temporaryDirectory : base.folder }

  func insert(_ given: RequestRecord, within givenLimits: StoreLimits) throws {
    var (record, limits) = (given, givenLimits)
    if fault == .dropsEmptyReplies, record.reply?.isEmpty == true { record.reply = nil }
    if fault == .overwrites { try base.change(record.id) { $0 = nil } }
    if fault == .ignoresMaxSize { limits.maxSize = .max }
    if fault == .checksLimitsApart {
      try limits.check(adding: record.size, to: base.totals())
      waitForOtherThreads()
      limits.maxEntries = .max
    }
    try base.insert(record, within: limits)
  }

  func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool {
    if fault == .swallowsEditErrors { return (try? base.change(id, edit)) ?? false }
    guard fault == .readsAndWritesApart, var record = base.record(id).map(Optional.some) else {
      return try base.change(id, edit)
    }
    waitForOtherThreads()
    try edit(&record)
    return try base.change(id) { $0 = record }
  }

  func change(all ids: [Int64], _ edit: (inout RequestRecord?) throws -> Void) throws {
    try base.change(all: ids.prefix { fault != .stopsAtAnAbsentID || base.record($0) != nil }, edit)
  }

  func removeAll(_ state: RequestRecord.State) {
    base.removeAll(state)
    if fault == .clearsDamagedWithFailed, state == .failed { base.removeAll(.damaged) }
  }

  func record(_ id: Int64) -> RequestRecord? {
    let isNew = base.totals().lastID == 0
    return fault == .startsWithARecord && isNew
      ? RequestRecord(id: id, size: 0, content: Data()) : base.record(id)
  }

  func records(_ state: RequestRecord.State, limit: Int) -> [RequestRecord] {
    base.records(state, limit: fault == .takesNegativeLimitsForNone && limit < 0 ? .max : limit)
  }

  func records(_ state: RequestRecord.State, tag: String?, after id: Int64?, limit: Int) -> [RequestRecord] {
    base.records(state, tag: tag, after: fault == .pagesFromTheCursor ? id.map { $0 &- 1 } : id, limit: limit)
  }

  func tags(_ state: RequestRecord.State, startingWith prefix: String) -> [String] {
    guard fault == .matchesTagsIgnoringCase else { return base.tags(state, startingWith: prefix) }
    return base.tags(state, startingWith: "").filter { $0.lowercased().hasPrefix(prefix.lowercased()) }
  }

  func totals() -> StoreTotals {
    var totals = base.totals()
    if fault == .forgetsLastID { totals.lastID = 0 }
    return totals
  }

  func claimReplay() -> (@Sendable () -> Void)? {
    if fault == .neverLocks { return {} }
    guard let release = base.claimReplay() else { return nil }
    return { [fault] in if fault != .neverUnlocks { release() } }
  }

  /// Holds the first 30 calls from other threads until all have come, so that the race always happens.
  private func waitForOtherThreads() {
    guard pthread_self() != caller else { return }
    let isLast = missing.withLock { missing in
      missing -= 1
      return missing == 0
    }
    if isLast { arrivals.leave() }
    _ = arrivals.wait(timeout: .now() + 60)
  }
}
