/// The line of jobs and the rule for how many lanes serve it, with no threads or clock of its own.
///
/// Waking a thread costs more than most jobs do, so one lane serves the line for as long as it keeps up. A
/// watchdog ticks while jobs wait, and adds lanes when one of them has waited from one tick to the next.
struct Roster<Job> {
  /// What the pool has to do after a change.
  struct Orders: Equatable {
    var lanesToWake: Int = 0
    var schedulesTick: Bool = false
  }

  /// The counts at the last tick.
  private struct Mark {
    let submitted: Int64
    let finished: Int64
  }

  /// Leaves room for the rest of the process under Dispatch's own limit on threads.
  static var maxLanes: Int { 200 }

  private let cores: Int
  private var jobs = Deque<Job>()
  private var lanes: Int = 0
  /// Those of `lanes` whose thread has yet to ask for a job.
  private var wakingLanes: Int = 0
  private var submitted: Int64 = 0
  private var finished: Int64 = 0
  /// Present while a tick is scheduled.
  private var mark: Mark?

  init(cores: Int) {
    self.cores = min(cores, Self.maxLanes)
  }

  mutating func submit(_ job: Job) -> Orders {
    jobs.append(job)
    submitted += 1
    if lanes == 0 { return Orders(lanesToWake: addLanes(1)) }
    guard mark == nil else { return Orders() }
    mark = Mark(submitted: submitted, finished: finished)
    return Orders(schedulesTick: true)
  }

  /// The job for a lane that has just woken. With `nil` the lane goes back to sleep.
  mutating func firstJob() -> Job? {
    wakingLanes -= 1
    return takeJob()
  }

  /// The job for a lane that has finished one. With `nil` the lane goes to sleep.
  mutating func nextJob() -> Job? {
    finished += 1
    return takeJob()
  }

  mutating func tick() -> Orders {
    guard let last = mark.take(), !jobs.isEmpty else { return Orders() }
    mark = Mark(submitted: submitted, finished: finished)
    let started = submitted - Int64(jobs.count)
    // While a lane is still waking the machine is short of CPU, and more threads would not help.
    guard started < last.submitted, wakingLanes == 0 else { return Orders(schedulesTick: true) }
    // If nothing finished, the lanes are blocked rather than busy, and the cores are no limit.
    let ceiling = finished == last.finished ? Self.maxLanes : cores
    let extra = max(0, min(lanes, ceiling - lanes, jobs.count))
    return Orders(lanesToWake: addLanes(extra), schedulesTick: true)
  }

  private mutating func addLanes(_ count: Int) -> Int {
    lanes += count
    wakingLanes += count
    return count
  }

  private mutating func takeJob() -> Job? {
    let job = jobs.popFirst()
    if job == nil { lanes -= 1 }
    return job
  }
}
