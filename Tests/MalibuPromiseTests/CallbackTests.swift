import Foundation
import MalibuPromise
import Testing

@Suite struct CallbackTests {
  private struct Refusal: Error {}

  @Test func callbacksSettleAPromiseOnce() async throws {
    let later = Promise<Int> { resolve, reject in
      DispatchQueue.global().async {
        resolve(1)
        reject(Refusal())
        resolve(2)
      }
    }
    #expect(try await later.value == 1)
    await #expect(throws: Refusal.self) { try await Promise<Int> { _, reject in reject(Refusal()) }.value }
  }

  @Test func theCallbackClosureRunsAtOnce() throws {
    var kept: ((String) -> Void)?
    let promise = Promise<String> { resolve, _ in kept = resolve }
    #expect(promise.result == nil)
    kept?("done")
    #expect(try promise.result?.get() == "done")
  }

  @Test func closuresWithNoArgumentsAreStillWork() async throws {
    @Sendable func load() async throws -> Int { 2 }
    let plain = Promise { 1 }
    let awaiting = Promise { try await load() }
    let empty = Promise {}
    let values: (Int, Int, Void) = try await when(plain, awaiting, empty).value
    #expect(values.0 == 1 && values.1 == 2)
  }

  @Test func asVoidPassesOnErrorsAndCancellation() async throws {
    #expect(try await when([Promise(value: 1).asVoid(), Promise(value: "a").asVoid()]).value.count == 2)
    await #expect(throws: Refusal.self) { try await Promise<Int>(error: Refusal()).asVoid().value }
    let source = Promise<Int>()
    source.asVoid().cancel()
    #expect(throws: CancellationError.self) { try source.result?.get() }
  }
}
