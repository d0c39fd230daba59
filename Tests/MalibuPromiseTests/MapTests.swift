import MalibuPromise
import Testing

@Suite(.timeLimit(.minutes(3))) struct MapTests {
  struct Broken: Error {}

  @Test func aLongChainNeedsNoTypes() async throws {
    let chain = Promise(value: 1)
      .map { $0 + 1 }.map { $0 + 1 }.map { $0 + 1 }.map { $0 + 1 }
      .flatMap { Promise(value: $0 * 2) }.map { $0 + 1 }.map { $0 + 1 }.map { $0 + 1 }
      .flatMap { Promise(value: $0 * 2) }.map { $0 + 1 }.map { $0 + 1 }.map { "\($0)" }
    #expect(try await chain.value == "28")
  }

  @Test func anErrorSkipsTheRest() async {
    let chain = Promise(value: 1).map { _ -> Int in throw Broken() }
      .map { _ in Issue.record() }.flatMap { _ in Promise(value: Issue.record()) }
    await #expect(throws: Broken.self) { try await chain.value }
  }

  @Test func cancellingReachesThePromiseThatFlatMapReturned() async {
    let inner = Promise<Int>()
    let started = Promise<Void>()
    let chain = Promise(value: 1).flatMap { _ in
      started.resolve()
      return inner
    }
    try? await started.value
    chain.cancel()
    await withCheckedContinuation { continuation in inner.always { _ in continuation.resume() } }
    #expect(throws: CancellationError.self) { try inner.result?.get() }
  }
}
