import Foundation

/// Runs jobs from one line on as few threads as keep it moving. ``Roster`` decides how many that is.
///
/// Each thread comes from a serial queue, a lane. Dispatch gives every busy serial queue a thread, whereas
/// its global queues are only as wide as the machine and starve when jobs block.
final class WorkerPool: Sendable {
  enum Job: Sendable {
    case closure(@Sendable () -> Void)
    case handlers(Core)
    case task(UnownedJob, UnownedTaskExecutor)

    func run() {
      switch self {
      case .closure(let body): body()
      case .handlers(let core): core.runHandlers(isOnWorker: true)
      case .task(let job, let executor): job.runSynchronously(on: executor)
      }
    }
  }

  private static let tick: DispatchTimeInterval = .milliseconds(2)

  private let roster = Locked<Roster<Job>>(Roster(cores: ProcessInfo.processInfo.activeProcessorCount))
  private let idleLanes = Locked<[DispatchQueue]>([])
  private let watchdog = DispatchQueue(label: "malibu.watchdog")

  func submit(_ job: Job) {
    perform(roster.withLock { $0.submit(job) })
  }

  private func perform(_ orders: Roster<Job>.Orders) {
    for _ in 0..<orders.lanesToWake { wakeLane() }
    if orders.schedulesTick {
      watchdog.asyncAfter(deadline: .now() + Self.tick) { self.perform(self.roster.withLock { $0.tick() }) }
    }
  }

  private func wakeLane() {
    let lane = idleLanes.withLock { $0.popLast() } ?? DispatchQueue(label: "malibu.worker")
    lane.async { [self] in
      var isFirst = true
      while let job = roster.withLock({ isFirst ? $0.firstJob() : $0.nextJob() }) {
        isFirst = false
        job.run()
      }
      idleLanes.withLock { $0.append(lane) }
    }
  }
}
