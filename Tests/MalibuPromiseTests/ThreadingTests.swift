import Foundation
import MalibuPromise
import Testing

@Suite struct ThreadingTests {
  @Test func handlersKeepTheirOrderAcrossQueues() async throws {
    let queues = [nil, DispatchQueue(label: "serial"), .global(), .main]
    let promise = Promise<Int>()
    let log = Log<Int>()
    for index in 0..<40 {
      let queue = queues[index % queues.count]
      promise.done(on: queue) { _ in
        dispatchPrecondition(condition: queue.map { .onQueue($0) } ?? .notOnQueue(.main))
        log.add(index)
      }
    }
    promise.resolve(1)
    _ = try await promise.value
    #expect(log.events == Array(0..<40))
  }

  @Test func waitReturnsAfterEarlierHandlers() async throws {
    let log = Log<Int>()
    let seen = try await blocking {
      _ = try Promise { 1 }.done(on: .main) { log.add($0) }.done { log.add($0 + 1) }.wait()
      return log.events
    }
    #expect(seen == [1, 2])
    await #expect(throws: Failure.first) {
      try await blocking { try Promise<Int>(error: Failure.first).wait() }
    }
  }

  @Test func aChainCompletesWhileTheMainThreadIsBlocked() async throws {
    let value = try await blocking(on: .main) {
      try Promise(value: 1).then { Promise(value: $0 + 1) }.timeout(600).then { $0 + 1 }.wait()
    }
    #expect(value == 3)
  }

  @Test func aHandlerThatIsSkippedDoesNotWaitForItsQueue() async throws {
    let value = try await blocking(on: .main) {
      try Promise(value: 1).fail(on: .main) { _ in }.recover(on: .main) { _ in 0 }.then { $0 + 1 }.wait()
    }
    #expect(value == 2)
  }

  @Test(arguments: [true, false])
  func waitOnMainDoesNotDeadlockBehindAMainHandler(isSettledFirst: Bool) async throws {
    let promise = Promise<Int>()
    let log = Log<String>()
    try await blocking(on: .main) {
      if !isSettledFirst { promise.done { _ in log.add("worker") } }
      promise.done(on: .main) { _ in log.add("main") }
      if isSettledFirst { promise.resolve(1) } else { Workers.after(0.01) { promise.resolve(1) } }
      log.add("waited for \(try promise.wait())")
    }
    _ = await promise.outcome
    #expect(log.events == (isSettledFirst ? [] : ["worker"]) + ["waited for 1", "main"])
  }

  @Test(arguments: [nil, DispatchQueue(label: "serial"), .main])
  func aHandlerMayWaitForItsOwnPromise(queue: DispatchQueue?) async throws {
    let promise = Promise(value: 1)
    #expect(try await promise.then(on: queue) { _ in try promise.wait() }.value == 1)
  }

  @Test func aHandlerMayWaitForAnotherChain() async throws {
    let outer = Promise(value: 1).then { number in try Promise(value: number).then { $0 + 1 }.wait() }
    #expect(try await outer.value == 2)
  }

  @Test func blockedHandlersDelayNobody() async throws {
    let gate = DispatchSemaphore(value: 0)
    let entered = (0..<48).map { _ in Promise<Void>() }
    let blocked = entered.map { signal in
      Promise(value: ()).done {
        signal.resolve()
        gate.wait()
      }
    }
    _ = try await when(entered).value
    #expect(try await Promise(value: 1).then { $0 + 1 }.value == 2)
    await #expect(throws: PromiseError.timedOut) { try await Promise<Int>().timeout(0.001).value }
    for _ in blocked { gate.signal() }
    _ = try await when(blocked).value
  }
}
