import Foundation
import Malibu

/// A store in memory that fails the changes which a test picks.
final class FaultyStore: RequestStore {
  private struct Rows: StoreTransaction {
    let base: any StoreTransaction
    let refuses: (@Sendable (StoreChanges) -> Bool)?
    var now: Date? { nil }

    func totals() throws -> StoreTotals { try base.totals() }
    func entries(_ query: EntryQuery) throws -> [RequestRecord] { try base.entries(query) }
    func lanes(_ query: LaneQuery) throws -> [LaneRecord] { try base.lanes(query) }
    func marks(_ keys: [String]) throws -> [String: Int64] { try base.marks(keys) }
    func takeArrivals(limit: Int) -> [RequestRecord] { [] }

    func apply(_ changes: StoreChanges) throws {
      if refuses?(changes) ?? false { throw NetworkError(kind: .storage, reason: "full") }
      try base.apply(changes)
    }
  }

  let refuses = Locked<(@Sendable (StoreChanges) -> Bool)?>(nil)
  /// How many transactions have changed something.
  let commits = Locked(0)
  private let base = MemoryRequestStore()

  var folder: URL? { base.folder }

  func read(_ body: (any StoreTransaction) throws -> Void) throws { try base.read(body) }

  func write(creating: Bool, _ body: (any StoreTransaction) throws -> Void) throws {
    let hasChanged = Locked(false)
    let refuses = refuses.value
    try base.write(creating: creating) { rows in
      try body(
        Rows(base: rows) { changes in
          hasChanged.withLock { $0 = true }
          return refuses?(changes) ?? false
        })
    }
    if hasChanged.value { commits.withLock { $0 += 1 } }
  }

  func hasWork(in lines: [LaneLine]) -> Bool { true }
}

extension RequestStore {
  func totals() throws -> StoreTotals {
    var totals = StoreTotals()
    try read { totals = try $0.totals() }
    return totals
  }

  /// Every record with its content, by list and then by id.
  func records() throws -> [RequestRecord] {
    var records: [RequestRecord] = []
    try read { rows in
      for list in RequestRecord.State.allCases {
        let ids = try rows.entries(.list(list, lane: nil, owner: nil, after: .min, limit: .max)).map(\.id)
        records += try rows.entries(.ids(ids, withContent: true)).sorted { $0.id < $1.id }
      }
    }
    return records
  }

  /// Changes a record behind the rules' back.
  func change(_ id: Int64, _ edit: (inout RequestRecord) -> Void) throws {
    try write(creating: false) { rows in
      var changes = StoreChanges()
      changes.entries = try rows.entries(.ids([id], withContent: true))
      for index in changes.entries.indices { edit(&changes.entries[index]) }
      try rows.apply(changes)
    }
  }
}
