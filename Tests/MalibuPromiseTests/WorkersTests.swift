import Foundation
import Testing

@testable import MalibuPromise

@Suite struct WorkersTests {
  @TaskLocal private static var requestID: Int?

  private static func nested(depth: Int, log: Log<Int>) async {
    log.add(threadID())
    if depth > 1 { await nested(depth: depth - 1, log: log) }
    log.add(threadID())
  }

  /// What an inline task has logged by the time `startTask` returns, as "ran on the caller's thread".
  private static func inlineStart() -> [Bool] {
    let log = Log<Int>()
    Workers.startTask(inline: true) {
      await nested(depth: 2, log: log)
      _ = try? await Promise(value: 1).value
      log.add(threadID())
    }
    return log.events.map { $0 == threadID() }
  }

  @Test func anInlineTaskRunsNestedCallsWithoutAHop() async throws {
    let expected = Array(repeating: true, count: 5)
    #expect(Self.inlineStart() == expected)
    #expect(try await blocking { Self.inlineStart() } == expected)
    #expect(await MainActor.run { Self.inlineStart() } == expected)
    #expect(try await Promise(value: ()).then { Self.inlineStart() }.value == expected)
    await Workers.startTask(inline: true) { #expect(Self.inlineStart() == expected) }.value
  }

  @Test func anInlineTaskCarriesOnOnAWorker() async throws {
    let gate = Promise<Void>()
    let log = Log<String>()
    let task = try await blocking(on: .main) {
      let task = Workers.startTask(inline: true) {
        log.add("started")
        try? await gate.value
        dispatchPrecondition(condition: .notOnQueue(.main))
        log.add("resumed")
      }
      log.add("returned")
      gate.resolve()
      return task
    }
    await task.value
    #expect(log.events == ["started", "returned", "resumed"])
  }

  @Test func aTaskStartedByAnInlineTaskIsNotInline() async throws {
    let inner = Promise<Int>()
    let (caller, worker) = try await blocking {
      Workers.startTask(inline: true) { Workers.startTask { inner.resolve(threadID()) } }
      return (threadID(), try inner.wait())
    }
    #expect(caller != worker)
  }

  @Test(arguments: [true, false], [true, false])
  func aTaskInheritsTaskLocalsOnlyWhenAsked(inline: Bool, inherits: Bool) async throws {
    @Sendable func start() -> Task<Void, Never> {
      let threads = Log<Int>()
      let gate = Promise<Void>()
      defer { gate.resolve() }
      let task = Self.$requestID.withValue(7) {
        Workers.startTask(inline: inline, inheritsTaskLocals: inherits) {
          threads.add(threadID())
          try? await gate.value
          dispatchPrecondition(condition: .notOnQueue(.main))
          #expect(Self.requestID == (inherits ? 7 : nil))
          #expect(
            withUnsafeCurrentTask { $0?.unownedTaskExecutor } == Workers.executor.asUnownedTaskExecutor())
        }
      }
      #expect(threads.events.contains(threadID()) == inline)
      return task
    }
    await start().value
    try await blocking(start).value
    await MainActor.run(body: start).value
  }

  @Test func timersFireInOrderAroundThoseThatAreCancelled() async throws {
    let fired = Locked<[Int]>([])
    let done = Promise<Void>()
    let clock = AlarmClock.shared
    let far = AlarmClock.Alarm(after: 3600) {}
    clock.add(far)
    // They are made in the order of their times, and added in another while the clock's thread is held.
    let alarms = (0..<101).map { number in
      AlarmClock.Alarm(after: Double(number) * 1e-5) {
        fired.withLock { $0.append(number) }
        if number == 100 { done.resolve() }
      }
    }
    clock.add(
      AlarmClock.Alarm(after: 0) {
        for step in 0..<101 { clock.add(alarms[step * 37 % 101]) }
        for number in stride(from: 0, to: 101, by: 3) { clock.cancel(alarms[number]) }
      })
    try await done.value
    clock.cancel(far)
    #expect(fired.value == (0..<101).filter { $0 % 3 != 0 })
  }

  @Test func aTimerFiresThoughNobodyKeepsIt() async throws {
    let fired = Promise<Int>()
    Workers.after(0.001) { fired.resolve(1) }
    #expect(try await fired.value == 1)
  }

  @Test(arguments: [3_600, TimeInterval.infinity])
  func cancellingATimerFreesItsJob(seconds: TimeInterval) {
    let freed = Promise<Void>()
    let timer = Workers.after(seconds) { [signal = DeinitSignal(freed)] in _ = signal }
    timer.cancel()
    timer.cancel()
    #expect(!freed.isPending)
  }

  @Test(arguments: [3_600, TimeInterval.infinity])
  func cancellingEndsASleep(seconds: TimeInterval) async throws {
    let error = Promise<Void>()
    let task = Workers.startTask(inline: true) {
      do { try await Workers.sleep(for: seconds) } catch let thrown { error.reject(thrown) }
    }
    task.cancel()
    await #expect(throws: CancellationError.self) { try await error.value }
  }
}
