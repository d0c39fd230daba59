import Foundation
import MalibuPromise
import Testing

@Suite struct CancellationTests {
  @Test func cancellingTheLastLinkStopsTheWorkBeforeReturning() {
    let work = Promise<Int>()
    let log = Log<Int>()
    work.onCancel { log.add(1) }
    work.onCancel { log.add(2) }
    work.then { $0 }.recover { _ in 0 }.timeout(.infinity).done { _ in }.cancel()
    #expect(work.isCancelled)
    #expect(log.events == [1, 2])
    work.onCancel { log.add(3) }
    #expect(log.events == [1, 2, 3])
  }

  @Test func rejectingWithCancellationErrorCancels() {
    let work = Promise<Int>()
    work.then { $0 }.reject(CancellationError())
    #expect(work.isCancelled)
  }

  @Test func onlyAlwaysAndAllErrorsHearIt() async {
    let log = Log<String>()
    let work = Promise<Int>()
    let link = work.then { _ in log.add("then") }.recover { _ in log.add("recover") }
      .done { log.add("done") }
      .fail { _ in log.add("fail") }
      .fail(policy: .allErrors) { _ in log.add("allErrors") }
      .always { _ in log.add("always") }
    work.cancel()
    _ = await link.outcome
    #expect(link.isCancelled)
    #expect(log.events == ["allErrors", "always"])
  }

  @Test func workStopsWhenItsLastBranchIsCancelled() {
    let work = Promise<Int>().fail { _ in }.always { _ in }
    let left = work.then { $0 }
    let right = work.then { $0 }
    left.cancel()
    left.cancel()
    #expect(work.isPending)
    right.cancel()
    #expect(work.isCancelled)
  }

  @Test func aDoneHandlerKeepsTheWorkGoing() {
    let work = Promise<Int>().done { _ in }
    work.then { $0 }.cancel()
    #expect(work.isPending)
  }

  @Test func aCancelledLinksClosureNeverRuns() async throws {
    let work = Promise<Int>()
    let log = Log<String>()
    let dropped = work.then { _ in log.add("dropped") }
    let kept = work.then { _ in log.add("kept") }
    dropped.cancel()
    work.resolve(1)
    try await kept.value
    #expect(log.events == ["kept"])
  }

  @Test func aReturnedPromiseBecomesTheUpstream() async {
    let source = Promise<Int>(error: Failure.first)
    let inner = Promise<Int>()
    let link = source.recover { _ in inner }
    _ = await source.outcome
    link.cancel()
    #expect(inner.isCancelled)
  }

  @Test func workStartedWhileTheLinkIsCancelledStops() async {
    let source = Promise<Int>()
    let inner = Promise<Int>()
    let box = Locked(Promise<Int>())
    let link = source.then { _ in
      box.value.cancel()
      return inner
    }
    box.withLock { $0 = link }
    source.resolve(1)
    _ = await source.outcome
    #expect(inner.isCancelled)
  }

  @Test func cancellingAtAnyMomentLeavesNoWorkRunning() async {
    for _ in 0..<1_000 {
      let source = Promise<Int>()
      let started = Log<Promise<Int>>()
      let link = source.then { _ in
        let inner = Promise<Int>()
        started.add(inner)
        return inner
      }
      async let resolved: Void = source.resolve(1)
      async let cancelled: Void = link.cancel()
      _ = await (resolved, cancelled, source.outcome)
      #expect(started.events.allSatisfy { $0.isCancelled })
    }
  }

  @Test func settlingReleasesTheStopsWithoutCallingThem() {
    let work = Promise<Int>()
    let freed = Promise<Void>()
    let log = Log<String>()
    work.onCancel { [signal = DeinitSignal(freed)] in log.add("\(signal)") }
    work.reject(Failure.first)
    work.onCancel { log.add("late") }
    work.cancel()
    #expect(!freed.isPending)
    #expect(log.events.isEmpty)
  }

  @Test func cancellingTheAwaitingTaskCancelsThePromise() async {
    let work = Promise<Int>()
    let task = Task { try await work.then { $0 }.value }
    task.cancel()
    await #expect(throws: CancellationError.self) { try await task.value }
    #expect(work.isCancelled)
  }

  @Test func cancellingThePromiseCancelsItsTask() async throws {
    let wasCancelled = Promise<Bool>()
    let promise = Promise<Void> {
      try? await Task.sleep(for: .seconds(3_600))
      wasCancelled.resolve(Task.isCancelled)
    }
    promise.cancel()
    #expect(try await wasCancelled.value)
  }

  @Test func linksInheritTheAttachment() {
    let attachment = DeinitSignal(Promise())
    let link = Promise<Int>(attachment: attachment).then { $0 }.recover { _ in 0 }.timeout(.infinity)
    #expect(link.attachment === attachment)
  }
}
