import Foundation
import MalibuPromise
import Testing

@Suite struct CombinatorTests {
  @Test func whenKeepsOrderAndKeys() async throws {
    let slow = Promise<Int?>()
    let fast = Promise<Int?>(value: nil)
    let array = when([slow, fast, slow])
    let keyed = when(["slow": slow, "fast": fast])
    _ = await fast.outcome
    slow.resolve(1)
    #expect(try await array.value == [1, nil, 1])
    #expect(try await keyed.value == ["slow": 1, "fast": nil])
  }

  @Test func whenJoinsDifferentTypes() async throws {
    let a = Promise(value: 1)
    let b = Promise(value: "b")
    let c = Promise(value: true)
    let d = Promise<Int?>(value: nil)
    #expect(try await when(a, b).then { number, text in "\(number)\(text)" }.value == "1b")
    #expect(try await when(a, b, c).value == (1, "b", true))
    #expect(try await when(a, b, c, d).value == (1, "b", true, nil))
    await #expect(throws: Failure.first) { try await when(a, Promise<Int>(error: Failure.first)).value }
  }

  @Test func whenOfNothingResolves() async throws {
    #expect(try await when([Promise<Int>]()).value.isEmpty)
    #expect(try await when([String: Promise<Int>]()).value.isEmpty)
    #expect(try await when(settled: [Promise<Int>]()).value.isEmpty)
  }

  @Test func whenSettledGivesEveryOutcome() async throws {
    let kept = Promise(value: 1)
    let broken = Promise<Int>(error: Failure.first)
    let array = try await when(settled: [kept, broken, Promise(error: CancellationError())]).value
    let keyed = try await when(settled: ["kept": kept, "broken": broken]).value
    #expect(array.map { try? $0.get() } == [1, nil, nil])
    #expect(keyed.mapValues { try? $0.get() } == ["kept": 1, "broken": nil])
    #expect(throws: Failure.first) { try array[1].get() }
  }

  @Test(arguments: [Failure.first, CancellationError()] as [any Error])
  func anErrorEndsWhenAndRaceButNotTheOthers(error: any Error) async {
    let first = Promise<Int>()
    let other = Promise<Int>()
    let all = when([other, first])
    let winner = race([other, first])
    first.reject(error)
    #expect("\(await all.outcome)" == "\(Result<[Int], any Error>.failure(error))")
    #expect("\(await winner.outcome)" == "\(Result<Int, any Error>.failure(error))")
    #expect(other.isPending)
  }

  @Test func cancellingWhenOrRaceCancelsWhatNobodyElseWants() {
    let inputs = (0..<6).map { _ in Promise<Int>() }
    inputs[5].done { _ in }
    when([inputs[0], inputs[0], inputs[5]]).cancel()
    when(inputs[1], inputs[2]).cancel()
    when(settled: ["key": inputs[3]]).cancel()
    race([inputs[4], inputs[5]]).cancel()
    #expect(inputs.map(\.isCancelled) == [true, true, true, true, true, false])
  }

  @Test func aFinishedRaceNoLongerWantsItsLosers() async throws {
    let winner = Promise<Int>()
    let loser = Promise<Int>()
    let first = race([loser, winner])
    winner.resolve(1)
    #expect(try await first.value == 1)
    #expect(loser.isPending)
    loser.then { $0 }.cancel()
    #expect(loser.isCancelled)
  }

  @Test func raceOfSettledPromisesTakesTheFirst() async throws {
    #expect(try await race([Promise(), Promise(value: 1), Promise(value: 2)]).value == 1)
  }

  @Test func raceOfNothingFails() async {
    await #expect(throws: PromiseError.emptyRace) { try await race([Promise<Int>]()).value }
    #expect(PromiseError.emptyRace.localizedDescription == "A race needs at least one promise.")
  }

  @Test(arguments: [0.01, 0, -1, -.infinity, .nan, .leastNonzeroMagnitude])
  func timeoutRejectsAndStopsTheWork(seconds: TimeInterval) async {
    let work = Promise<Int>()
    await #expect(throws: PromiseError.timedOut) { try await work.then { $0 }.timeout(seconds).value }
    #expect(work.isCancelled)
  }

  @Test func timeoutSparesWorkThatAnotherBranchWants() async {
    let work = Promise<Int>().done { _ in }
    await #expect(throws: PromiseError.timedOut) { try await work.timeout(0).value }
    #expect(work.isPending)
  }

  @Test(arguments: [3_600, 2.9e9, 1e18, .greatestFiniteMagnitude, .infinity])
  func timeoutPassesOnWhatComesInTime(seconds: TimeInterval) async throws {
    let work = Promise<Int>()
    let limited = work.timeout(seconds)
    try await Workers.sleep(for: 0.01)
    work.resolve(1)
    #expect(try await limited.value == 1)
  }

  @Test func aSlowHandlerDoesNotCauseATimeout() async throws {
    let gate = DispatchSemaphore(value: 0)
    defer { gate.signal() }
    #expect(try await Promise(value: 1).done { _ in gate.wait() }.timeout(0).value == 1)
  }

  @Test func aTimeoutThatIsNotNeededFreesItsValue() async throws {
    let freed = Promise<Void>()
    _ = try await Promise(value: DeinitSignal(freed)).timeout(3_600).value
    await #expect(throws: Never.self) { try await freed.timeout(60).value }
  }
}
