import Foundation
import MalibuPromise
import Testing

@Suite(.serialized) struct LongChainTests {
  static let length = 100_000

  private func chain(from source: Promise<Int>) -> Promise<Int> {
    (0..<Self.length).reduce(source) { link, _ in link.then { $0 + 1 } }
  }

  @Test func resolves() async throws {
    let source = Promise<Int>()
    let last = chain(from: source)
    source.resolve(0)
    #expect(try await last.value == Self.length)
  }

  @Test func resolvesInPlaceWithABoundedStack() throws {
    let source = Promise<Int>()
    let last = (0..<Self.length).reduce(source) { link, _ in link.transform { $0 + 1 } }
    source.resolve(0)
    #expect(try last.result?.get() == Self.length)
  }

  @Test func rejects() async {
    let source = Promise<Int>()
    let last = chain(from: source)
    source.reject(Failure.first)
    await #expect(throws: Failure.first) { try await last.value }
  }

  @Test func cancelsFromTheEnd() async {
    let source = Promise<Int>()
    chain(from: source).cancel()
    #expect(source.isCancelled)
    _ = await source.outcome
  }

  @Test func cancelsFromTheStart() async {
    let source = Promise<Int>()
    let last = chain(from: source)
    source.cancel()
    await #expect(throws: CancellationError.self) { try await last.value }
  }

  @Test func deallocatesWhilePending() async throws {
    let freed = Promise<Void>()
    try await blocking {
      _ = chain(from: Promise()).done { [signal = DeinitSignal(freed)] _ in _ = signal }
    }
    #expect(!freed.isPending)
  }

  @Test func unwindsARecursiveLoop() async throws {
    @Sendable func count(from number: Int) -> Promise<Int> {
      Promise(value: number).then { $0 == Self.length ? Promise(value: $0) : count(from: $0 + 1) }
    }
    #expect(try await count(from: 0).value == Self.length)
  }

  @Test func whenGathersAsMany() async throws {
    let inputs = (0..<Self.length).map { _ in Promise<Int>() }
    let all = when(inputs)
    for (index, input) in inputs.enumerated().reversed() { input.resolve(index) }
    #expect(try await all.value == Array(0..<Self.length))
  }

  @Test func whenCancelsAsMany() {
    let inputs = (0..<Self.length).map { _ in Promise<Int>() }
    when(inputs).cancel()
    #expect(inputs.allSatisfy { $0.isCancelled })
  }
}
