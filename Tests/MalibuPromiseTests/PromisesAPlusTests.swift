import Foundation
import MalibuPromise
import Testing

/// Promises/A+, clause by clause. The type system settles 2.2.1 (handlers are functions), 2.2.5 (no `this`)
/// and 2.3.3 (foreign thenables). `onFulfilled` is `then` or `done`; `onRejected` is `recover` or `fail`.
@Suite struct PromisesAPlusTests {
  @Test("2.1.1 A pending promise may be fulfilled or rejected")
  func pendingMaySettle() async throws {
    let kept = Promise<Int>()
    let broken = Promise<Int>()
    #expect(kept.isPending && broken.isPending)
    kept.resolve(1)
    broken.reject(Failure.first)
    #expect(try await kept.value == 1)
    await #expect(throws: Failure.first) { try await broken.value }
  }

  @Test("2.1.2 A fulfilled promise keeps its state and value")
  func fulfilledIsFinal() async throws {
    let promise = Promise<Int>()
    promise.resolve(1)
    promise.resolve(2)
    promise.reject(Failure.first)
    promise.cancel()
    #expect(try await promise.value == 1)
  }

  @Test("2.1.3 A rejected promise keeps its state and reason")
  func rejectedIsFinal() async {
    let promise = Promise<Int>()
    promise.reject(Failure.first)
    promise.reject(Failure.second)
    promise.resolve(1)
    promise.cancel()
    await #expect(throws: Failure.first) { try await promise.value }
  }

  @Test("2.1 One of many threads settles a promise")
  func oneSettlerWins() async throws {
    for _ in 0..<200 {
      let promise = Promise<Int>()
      let winners = Log<Int>()
      await withDiscardingTaskGroup { group in
        for number in 0..<4 {
          group.addTask { if promise.settle(.success(number)) { winners.add(number) } }
        }
      }
      #expect(winners.events == [try await promise.value])
    }
  }

  @Test("2.2.2 onFulfilled is called once, with the value, and not before")
  func onFulfilled() async throws {
    let log = Log<String>()
    let promise = Promise<Int>().done { log.add("got \($0)") }.fail { _ in log.add("failed") }
    try await Promise(value: 0).then { _ in log.add("settling") }.value
    promise.resolve(1)
    promise.resolve(2)
    _ = await promise.outcome
    #expect(log.events == ["settling", "got 1"])
  }

  @Test("2.2.3 onRejected is called once, with the reason, and not before")
  func onRejected() async throws {
    let log = Log<String>()
    let promise = Promise<Int>().done { log.add("got \($0)") }.fail { log.add("failed \($0)") }
    try await Promise(value: 0).then { _ in log.add("settling") }.value
    promise.reject(Failure.first)
    promise.reject(Failure.second)
    _ = await promise.outcome
    #expect(log.events == ["settling", "failed first"])
  }

  @Test("2.2.4 A handler never runs on the stack that adds it or settles the promise")
  func handlersRunLater() async throws {
    // Each handler needs the lock that the code which might wrongly call it is holding.
    let isInside = NSRecursiveLock()
    let depth = Locked(0)
    let seen = Log<Int>()
    @Sendable func look(_: Int) { isInside.withLock { seen.add(depth.value) } }
    @Sendable func exercise() -> Promise<[Int]> {
      isInside.withLock {
        depth.withLock { $0 += 1 }
        defer { depth.withLock { $0 -= 1 } }
        let pending = Promise<Int>().done(look)
        pending.resolve(1)
        return when([pending, Promise(value: 1).done(look)])
      }
    }
    _ = try await exercise().value
    _ = try await Promise(value: 0).then { _ in exercise() }.value
    #expect(seen.events == [0, 0, 0, 0])
  }

  @Test("2.2.6 Handlers run in the order added", arguments: [true, false])
  func order(isFulfilled: Bool) async {
    let promise = Promise<Int>()
    let log = Log<Int>()
    for index in 0..<100 {
      if index == 50 { promise.settle(isFulfilled ? .success(0) : .failure(Failure.first)) }
      promise.done { _ in log.add(index) }.fail { _ in log.add(index) }
    }
    _ = await promise.outcome
    #expect(log.events == Array(0..<100))
  }

  @Test("2.2.6 A branch that throws leaves the others alone")
  func branchesAreIndependent() async throws {
    let source = Promise(value: 1)
    let broken: Promise<Int> = source.then { _ in throw Failure.first }
    #expect(try await source.then { $0 + 1 }.value == 2)
    await #expect(throws: Failure.first) { try await broken.value }
  }

  @Test("2.2.7.1, 2.3.4 A returned value fulfils the new promise")
  func returnedValue() async throws {
    #expect(try await Promise(value: 1).then { "\($0)" }.value == "1")
    #expect(try await Promise<Int>(error: Failure.first).recover { _ in 2 }.value == 2)
    #expect(try await Promise(value: 1).then { _ in Int?.none }.value == nil)
  }

  @Test("2.2.7.2 A thrown error rejects the new promise")
  func thrownError() async {
    let fromThen: Promise<Int> = Promise(value: 1).then { _ in throw Failure.second }
    let fromRecover = Promise<Int>(error: Failure.first).recover { _ in throw Failure.second }
    await #expect(throws: Failure.second) { try await fromThen.value }
    await #expect(throws: Failure.second) { try await fromRecover.value }
  }

  @Test("2.2.7.3 With no onFulfilled the value passes on")
  func valuePassesOn() async throws {
    #expect(try await Promise(value: 1).recover { _ in 2 }.value == 1)
  }

  @Test("2.2.7.4 With no onRejected the reason passes on")
  func reasonPassesOn() async {
    await #expect(throws: Failure.first) { try await Promise<Int>(error: Failure.first).then { $0 }.value }
  }

  @Test("2.3.1 A promise returned from its own handler is rejected")
  func returnsItself() async {
    let source = Promise<Int>()
    let box = Locked(Promise<Int>())
    let link = source.then { _ in box.value }
    box.withLock { $0 = link }
    source.resolve(1)
    await #expect(throws: PromiseError.returnedItself) { try await link.value }
  }

  @Test("2.3.2.1 The new promise is pending while the returned one is")
  func adoptsPending() async throws {
    let source = Promise(value: 1)
    let inner = Promise<Int>()
    let link = source.then { _ in inner }
    _ = await source.outcome
    #expect(link.isPending)
    inner.resolve(2)
    #expect(try await link.value == 2)
  }

  @Test("2.3.2.2 The new promise takes the returned one's value")
  func adoptsValue() async throws {
    #expect(try await Promise(value: 1).then { _ in Promise(value: 2) }.value == 2)
  }

  @Test("2.3.2.3 The new promise takes the returned one's reason")
  func adoptsReason() async {
    let link = Promise(value: 1).then { _ in Promise<Int>(error: Failure.second) }
    await #expect(throws: Failure.second) { try await link.value }
  }
}
