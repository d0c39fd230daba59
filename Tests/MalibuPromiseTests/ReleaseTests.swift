import Testing

@testable import MalibuPromise

@Suite struct ReleaseTests {
  /// A way for a branch to end while its source stays pending.
  enum Branch: CaseIterable {
    case then, thenPromise, chain, transform, recover, timeout, timedOut, follow
    case race, lostRace, when, whenTuple, whenSettled, whenLimited, failedWhen

    /// Makes such a branch of `source` and ends it.
    func end(on source: Promise<Int>) async -> Core {
      func cancel<Value>(_ branch: Promise<Value>) -> Core {
        branch.cancel()
        return branch.core
      }
      func finish<Value>(_ branch: Promise<Value>) async -> Core {
        _ = await branch.outcome
        return branch.core
      }
      switch self {
      case .then: return cancel(source.then { $0 })
      case .thenPromise: return cancel(source.then { Promise(value: $0) })
      case .chain: return cancel(source.then { $0 }.timeout(3_600).then { $0 })
      case .transform: return cancel(source.transform { $0 })
      case .recover: return cancel(source.recover { _ in 0 })
      case .timeout: return cancel(source.timeout(3_600))
      case .timedOut: return await finish(source.timeout(0))
      case .follow:
        let first = Promise(value: ())
        let branch = first.then { source }
        _ = await first.outcome
        return cancel(branch)
      case .race: return cancel(MalibuPromise.race([source, Promise()]))
      case .lostRace:
        let winner = Promise<Int>()
        let branch = MalibuPromise.race([source, winner])
        winner.resolve(1)
        return await finish(branch)
      case .when: return cancel(MalibuPromise.when([source, source]))
      case .whenTuple: return cancel(MalibuPromise.when(source, Promise(value: "")))
      case .whenSettled: return cancel(MalibuPromise.when(settled: ["key": source]))
      case .whenLimited: return cancel(MalibuPromise.when(0..<3, limit: 2) { _ in source })
      case .failedWhen: return await finish(MalibuPromise.when([source, Promise(error: Failure.first)]))
      }
    }
  }

  private func handlerCount(_ promise: Promise<Int>) -> Int {
    promise.core.state.withLock { $0.handlers.count }
  }

  @Test(arguments: Branch.allCases)
  func anEndedBranchLeavesNothingWithItsSource(branch: Branch) async throws {
    let source = Promise<Int>()
    let keeper = source.then { $0 }
    for _ in 0..<50 {
      let freed = Promise<Void>()
      // Nothing else reads a settled promise's targets, so this one lives exactly as long as the core.
      await branch.end(on: source).state.withLock { $0.upstream.targets.append(DeinitSignal(freed)) }
      try await freed.timeout(60).value
    }
    #expect(handlerCount(source) == 1)
    source.resolve(1)
    #expect(try await keeper.value == 1)
  }

  @Test func aCancelledBranchReleasesItsClosureThoughItIsKept() async throws {
    let source = Promise<Int>().done { _ in }
    let freed = Promise<Void>()
    let branch = source.then { [signal = DeinitSignal(freed)] _ in _ = signal }
    branch.cancel()
    try await freed.timeout(60).value
    #expect(source.isPending && branch.isCancelled)
  }

  @Test func endedBranchesNeverOutnumberLiveOnesWhichKeepTheirOrder() async throws {
    let source = Promise<Int>()
    let log = Log<Int>()
    for index in 0..<100 {
      source.done { _ in log.add(index) }
      for _ in 0..<10 { source.then { $0 }.cancel() }
      #expect(handlerCount(source) <= 2 * (index + 1))
    }
    source.resolve(1)
    _ = try await source.value
    #expect(log.events == Array(0..<100))
  }

  @Test func aWhenOfDroppedPromisesIsReleased() {
    let freed = Promise<Void>()
    when(Promise<Int>(), Promise<String>()).done { [signal = DeinitSignal(freed)] _ in _ = signal }
    #expect(!freed.isPending)
  }
}

extension DeinitSignal: CancellationTarget {
  func cancel() {}
}
