import Foundation
import Malibu
import MalibuTesting
import TestSupport

/// A store with only the requirements that have no default.
final class PlainRequestStore: RequestStore {
  let base = MemoryRequestStore()
  /// Runs after each change, where another thread might act.
  let afterChange = Locked<(@Sendable () throws -> Void)?>(nil)
  /// Runs before each insertion, which a slow disk would hold up.
  let beforeInsert = Locked<(@Sendable () -> Void)?>(nil)

  var folder: URL { base.folder }

  func insert(_ record: RequestRecord, within limits: StoreLimits) throws {
    beforeInsert.value?()
    try base.insert(record, within: limits)
  }

  func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool {
    let isFound = try base.change(id, edit)
    try afterChange.value?()
    return isFound
  }

  func removeAll(_ state: RequestRecord.State) { base.removeAll(state) }
  func record(_ id: Int64) -> RequestRecord? { base.record(id) }
  func records(_ state: RequestRecord.State, limit: Int) -> [RequestRecord] {
    base.records(state, limit: limit)
  }
  func totals() -> StoreTotals { base.totals() }
  func claimReplay() -> (@Sendable () -> Void)? { base.claimReplay() }
}
