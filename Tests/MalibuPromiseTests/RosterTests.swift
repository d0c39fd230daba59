import Testing

@testable import MalibuPromise

@Suite struct RosterTests {
  private typealias Orders = Roster<Int>.Orders

  /// A roster with one lane that is running the first of `jobs`.
  private func busyRoster(jobs: Int) -> Roster<Int> {
    var roster = Roster<Int>(cores: 4)
    for job in 0..<jobs { _ = roster.submit(job) }
    _ = roster.firstJob()
    return roster
  }

  /// Ticks, lets the lanes that this wakes take a job, and tells how many they were.
  private func tick(_ roster: inout Roster<Int>) -> Int {
    let woken = roster.tick().lanesToWake
    for _ in 0..<woken { _ = roster.firstJob() }
    return woken
  }

  @Test func oneLaneServesTheLineInOrderAndThenAllIsQuiet() {
    var roster = Roster<Int>(cores: 4)
    let orders = (0..<3).map { roster.submit($0) }
    #expect(orders == [Orders(lanesToWake: 1), Orders(schedulesTick: true), Orders()])
    #expect([roster.firstJob(), roster.nextJob(), roster.nextJob(), roster.nextJob()] == [0, 1, 2, nil])
    #expect(roster.tick() == Orders())
    #expect(roster.submit(3) == Orders(lanesToWake: 1))
  }

  @Test func aLaneThatKeepsUpGetsNoHelp() {
    var roster = busyRoster(jobs: 2)
    _ = roster.nextJob()
    _ = roster.submit(2)
    #expect(roster.tick() == Orders(schedulesTick: true))
  }

  @Test func busyLanesGrowToTheCoreCount() {
    var roster = busyRoster(jobs: 100)
    let growth = (0..<5).map { _ in
      _ = roster.nextJob()
      return tick(&roster)
    }
    // At the first tick, the jobs still in line are ones that came after the watchdog was armed.
    #expect(growth == [0, 1, 2, 0, 0])
  }

  @Test func blockedLanesDoubleUpToTheLimit() {
    var roster = busyRoster(jobs: 1_000)
    #expect((0..<9).map { _ in tick(&roster) } == [1, 2, 4, 8, 16, 32, 64, 72, 0])
  }

  @Test func noLaneIsAddedWhileOneIsStillWaking() {
    var roster = busyRoster(jobs: 100)
    #expect([roster.tick().lanesToWake, roster.tick().lanesToWake] == [1, 0])
  }
}
