import Foundation
import Malibu

/// Using a store from many threads.
extension StoreChecks {
  private static let threadCount: Int = 40
  private static let timeLimit: Int = 120

  func concurrentInserts() throws {
    var limits = StoreLimits()
    limits.maxEntries = 25
    let accepted = try onThreads { [limits] in try accepts(Self.record(Int64($0) + 1), within: limits) }
    try expect(accepted.count { $0 }, 25, "the number of inserts that succeed at once with maxEntries 25")
    try expectTotals([25, 0, 250], "after inserts at once")
    try expect(ids().count, 25, "the number of records after inserts at once")
    let winners = try onThreads { _ in try accepts(Self.record(100)) }
    try expect(winners.count { $0 }, 1, "the number of inserts of one id that succeed at once")
  }

  func concurrentChanges() throws {
    try insert([1, 2])
    @Sendable func increment(_ record: inout RequestRecord?) {
      // It gives another thread the time to come between the store's read and its write.
      sched_yield()
      record?.attempts += 1
    }
    _ = try onThreads { _ in
      try store.change(1, increment)
      try store.change(all: [1, 2], increment)
    }
    try expect(
      store.records(.pending, limit: 2).map(\.attempts), [2 * Self.threadCount, Self.threadCount],
      "the attempts after increments at once")
  }

  func replayLock() throws {
    guard let release = try store.claimReplay() else {
      throw Mismatch(reason: "a new store's lock should be free")
    }
    let second = try store.claimReplay()
    try insert([1])
    _ = try onThreads(1) { _ in release() }
    second?()
    try expect(second == nil, "claimReplay should give nil while the lock is held")
    let holders = try onThreads { _ in try store.claimReplay() }.compactMap { $0 }
    for release in holders { release() }
    try expect(holders.count, 1, "the number of claims that succeed at once after a release")
  }

  /// Runs `body` on threads that all start together.
  private func onThreads<Outcome: Sendable>(
    _ count: Int = Self.threadCount, _ body: @escaping @Sendable (Int) throws -> Outcome
  ) throws -> [Outcome] {
    let (ready, done) = (DispatchGroup(), DispatchGroup())
    let outcomes = Locked<[Result<Outcome, any Error>]>([])
    for _ in 0..<count {
      ready.enter()
      done.enter()
    }
    for index in 0..<count {
      Thread.detachNewThread {
        ready.leave()
        ready.wait()
        let outcome = Result { try body(index) }
        outcomes.withLock { $0.append(outcome) }
        done.leave()
      }
    }
    let isDone = done.wait(timeout: .now() + .seconds(Self.timeLimit)) == .success
    try expect(isDone, "calls from \(count) threads should return within \(Self.timeLimit) s")
    return try outcomes.value.map { try $0.get() }
  }
}
