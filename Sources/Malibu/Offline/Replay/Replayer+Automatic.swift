import Foundation

extension Replayer {
  func setAutomatic(_ backoff: Backoff?) {
    let old = state.withLock { state in
      defer { state.automatic = backoff.map(AutomaticReplay.init) }
      return state.automatic?.timer
    }
    old?.cancel()
    nudge()
  }

  /// Something suggests that entries could be delivered now.
  func nudge() {
    if state.withLock({ $0.automatic?.hold == AutomaticReplay.Hold.none && !$0.isPaused }) { start() }
  }

  /// An entry was stored because its own attempt found no network.
  func noteStored() {
    let hasTimer = state.withLock { state in
      state.captureCount += 1
      return state.automatic?.timer != nil
    }
    if !hasTimer { schedule(after: ReplayReport(), isUnfinished: true) }
  }

  /// Sets the timer for the next automatic replay, or clears it if nothing is left to do.
  func schedule(after report: ReplayReport, isUnfinished: Bool) {
    guard let captureCount = state.withLock({ $0.automatic == nil ? nil : $0.captureCount }) else {
      return
    }
    let now = clock.now
    // An entry may have been stored since the pass last looked, or be stored right after this look.
    let isEmpty = !isUnfinished && (try? ledger?.store.totals().pending) == 0
    let old: Task<Void, Never>? = state.withLock { state in
      guard var automatic: AutomaticReplay = state.automatic else { return nil }
      defer { state.automatic = automatic }
      let old = automatic.timer.take()
      if (isEmpty && state.captureCount == captureCount) || state.isPaused {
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
      self?.nudge()
    }
  }
}
