import MalibuPromise
import Testing

@Suite struct BoundedWhenTests {
  private struct Refusal: Error {}

  @Test func startsWorkOnlyAsSlotsFreeAndKeepsOrder() async throws {
    let work = (0..<4).map { _ in Promise<Int>() }
    let started = (0..<4).map { _ in Promise<Void>() }
    let all = when(0..<4, limit: 2) { (index: Int) -> Promise<Int> in
      started[index].resolve()
      return work[index]
    }
    #expect(started.map { $0.result != nil } == [true, true, false, false])
    work[1].resolve(1)
    try await started[2].timeout(60).value
    #expect(started[3].result == nil)
    for index in [3, 2, 0] { work[index].resolve(index) }
    #expect(try await all.value == [0, 1, 2, 3])
  }

  @Test(arguments: [(0, 3), (5, 0), (5, -1), (5, Int.max), (20_000, 2)])
  func takesAnyCountAndLimit(count: Int, limit: Int) async throws {
    #expect(try await when(0..<count, limit: limit) { Promise(value: $0) }.value == Array(0..<count))
  }

  @Test func anErrorStopsNewWorkUnlessSettled() async throws {
    let last = Promise<Void>()
    let start: @Sendable (Int) throws -> Promise<Int> = { index in
      if index == 1 { throw Refusal() }
      if index == 2 { last.resolve() }
      return Promise(value: index)
    }
    await #expect(throws: Refusal.self) { try await when(0..<3, limit: 1, start: start).value }
    #expect(last.result == nil)
    let outcomes = try await when(settled: 0..<3, limit: 1, start: start).value
    #expect(outcomes.map { try? $0.get() } == [0, nil, 2])
  }

  @Test func cancellingStopsWhatHasStarted() {
    let work = (0..<3).map { _ in Promise<Int>() }
    when(settled: work, limit: 2) { $0 }.cancel()
    #expect(work.map { $0.result != nil } == [true, true, false])
  }
}
