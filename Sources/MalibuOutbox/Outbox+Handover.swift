import Foundation

/// What has become of a request that was handed over.
package enum Handover: Sendable {
  case stored(StoredRequest.ID)
  /// It has its place in line, and is to be sent before it is stored. End that with ``Outbox/endFirstAttempt(_:)``.
  case goesAtOnce(Submission)
}

/// How many requests were handed over, and how many of those have their outcome. They get it in the same order.
struct HandoverCounts {
  var begun: Int = 0
  var ended: Int = 0
}

/// Takes requests in for a remote store, for which no caller's thread may wait.
extension Outbox {
  /// Has the committing thread store a request, or find that an `.offline` one may be sent at once.
  ///
  /// Its place among this client's requests is taken, and its files are read, before this returns. Nothing calls it off.
  /// - Parameters:
  ///   - submission: The request.
  ///   - waiter: Its caller, in case it is stored.
  ///   - end: Resolved after the first attempt, in case it goes at once.
  ///   - didStore: Hears its id before any attempt begins.
  package func handOver(
    _ submission: Submission, waiter: Waiter, firstAttemptUntil end: Promise<Void>,
    didStore: @escaping @Sendable (StoredRequest.ID) -> Void
  ) throws -> Promise<Handover> {
    let outcome = Promise<Handover>()
    let isInCallback = DeliveryScope.isWithin(self)
    let storing = Result {
      try withEntry(for: submission) { entry, request in
        admitting(entry, request, of: submission, waiter: waiter, isInCallback: isInCallback) { result in
          if case .success(let stored) = result { didStore(stored.id) }
          outcome.settle(result.map { .stored($0.id) })
        }
      }
    }
    // One that could not be stored may still be sent.
    var job =
      try submission.maySkipStore && isFreeToGo(submission)
      ? placing(submission, until: end, orElse: storing, settling: outcome) : storing.get()
    job.finish = { [self, finish = job.finish] error in
      finish(error)
      update { state in
        state.handovers.ended += 1
        if state.replays.contains(where: { !$0.hasBegun }) { state.worker.requestRun() }
      }
    }
    state.withLock { $0.handovers.begun += 1 }
    submit(job)
    return outcome
  }

  /// Gives the first attempt that was asked for before this one, if it has not started yet. `start` is for the next.
  package func lineUp(firstAttempt start: Promise<Void>) -> Promise<Void>? {
    state.withLock { exchange(&$0.lastFirstAttempt, with: start) }
  }

  /// Blocks until the requests that were handed over so far have their outcome.
  func awaitHandovers() throws {
    guard state.withLock({ $0.handovers.ended < $0.handovers.begun }) else { return }
    _ = try write { _ in }
  }

  /// A job that takes a place in line for a first attempt, and runs `storing` if something is ahead.
  private func placing(
    _ submission: Submission, until end: Promise<Void>, orElse storing: Result<Job, any Error>,
    settling outcome: Promise<Handover>
  ) -> Job {
    let isHeldBack = ruleForHoldingBack(submission)
    var place: Entry.ID?
    // It stays set if the job is run again, since `storing` has to hear how its first run has ended.
    var mustStore = false
    return Job(creates: true) { [self] transaction in
      try transaction.placeStaleLanes()
      if try isHeldBack(transaction) { mustStore = true }
      if mustStore {
        try storing.get().run(transaction)
      } else {
        place = try nextID(after: transaction.totals)
      }
    } finish: { [self] error in
      if mustStore, case .success(let job) = storing { return job.finish(error) }
      guard error == nil, let place else { return outcome.reject(error ?? NetworkError(kind: .storage)) }
      var placed = submission
      noteFirstAttempt(of: &placed, at: place, until: end)
      outcome.resolve(.goesAtOnce(placed))
    }
  }
}
