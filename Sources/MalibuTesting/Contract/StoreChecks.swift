import Foundation
import Malibu

/// The checks of ``RequestStoreContract``, each for an empty store. They are in the extensions.
struct StoreChecks: Sendable {
  struct Mismatch: Error {
    let reason: String
  }

  /// What an edit throws on purpose.
  struct AbandonedEdit: Error {}

  let store: any RequestStore

  static func record(_ id: Int64, _ state: RequestRecord.State = .pending) -> RequestRecord {
    RequestRecord(id: id, state: state, size: 10, content: Data([0, 1]))
  }

  func insert(_ ids: [Int64], _ state: RequestRecord.State = .pending) throws {
    for id in ids { try store.insert(Self.record(id, state), within: StoreLimits()) }
  }

  func ids(_ state: RequestRecord.State = .pending, limit: Int = .max) throws -> [Int64] {
    try store.records(state, limit: limit).map(\.id)
  }

  func expect<Value: Equatable>(_ found: Value, _ expected: Value, _ subject: String) throws {
    guard found != expected else { return }
    throw Mismatch(reason: "\(subject) should be \(expected), and is \(found)")
  }

  func expect(_ holds: Bool, _ rule: String) throws {
    guard holds else { throw Mismatch(reason: rule) }
  }

  func expectTotals(_ expected: [Int64], _ moment: String) throws {
    let totals = try store.totals()
    try expect(
      [Int64(totals.pending), Int64(totals.setAside), totals.bytes], expected,
      "[pending, setAside, bytes] \(moment)")
  }

  /// Gives `false` if the store refuses the record with a `.storage` error.
  func accepts(_ record: RequestRecord, within limits: StoreLimits = StoreLimits()) throws -> Bool {
    do {
      try store.insert(record, within: limits)
      return true
    } catch {
      let isStorage = (error as? NetworkError)?.kind == .storage
      try expect(isStorage, "a refused insert should throw a NetworkError of kind .storage, not \(error)")
      return false
    }
  }

  func expectAbandoned(_ subject: String, _ body: () throws -> Void) throws {
    do { try body() } catch is AbandonedEdit { return }
    throw Mismatch(reason: "\(subject) should pass on the error that its edit throws")
  }
}
