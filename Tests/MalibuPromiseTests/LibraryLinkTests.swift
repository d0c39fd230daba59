import Foundation
import MalibuPromise
import Testing

@Suite struct LibraryLinkTests {
  /// Runs a task's jobs on the thread that resumes it, which shows which thread that is.
  private final class InlineExecutor: TaskExecutor {
    func enqueue(_ job: consuming ExecutorJob) { job.runSynchronously(on: asUnownedTaskExecutor()) }
  }

  @Test(arguments: [true, false])
  func transformRunsInPlace(isSettledFirst: Bool) throws {
    let source = Promise<Int>()
    if isSettledFirst { source.resolve(1) }
    let link = source.transform { $0 + 1 }.transform { [$0, threadID()] }
    source.resolve(1)
    #expect(try link.result?.get() == [2, threadID()])
  }

  @Test func transformPassesErrorsOnInPlace() {
    let link = Promise(value: 1).transform { _ -> Int in throw Failure.first }.transform { $0 + 1 }
    #expect(throws: Failure.first) { try link.result?.get() }
  }

  @Test func transformKeepsItsPlaceAmongHandlers() async throws {
    let source = Promise<Void>()
    let log = Log<String>()
    let link = source.done { log.add("done") }.transform { log.add("transform") }
    source.resolve()
    try await link.value
    #expect(log.events == ["done", "transform"])
  }

  @Test func settlingResumesAnAwaitingTaskDirectly() async throws {
    let source = Promise<Int>()
    let log = Log<Int>()
    let seen = try await blocking {
      Task.detached(executorPreference: InlineExecutor()) { log.add(try await source.transform { $0 }.value) }
      source.resolve(1)
      return log.events
    }
    #expect(seen == [1])
  }
}
