import Foundation

/// A rule that waits for a transaction. The conformance is unchecked because only the committing thread calls it.
struct Job: @unchecked Sendable {
  /// Whether it may add an entry.
  var creates: Bool = false
  /// Whether it stores a write that is to get an attempt.
  var startsWork: (Outbox.State) -> Bool = { _ in false }
  /// Picks the attempts of this client that must not make the job too late, if they have sent nothing yet.
  var withdraws: ((Claim) -> Bool)?
  /// It may be run again, and is not run at all in a store that does not exist unless it `creates` that.
  let run: (Transaction) throws -> Void
  /// Called once, after the commit or with the reason why nothing has changed. It must not run user code.
  var finish: ((any Error)?) -> Void
}

/// The jobs that wait. One thread at a time commits, for all of them together, since flushing is most of the cost.
struct CommitQueue {
  var jobs = Deque<Job>()
  /// Those that the last round has not come to. They go first in the next.
  var postponed: [Job] = []
  /// Whether the worker may have a step to make.
  var isRequested: Bool = false
  var isCommitting: Bool = false
}

/// Runs the rules: in each round the worker's results, then callers' jobs, then the worker's claims.
extension Outbox {
  private static let maxJobs: Int = 512

  /// Runs `rule`, and blocks until it is committed. It gives `nil` if nothing was ever stored.
  package func write<Value>(creating: Bool = false, _ rule: @escaping (Transaction) throws -> Value) throws
    -> Value?
  {
    var value: Value?
    try perform(Job(creates: creating, run: { value = try rule($0) }, finish: { _ in }))
    return value
  }

  /// ``write(creating:_:)`` for a rule that edits one entry.
  func edit<Value>(_ id: Entry.ID, creating: Bool = false, _ rule: @escaping (Transaction) throws -> Value)
    throws -> Value?
  {
    var value: Value?
    var job = Job(creates: creating, run: { value = try rule($0) }, finish: { _ in })
    job.withdraws = { $0.entries.contains { $0.id == id } }
    try perform(job)
    return value
  }

  /// Blocks until the job is committed.
  func perform(_ job: Job) throws {
    let outcome = Locked<(any Error)?>(nil)
    let done = DispatchSemaphore(value: 0)
    var signalling = job
    signalling.finish = { error in
      job.finish(error)
      outcome.withLock { $0 = error }
      done.signal()
    }
    // A caller who finds nobody committing does one round itself, which spares two changes of thread.
    if enqueue(signalling) {
      commitRound()
      if !finishUnlessRequested() { startCommitting() }
    }
    Workers.whileBlocked { done.wait() }
    if let error = outcome.value { throw error }
  }

  func submit(_ job: Job) { if enqueue(job) { startCommitting() } }

  func requestCommit() { if enqueue(nil) { startCommitting() } }

  /// Gives whether the caller is now the one who commits.
  private func enqueue(_ job: Job?) -> Bool {
    commits.withLock { queue in
      if let job { queue.jobs.append(job) } else { queue.isRequested = true }
      return !exchange(&queue.isCommitting, with: true)
    }
  }

  private func startCommitting() {
    Workers.startTask { [self] in
      Workers.whileBlocked { repeat { commitRound() } while !finishUnlessRequested() }
    }
  }

  private func finishUnlessRequested() -> Bool {
    commits.withLock { queue in
      queue.isCommitting = queue.isRequested || !queue.jobs.isEmpty || !queue.postponed.isEmpty
      return !queue.isCommitting
    }
  }

  private func commitRound() {
    var jobs: [Job] = []
    commits.withLock { queue in
      queue.isRequested = false
      jobs = exchange(&queue.postponed, with: [])
      while jobs.count < Self.maxJobs, let job = queue.jobs.popFirst() { jobs.append(job) }
    }
    // Within the round, so that no claim comes between the end of an attempt and the job.
    for isInTheWay in jobs.compactMap(\.withdraws) {
      for delivery in state.withLock({ Array($0.worker.deliveries.values) }) where isInTheWay(delivery.claim)
      {
        delivery.withdraw()
      }
    }
    let step = beginStep(beside: jobs)
    jobs = placingBehindArrivals(jobs)
    if let step { jobs = [settling(step)] + jobs + [claiming(step)] }
    guard !jobs.isEmpty, !commit(jobs, for: step) else { return }
    for job in jobs { _ = commit([job], for: step) }
  }

  /// Gives `false`, and has changed nothing, if one job may have spoilt the transaction for the others.
  private func commit(_ jobs: [Job], for step: Step?) -> Bool {
    let policy = policy()
    var transaction: Transaction?
    var errors: [(any Error)?] = jobs.map { _ in nil }
    var isCommitting = false
    do {
      try store?.write(creating: jobs.contains(where: \.creates)) { rows in
        isCommitting = false
        let current = try Transaction(rows, clock: clock, policy: policy)
        transaction = current
        errors = try jobs.map { try $0.refusal(in: current) }
        try current.finish()
        isCommitting = true
      }
    } catch {
      // A commit that fails for another reason than space may have been made, so it is not tried again.
      if jobs.count > 1, transaction != nil, !isCommitting || error.isLackOfSpace { return false }
      for job in jobs { job.finish(error) }
      return true
    }
    if let transaction { announce(transaction.changes, settling: step?.settlements ?? []) }
    for (job, error) in zip(jobs, errors) { job.finish(error) }
    return true
  }

  private func policy() -> Transaction.Policy {
    var policy = Transaction.Policy()
    policy.configuration = configuration
    policy.describesChanges = events.hasListeners
    state.withLock { state in
      policy.backoff = state.automaticBackoff ?? .automaticReplay
      policy.isReplaying = state.replays.contains { $0.deadline == nil }
    }
    return policy
  }
}

extension Job {
  /// Runs the job, and gives its error if that concerns it alone. Throwing undoes the transaction.
  fileprivate func refusal(in transaction: Transaction) throws -> (any Error)? {
    let changeCount = transaction.changeCount
    do {
      try run(transaction)
      return nil
    } catch  where !transaction.hasFailed && transaction.changeCount == changeCount {
      return error
    }
  }
}
