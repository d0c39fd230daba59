import Foundation

/// When to replay next without being asked. It does no I/O.
struct AutomaticReplay {
  /// What may start a replay before the back-off is over.
  enum Hold {
    case none
    /// The server answered, so another request's success tells nothing, and a replay would only use up attempts.
    case untilNewRequest
    /// The server said how long to stay away.
    case untilTimer
  }

  /// However the back-off is set, a replay that keeps failing must not spin.
  private static let shortestDelay: TimeInterval = 0.05
  /// One mistaken header must not stop delivery for good.
  private static let longestRetryAfter: TimeInterval = 86_400

  private let backoff: Backoff
  private var failures: Int = 0
  var hold: Hold = .none
  var timer: Task<Void, Never>?

  init(backoff: Backoff) { self.backoff = backoff }

  /// The wait after a replay that left entries behind.
  mutating func delay(after response: Response?, madeProgress: Bool, now: Date) -> TimeInterval {
    failures = madeProgress ? 1 : failures + 1
    let asked = response?.headers.retryAfter(now: now)
    hold =
      asked != nil ? .untilTimer : response != nil && response?.statusCode != 401 ? .untilNewRequest : .none
    return max(backoff.delay(after: failures), min(asked ?? 0, Self.longestRetryAfter), Self.shortestDelay)
  }

  mutating func reset() { (failures, hold) = (0, .none) }
}

extension Replayer {
  func setAutomatic(_ backoff: Backoff?) {
    let old = state.withLock { state in
      defer { state.automatic = backoff.map(AutomaticReplay.init) }
      return state.automatic?.timer
    }
    old?.cancel()
    replayIfAutomatic()
  }

  /// Something suggests that entries could be delivered now.
  func replayIfAutomatic() {
    if state.withLock({ $0.automatic?.hold == AutomaticReplay.Hold.none && !$0.isPaused }) { start() }
  }

  /// An entry was stored because its own attempt found no network.
  func noteStored() {
    let hasTimer = state.withLock { state in
      state.storedCount += 1
      return state.automatic?.timer != nil
    }
    if !hasTimer { schedule(after: ReplayReport(), isUnfinished: true) }
  }

  /// Sets the timer for the next automatic replay, or clears it if nothing is left to do.
  func schedule(after report: ReplayReport, isUnfinished: Bool) {
    guard let storedCount = state.withLock({ $0.automatic == nil ? nil : $0.storedCount }) else {
      return
    }
    let now = clock.now
    // An entry may have been stored since the pass last looked, or be stored right after this look.
    let isEmpty = !isUnfinished && (try? repository?.store.totals().pending) == 0
    let old: Task<Void, Never>? = state.withLock { state in
      guard var automatic = state.automatic else { return nil }
      defer { state.automatic = automatic }
      let old = automatic.timer.take()
      if (isEmpty && state.storedCount == storedCount) || state.isPaused {
        automatic.reset()
      } else {
        let madeProgress = !report.delivered.isEmpty
        automatic.timer = timer(
          automatic.delay(after: report.interruption?.response, madeProgress: madeProgress, now: now))
      }
      return old
    }
    old?.cancel()
  }

  private func timer(_ delay: TimeInterval) -> Task<Void, Never> {
    Workers.startTask { [weak self, clock] in
      guard (try? await clock.sleep(for: delay)) != nil, !Task.isCancelled else { return }
      self?.state.withLock { $0.automatic?.hold = .none }
      self?.replayIfAutomatic()
    }
  }
}
