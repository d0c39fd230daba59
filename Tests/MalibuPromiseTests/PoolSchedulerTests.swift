import Testing

@testable import MalibuPromise

@Suite struct PoolSchedulerTests {
  private typealias Actions = PoolScheduler<Int>.Actions

  /// A scheduler with one thread that is running the first of `jobs`.
  private func busyScheduler(jobs: Int) -> PoolScheduler<Int> {
    var scheduler = PoolScheduler<Int>(cores: 4)
    for job in 0..<jobs { _ = scheduler.submit(job) }
    _ = scheduler.firstJob()
    return scheduler
  }

  /// Ticks, lets the threads that this wakes take a job, and tells how many they were.
  private func tick(_ scheduler: inout PoolScheduler<Int>) -> Int {
    let woken = scheduler.tick().threadsToWake
    for _ in 0..<woken { _ = scheduler.firstJob() }
    return woken
  }

  @Test func oneThreadServesTheQueueInOrderAndThenAllIsQuiet() {
    var scheduler = PoolScheduler<Int>(cores: 4)
    let actions = (0..<3).map { scheduler.submit($0) }
    #expect(actions == [Actions(threadsToWake: 1), Actions(schedulesTick: true), Actions()])
    #expect(
      [scheduler.firstJob(), scheduler.nextJob(), scheduler.nextJob(), scheduler.nextJob()] == [0, 1, 2, nil])
    #expect(scheduler.tick() == Actions())
    #expect(scheduler.submit(3) == Actions(threadsToWake: 1))
  }

  @Test func aThreadThatKeepsUpGetsNoHelp() {
    var scheduler = busyScheduler(jobs: 2)
    _ = scheduler.nextJob()
    _ = scheduler.submit(2)
    #expect(scheduler.tick() == Actions(schedulesTick: true))
  }

  @Test func busyThreadsGrowToTheCoreCount() {
    var scheduler = busyScheduler(jobs: 100)
    let growth = (0..<5).map { _ in
      _ = scheduler.nextJob()
      return tick(&scheduler)
    }
    // At the first tick, the jobs still queued are ones that came after the tick was scheduled.
    #expect(growth == [0, 1, 2, 0, 0])
  }

  @Test func blockedThreadsDoubleUpToTheLimit() {
    var scheduler = busyScheduler(jobs: 1_000)
    #expect((0..<9).map { _ in tick(&scheduler) } == [1, 2, 4, 8, 16, 32, 64, 72, 0])
  }

  @Test func onlyTheFirstJobWaitsBehindABlockedThread() {
    var scheduler = busyScheduler(jobs: 2)
    #expect(tick(&scheduler) == 1)
    for job in 2..<5 {
      #expect(scheduler.nextJob() == nil)
      #expect(scheduler.submit(job).threadsToWake == 1)
      #expect(scheduler.firstJob() == job)
    }
    // Once the blocked job has ended too, one thread serves the queue again.
    #expect([scheduler.nextJob(), scheduler.nextJob()] == [nil, nil])
    #expect([scheduler.submit(5).threadsToWake, scheduler.submit(6).threadsToWake] == [1, 0])
  }

  @Test func aFullPoolOfBlockedThreadsDoesNotGrow() {
    var scheduler = busyScheduler(jobs: 1_000)
    for _ in 0..<9 { _ = tick(&scheduler) }
    #expect(scheduler.submit(0).threadsToWake == 0)
  }

  @Test func noThreadIsAddedWhileOneIsStillWaking() {
    var scheduler = busyScheduler(jobs: 100)
    #expect([scheduler.tick().threadsToWake, scheduler.tick().threadsToWake] == [1, 0])
  }
}
