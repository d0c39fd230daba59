import Foundation

extension Workers {
  /// Runs `job` on a worker after `seconds`, whether or not the timer is kept.
  ///
  /// A negative or NaN time means now. An infinite time, or one of more than a century, means never.
  @discardableResult
  package static func after(_ seconds: TimeInterval, _ job: @escaping @Sendable () -> Void) -> Timer {
    Timer(seconds: seconds, job: job)
  }

  /// Suspends for `seconds`, read as ``after(_:_:)`` reads them. Throws as soon as the task is cancelled.
  package static func sleep(for seconds: TimeInterval) async throws {
    try Task.checkCancellation()
    let alarm = Promise<Void>()
    let timer = after(seconds) { alarm.resolve() }
    defer { timer.cancel() }
    try await alarm.value
  }

  /// A job that runs once, later, unless it is cancelled first.
  package final class Timer: Sendable {
    private struct Armed {
      let job: @Sendable () -> Void
      let source: (any DispatchSourceTimer)?
    }

    /// About a century: far enough to mean never, near enough that its nanoseconds fit in 64 bits.
    private static let horizon: TimeInterval = 3e9
    private static let clock = DispatchQueue(label: "malibu.clock")

    private let armed = Locked<Armed?>(nil)

    fileprivate init(seconds: TimeInterval, job: @escaping @Sendable () -> Void) {
      if seconds > Self.horizon { return }
      let source = seconds > 0 ? DispatchSource.makeTimerSource(queue: Self.clock) : nil
      armed.withLock { $0 = Armed(job: job, source: source) }
      guard let source else {
        fire()
        return
      }
      source.setEventHandler { self.fire() }
      source.schedule(deadline: .now() + seconds)
      source.activate()
    }

    /// Frees the job without running it. Does nothing if the job has started.
    package func cancel() {
      _ = disarm()
    }

    private func fire() {
      Workers.run { self.disarm()?() }
    }

    private func disarm() -> (@Sendable () -> Void)? {
      let taken = armed.withLock { $0.take() }
      taken?.source?.cancel()
      return taken?.job
    }
  }
}
