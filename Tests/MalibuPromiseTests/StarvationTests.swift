import Foundation
import MalibuPromise
import Testing

/// Serialized, because each test occupies the handler threads of the whole process.
@Suite(.serialized) struct StarvationTests {
  enum Work: CaseIterable {
    case task, timer, libraryJob, handler

    /// Starts work that passes through this kind of thread once `gate` has opened.
    func start(after gate: Promise<Void>) -> Promise<Void> {
      let done = Promise<Void>()
      switch self {
      case .task: gate.onSettle { _ in Workers.startTask { done.resolve() } }
      case .timer: gate.onSettle { _ in Workers.after(0.001) { done.resolve() } }
      case .libraryJob: gate.onSettle { _ in Workers.runLibraryJob { done.resolve() } }
      case .handler: return gate.then {}
      }
      return done
    }
  }

  @Test(arguments: [300, 1_000])
  func handlersThatAllWaitAtOnceComplete(count: Int) async throws {
    let gate = Promise<Void>()
    let entered = Locked(0)
    let handlers = (0..<count).map { index in
      Promise(value: index).then { index -> Int in
        let work = Work.allCases[index % Work.allCases.count].start(after: gate)
        let isLast = entered.withLock { entered in
          entered += 1
          return entered == count
        }
        if isLast { gate.resolve() }
        try work.wait()
        return index
      }
    }
    #expect(try await when(handlers).value == Array(0..<count))
  }

  @Test func theLibraryWorksWhileNoHandlerCanStart() async throws {
    // More than the pool has threads, and it starts jobs in order, so a job that came after them would hang.
    let release = DispatchSemaphore(value: 0)
    let blocked = (0..<300).map { _ in Promise(value: ()).done { release.wait() } }
    let gate = Promise<Void>()
    let work = Work.allCases.filter { $0 != .handler }.map { $0.start(after: gate) }
    gate.resolve()
    _ = try await when(work).transform(\.count).value
    try await Workers.sleep(for: 0.001)
    await #expect(throws: PromiseError.timedOut) { try await Promise<Int>().timeout(0.001).then { $0 }.value }
    let cancelled = Promise<Int>()
    let branch = race([cancelled.recover { _ in 0 }])
    cancelled.cancel()
    await #expect(throws: CancellationError.self) { try await branch.value }
    for _ in blocked { release.signal() }
    _ = try await when(blocked).value
  }
}
