import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct RequestStoreContractTests {
  @Test func theSQLiteStoreKeepsIt() async throws {
    try await RequestStoreContract { SQLiteRequestStore(folder: try TemporaryFolder().url) }.verify()
  }

  @Test func theMemoryStoreKeepsIt() async throws {
    try await RequestStoreContract { MemoryRequestStore() }.verify()
  }

  @Test func aStoreWithoutAFolderKeepsIt() async throws {
    try await RequestStoreContract { BrokenStore(fault: nil) }.verify()
  }

  @Test(.serialized, arguments: BrokenStore.Fault.allCases)
  func aBrokenStoreIsCaught(fault: BrokenStore.Fault) async {
    let findings = await RequestStoreContract { BrokenStore(fault: fault) }.findings()
    #expect(findings.map(\.rule).contains(fault.rule), "\(findings)")
    #expect(findings.count <= 3, "\(findings)")
  }

  @Test func aViolationNamesTheRuleAndWhatWasFound() async throws {
    let violation = try await #require(throws: RequestStoreContract.Violation.self) {
      try await RequestStoreContract { BrokenStore(fault: .pagesFromTheCursor) }.verify()
    }
    #expect("\(violation)".contains("entryQueries: the ids from line("))
    #expect("\(violation)".contains("should be [8, 10], and is [6, 8, 10]"))
  }

  @Test func aFactoryThatThrowsFailsEveryRule() async {
    let findings = await RequestStoreContract { throw SetUpError("no database") }.findings()
    #expect(findings.count == 11 && findings.allSatisfy { $0.reason.contains("no database") })
  }
}

/// A memory store with one fault.
struct BrokenStore: RequestStore {
  enum Fault: CaseIterable {
    case hasAnArrival, sharesItsFolder, roundsTimes, erasesContent, pagesFromTheCursor,
      takesNegativeLimitsAsNone
    case limitsAllLinesTogether, keepsRemovedLinks, commitsAfterAnError, appliesAtTheEnd, locksEachStatement
    case neverHasWork, takesWorkersForGone

    var rule: RequestStoreContract.Rule {
      switch self {
      case .hasAnArrival: .empty
      case .sharesItsFolder: .folder
      case .roundsTimes: .roundTrip
      case .erasesContent: .changes
      case .pagesFromTheCursor, .takesNegativeLimitsAsNone: .entryQueries
      case .limitsAllLinesTogether: .laneQueries
      case .keepsRemovedLinks: .links
      case .commitsAfterAnError, .appliesAtTheEnd: .transactions
      case .locksEachStatement: .serialWrites
      case .neverHasWork: .hasWork
      case .takesWorkersForGone: .workers
      }
    }
  }

  let fault: Fault?
  let inner = MemoryRequestStore()

  var folder: URL? { fault == .sharesItsFolder ? FileManager.default.temporaryDirectory : nil }

  func read(_ body: (any StoreTransaction) throws -> Void) throws {
    try inner.read { try body(BrokenRows(store: self, open: $0)) }
  }

  func write(creating: Bool, _ body: (any StoreTransaction) throws -> Void) throws {
    guard fault != .locksEachStatement else { return try body(BrokenRows(store: self, open: nil)) }
    var outcome: Result<Void, any Error> = .success(())
    try inner.write(creating: creating) { open in
      let rows = BrokenRows(store: self, open: open)
      outcome = Result { try body(rows) }
      if fault != .commitsAfterAnError { try outcome.get() }
      for changes in rows.postponed { try open.apply(changes) }
    }
    try outcome.get()
  }

  func hasWork(in lines: [LaneLine]) -> Bool { fault != .neverHasWork }
  func hasLeft(_ worker: Int64) -> Bool { fault == .takesWorkersForGone }
}

private final class BrokenRows: StoreTransaction {
  let now: Date? = nil
  private(set) var postponed: [StoreChanges] = []
  private let store: BrokenStore
  /// Without it, each statement is a transaction of its own.
  private let open: (any StoreTransaction)?

  init(store: BrokenStore, open: (any StoreTransaction)?) {
    self.store = store
    self.open = open
  }

  func totals() throws -> StoreTotals { try run { try $0.totals() } }
  func marks(_ keys: [String]) throws -> [String: Int64] { try run { try $0.marks(keys) } }

  func takeArrivals(limit: Int) -> [RequestRecord] {
    store.fault == .hasAnArrival ? [RequestRecord(id: 0, lane: LaneKey(name: "", owner: ""))] : []
  }

  func entries(_ query: EntryQuery) throws -> [RequestRecord] {
    switch (store.fault, query) {
    case (.pagesFromTheCursor, .line(let key, let after, let limit)) where after > 0:
      try run { try $0.entries(.line(key, after: after - 1, limit: limit)) }
    case (.takesNegativeLimitsAsNone, .newest(let state, let limit)) where limit < 0:
      try run { try $0.entries(.newest(state, limit: .max)) }
    default: try run { try $0.entries(query) }
    }
  }

  func lanes(_ query: LaneQuery) throws -> [LaneRecord] {
    let found = try run { try $0.lanes(query) }
    guard store.fault == .limitsAllLinesTogether, case .first(_, let limit) = query else { return found }
    return Array(found.prefix(max(0, limit)))
  }

  func apply(_ given: StoreChanges) throws {
    var changes = given
    switch store.fault {
    case .appliesAtTheEnd: return postponed.append(changes)
    case .keepsRemovedLinks: changes.removedLinks = []
    case .roundsTimes: for index in changes.lanes.indices { changes.lanes[index].dueAt.round() }
    case .erasesContent:
      for index in changes.entries.indices where changes.entries[index].content == nil {
        changes.entries[index].content = Data()
      }
    default: break
    }
    try run { try $0.apply(changes) }
  }

  private func run<Value>(_ statement: (any StoreTransaction) throws -> Value) throws -> Value {
    if let open { return try statement(open) }
    var value: Value?
    try store.inner.write(creating: true) { value = try statement($0) }
    return try #require(value)
  }
}
