import Foundation
import Malibu
import TestSupport
import Testing

@Suite struct RequestStoreContractTests {
  enum Kind: CaseIterable {
    case memory, sqlite

    func store(holding ids: [Int64] = []) throws -> any RequestStore {
      let store: any RequestStore =
        self == .memory ? MemoryRequestStore() : SQLiteRequestStore(folder: try TemporaryFolder().url)
      for id in ids { try store.insert(record(id), within: StoreLimits()) }
      return store
    }
  }

  private static func record(_ id: Int64) -> RequestRecord {
    RequestRecord(id: id, size: 10, content: Data([0, 1]))
  }

  private func totals(of store: any RequestStore) throws -> [Int] {
    let totals = try store.totals()
    return [totals.pending, totals.setAside, Int(totals.bytes)]
  }

  @Test(arguments: Kind.allCases)
  func recordsComeBackInOrder(kind: Kind) throws {
    let store = try kind.store(holding: [5, 1, 3])
    let lists = try [.max, 2, 0, -1].map { try store.records(.pending, limit: $0).map(\.id) }
    #expect(lists == [[1, 3, 5], [1, 3], [], []])
    #expect(throws: NetworkError.self) { try store.insert(Self.record(3), within: StoreLimits()) }
    #expect(try store.record(3) == Self.record(3) && store.record(2) == nil && store.totals().lastID >= 5)
  }

  @Test(arguments: Kind.allCases)
  func changesAreWholeAndCounted(kind: Kind) throws {
    let store = try kind.store(holding: [1, 2, 3, 4])
    let failed = RequestRecord(id: 2, state: .failed, attempts: 3, size: 7, content: Data(), reply: Data())
    let answers = try [
      store.change(2) { $0 = failed }, store.change(3) { $0 = nil }, store.change(9) { $0 = failed },
    ]
    #expect(answers == [true, true, false])
    #expect(throws: CancellationError.self) {
      try store.change(1) { record in
        record = nil
        throw CancellationError()
      }
    }
    #expect(try store.records(.failed, limit: 9) == [failed])
    #expect(try totals(of: store) == [2, 1, 27])
    try store.removeAll(.pending)
    #expect(try totals(of: store) == [0, 1, 7])
  }

  @Test(arguments: Kind.allCases)
  func writersAtOnceCannotPassALimit(kind: Kind) async throws {
    let store = try kind.store()
    var limits = StoreLimits()
    limits.maxEntries = 25
    let inserts = (1...40).map { [limits] (id: Int64) in
      Promise(value: id).then { (id: Int64) -> Bool in
        (try? store.insert(Self.record(id), within: limits)) != nil
      }
    }
    #expect(try await when(inserts).timeout(60).value.filter { $0 }.count == 25)
    #expect(try totals(of: store) == [25, 0, 250])
  }

  @Test(arguments: Kind.allCases)
  func onlyOneHasTheRightToReplay(kind: Kind) throws {
    let store = try kind.store()
    let release = try store.claimReplay()
    let second = try store.claimReplay()
    release?()
    let third = try store.claimReplay()
    #expect([release, second, third].map { $0 != nil } == [true, false, true])
  }
}
