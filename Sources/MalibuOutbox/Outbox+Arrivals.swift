import Foundation

/// A store in a database server, to which callers' own transactions append entries.
package protocol SharedRequestStore: RequestStore {
  /// Hears of a client's lease. A writer that has frozen must lose the store's lock well within that time.
  func serve(leasesOf length: TimeInterval)

  /// Begins to get ready for arrivals, without waiting for the server.
  func prepare()

  /// Calls `wake` when another process may have stored something, for as long as the result is kept.
  func listen(_ wake: @escaping @Sendable () -> Void) -> any AnyObject & Sendable
}

/// A transaction of a ``SharedRequestStore``.
package protocol SharedStoreTransaction: StoreTransaction {
  /// Whether there may be arrivals left to take.
  var hasArrivals: Bool { get }
}

/// Entries that a caller's own transaction appends, and that get their ids when a client admits them.
extension Outbox {
  /// The record for a request that this client makes now.
  package func record(for given: Request) throws -> RequestRecord {
    var request = given
    request.storePolicy = .durable
    do {
      try request.checkPreconditions()
      let submission = try accept(request, signIn: client?.signIn, trace: TraceContext.current)
      return try withEntry(for: submission) { entry, _ in try entry.encoded() }
    } catch {
      throw error.about(encoder.subject(of: given))
    }
  }

  /// The record for a request that has its key, and belongs to no sign-in.
  package func record(for request: Request, hasOwnKey: Bool, madeAt date: Date) throws -> RequestRecord {
    try request.delivery.check()
    let submission = Submission(
      request: request, lane: LaneKey(lane: request.delivery.lane, signIn: nil), hasOwnKey: hasOwnKey,
      date: date,
      trace: nil)
    return try withEntry(for: submission) { entry, _ in try entry.encoded() }
  }

  /// Has callers' jobs follow the arrivals, which were committed before them. Behind a long backlog they wait for a
  /// later round, so that no transaction is long.
  func placingBehindArrivals(_ jobs: [Job]) -> [Job] {
    guard !jobs.isEmpty, store is any SharedRequestStore else { return jobs }
    var isBehind = false
    let admitting = Job { [self] transaction in
      isBehind = try transaction.admitArrivals(nextID: nextID)
    } finish: { _ in
    }
    return [admitting]
      + jobs.map { job in
        Job(creates: job.creates) { [self] transaction in
          // After a round has failed, each job has a transaction of its own, and `admitting` may have failed again.
          if !isBehind { isBehind = try transaction.admitArrivals(nextID: nextID) }
          if !isBehind { try job.run(transaction) }
        } finish: { [self] error in
          guard isBehind, error == nil else { return job.finish(error) }
          commits.withLock { $0.postponed.append(job) }
        }
      }
  }
}

extension Transaction {
  private static let maxArrivals: Int = 4 * pageSize
  private static let maxArrivedBytes: Int64 = 16 << 20

  /// Admits a page of arrivals, whatever the limits, since their callers were told that they are stored.
  /// - Returns: Whether more may be left.
  func admitArrivals(nextID: (StoreTotals) -> Entry.ID) throws -> Bool {
    var count = 0
    var bytes: Int64 = 0
    while count < Self.maxArrivals, bytes < Self.maxArrivedBytes {
      let arrivals = try takeArrivals(limit: Self.maxArrivals - count)
      guard !arrivals.isEmpty else { return false }
      for var entry in arrivals {
        entry.record.id = nextID(try totals)
        bytes += try admit(entry, parents: entry.namedParents, checksLimits: false).record.size
      }
      count += arrivals.count
    }
    return true
  }
}

extension Entry {
  /// Counts `delivery.expiresAfter` from this time on the store's clock.
  package mutating func startExpiry(at date: TimeInterval) {
    notes.expiry = notes.expiresAfter.map { max(date, notes.notBefore ?? date) + $0 }
  }
}

extension StoreChanges {
  /// Whether they leave a lane that another worker could claim now.
  package var leavesWork: Bool { lanes.contains { $0.line == Lane.Line.ready } }
}
