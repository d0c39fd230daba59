import Foundation

/// What has become of a request that was handed over.
package enum Handover: Sendable {
  case stored(StoredRequest.ID)
  /// It has its place in line, and is to be sent before it is stored. End that with ``Outbox/endFirstAttempt(_:)``.
  case goesAtOnce(Submission)
}

/// How many requests were handed over, and how many of those have their outcome. They get it in the same order.
struct HandoverCounts {
  /// Nothing slows their callers down, so without a limit a store that hangs would have them fill the memory.
  private static let maxBytes: Int = 256 << 20
  /// What a call holds beside its entry, roughly.
  private static let overhead: Int = 2 << 10

  private(set) var begun: Int = 0
  private(set) var ended: Int = 0
  private var bytes: Int = 0

  var waiting: Int { begun - ended }

  mutating func begin(size: Int) throws {
    guard bytes + size + Self.overhead <= Self.maxBytes else {
      throw NetworkError(
        kind: .storage,
        reason: "the requests that wait for the database would pass the limit of \(Self.maxBytes >> 20) MiB; "
          + "nothing was stored; await enqueue to go at the database's pace")
    }
    begun += 1
    bytes += size + Self.overhead
  }

  mutating func end(size: Int) {
    ended += 1
    bytes -= size + Self.overhead
  }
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
  ///   - deadline: After it, as after a `stop()`, it is too late to go at once.
  ///   - didStore: Hears its id before any attempt begins.
  package func handOver(
    _ submission: Submission, waiter: Waiter, firstAttemptUntil end: Promise<Void>, deadline: Deadline?,
    didStore: @escaping @Sendable (StoredRequest.ID) -> Void
  ) throws -> Promise<Handover> {
    let outcome = Promise<Handover>()
    let isInCallback = DeliveryScope.isWithin(self)
    var size = 0
    let storing = Result {
      try withEntry(for: submission) { entry, request in
        size = entry.record.content?.count ?? 0
        return admitting(entry, request, of: submission, waiter: waiter, isInCallback: isInCallback) {
          result in
          if case .success(let stored) = result { didStore(stored.id) }
          outcome.settle(result.map { .stored($0.id) })
        }
      }
    }
    // One that could not be stored may still be sent.
    var job =
      try submission.maySkipStore && isFreeToGo(submission)
      ? placing(submission, until: end, by: deadline, orElse: storing, settling: outcome) : storing.get()
    job.finish = { [self, size, finish = job.finish] error in
      finish(error)
      update { state in
        state.handovers.end(size: size)
        if state.replays.contains(where: { !$0.hasBegun }) { state.worker.requestRun() }
      }
    }
    try state.withLock { try $0.handovers.begin(size: size) }
    submit(job)
    return outcome
  }

  /// Gives the first attempt that was asked for before this one, if it has not started yet. `start` is for the next.
  package func lineUp(firstAttempt start: Promise<Void>) -> Promise<Void>? {
    state.withLock { exchange(&$0.lastFirstAttempt, with: start) }
  }

  /// Blocks until the requests that were handed over so far have their outcome.
  func awaitHandovers() throws {
    guard state.withLock({ $0.handovers.waiting > 0 }) else { return }
    _ = try write { _ in }
  }

  /// A job that takes a place in line for a first attempt, and runs `storing` if something is ahead or it is too late.
  private func placing(
    _ submission: Submission, until end: Promise<Void>, by deadline: Deadline?,
    orElse storing: Result<Job, any Error>,
    settling outcome: Promise<Handover>
  ) -> Job {
    let isHeldBack = ruleForHoldingBack(submission)
    let stops = state.withLock { $0.stops }
    var place: Entry.ID?
    // It stays set if the job is run again, since `storing` has to hear how its first run has ended.
    var mustStore = false
    return Job(creates: true) { [self] transaction in
      try transaction.placeStaleLanes()
      let isLate = deadline?.hasPassed ?? false || state.withLock { $0.stops != stops }
      if try isLate || isHeldBack(transaction) { mustStore = true }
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
