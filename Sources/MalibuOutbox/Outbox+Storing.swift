import Foundation
import MalibuStorage

/// A request that is to be stored, or that may be.
package struct Submission: Sendable {
  /// It has its idempotency key, and no preconditions or validators.
  package private(set) var request: Request
  /// Its place in line, if that was taken before it is stored.
  var id: StoredRequest.ID?
  let lane: LaneKey
  let hasOwnKey: Bool
  let date: Date
  let trace: TraceContext?
  /// The outbox's count when the request was made.
  var cancellations: Int = 0
  /// Why the attempt before it was stored could not reach its server.
  package var failure: NetworkError?
  package var mayHaveArrived: Bool = false

  package var signIn: SignIn? { lane.signIn }

  /// Whether nothing about the request itself rules out sending it before it is stored.
  ///
  /// A resumable upload is stored first, so that it goes on after a crash, however far it had come.
  package var maySkipStore: Bool {
    let delivery = request.delivery
    return request.storePolicy == .offline && delivery.after.isEmpty && delivery.batch == nil
      && delivery.notBefore ?? date <= date && request.resumableFile == nil
  }
}

/// Takes requests in.
extension Outbox {
  /// Checks a request whose preconditions have run, and gives it its idempotency key.
  package func accept(_ given: Request, signIn: SignIn?, trace: TraceContext?) throws -> Submission {
    try given.delivery.check()
    guard store != nil else {
      throw NetworkError(
        kind: .invalidRequest,
        reason: "the .\(given.storePolicy) policy needs a client with a name or a base URL, which tells "
          + "its stored requests from other clients'; set sessionConfiguration.name")
    }
    try checkParentsAreHere(given.delivery.after)
    var request = given
    request.preconditions = []
    request.validators = []
    request.idempotencyKey = given.idempotencyKey ?? UUID.random().uuidString
    return Submission(
      request: request, lane: LaneKey(lane: request.delivery.lane, signIn: signIn),
      hasOwnKey: given.idempotencyKey != nil, date: clock.now, trace: trace,
      cancellations: state.withLock { $0.cancellations })
  }

  /// Stores a request, and blocks until it is committed. `didStore` hears its id before any attempt begins.
  @discardableResult
  package func add(
    _ submission: Submission, waiter: Waiter? = nil, didStore: @escaping (StoredRequest.ID) -> Void
  )
    throws -> StoredRequest
  {
    let isInCallback = DeliveryScope.isWithin(self)
    var submission = submission
    while true {
      do {
        return try withEntry(for: submission) { entry, request in
          var outcome: Result<StoredRequest, any Error> = .failure(CancellationError())
          let job = admitting(entry, request, of: submission, waiter: waiter, isInCallback: isInCallback) {
            result in
            outcome = result
            if case .success(let stored) = result { didStore(stored.id) }
          }
          try perform(job)
          return try outcome.get()
        }
      } catch let error as NetworkError where error.underlyingError is OutdatedID {
        // Another writer has taken the id, or has superseded a parent. The next id is above theirs.
        submission.id = nil
      }
    }
  }

  /// Stores a request without blocking a thread. Once it has begun, it runs to its end.
  package func enqueue(_ submission: Submission, didStore: @escaping @Sendable (StoredRequest.ID) -> Void)
    async throws -> StoredRequest
  {
    guard submission.request.files.isEmpty else {
      return try await blockingWork.run { [self] in try add(submission, didStore: didStore) }
    }
    try Task.checkCancellation()
    let job = try withEntry(for: submission) { ($0, $1) }
    return try await withCheckedThrowingContinuation { caller in
      submit(
        admitting(job.0, job.1, of: submission, waiter: nil, isInCallback: false) { result in
          if case .success(let stored) = result { didStore(stored.id) }
          caller.resume(with: result)
        })
    }
  }

  /// Ends a caller's wait. The entry stays.
  package func postponeWaiter(for id: StoredRequest.ID, because error: NetworkError) {
    guard let waiter = state.withLock({ $0.waiters.take(id) }) else { return }
    waiter.promise.reject(error.about(waiter.subject()))
  }

  // MARK: The attempt before storing

  /// Takes a place in line for an `.offline` request that may be sent at once, so that requests which fail in
  /// another order are still stored in this one. Later entries of its lane wait until `end` is resolved.
  /// - Returns: `false` if the request has to be stored first.
  package func beginFirstAttempt(_ submission: inout Submission, until end: Promise<Void>) throws -> Bool {
    guard submission.maySkipStore, try mayGoNow(submission) else { return false }
    noteFirstAttempt(of: &submission, at: try reserveID(), until: end)
    return true
  }

  func noteFirstAttempt(of submission: inout Submission, at id: Entry.ID, until end: Promise<Void>) {
    let lane = submission.lane.name
    submission.id = id
    // A handler wants the outcome, so an attempt that gives up waiting does not cancel it for the next.
    end.done { _ in }
    state.withLock { $0.firstAttempts[lane, default: [:]][id] = end }
  }

  /// Call it before resolving the promise that ``beginFirstAttempt(_:until:)`` was given.
  package func endFirstAttempt(_ submission: Submission) {
    guard let id = submission.id else { return }
    let lane = submission.lane.name
    state.withLock { state in
      state.firstAttempts[lane]?[id] = nil
      if state.firstAttempts[lane]?.isEmpty ?? false { state.firstAttempts[lane] = nil }
    }
  }

  /// Whether nothing in the store is ahead of the request, and nothing else holds it back.
  package func mayGoNow(_ submission: Submission) throws -> Bool {
    guard isFreeToGo(submission) else { return false }
    if try readCommitted(ruleForHoldingBack(submission)) ?? false { return false }
    return submission.request.delivery.supersedes == nil
      || earlierOutboxes.allSatisfy { (try? $0.totals())?.isEmpty ?? true }
  }

  /// Whether nothing outside the store holds the request back.
  package func isFreeToGo(_ submission: Submission) -> Bool {
    let hasExpired =
      submission.request.delivery.expiresAfter.map { submission.date + $0 <= clock.now } ?? false
    return !hasExpired && owners.contains(submission.lane.owner) && state.withLock { !$0.isPaused }
  }

  /// A rule that says whether something in the store is ahead of the request. It runs no user code.
  func ruleForHoldingBack(_ submission: Submission) -> (Transaction) throws -> Bool {
    let lanes = owners.map { LaneKey(name: submission.lane.name, owner: $0) }
    let origin = LaneKey(name: "/" + origin(of: submission.request), owner: submission.lane.owner)
    return { transaction in
      // From the store, the rules know that it is later than the failed or waiting entries for its value.
      if submission.request.delivery.supersedes != nil, try !transaction.totals.isEmpty { return true }
      try transaction.load(lanes + [origin])
      if let wait = try transaction.lane(origin)?.notes.wait, !wait.isOver(at: transaction.now) {
        return true
      }
      return try lanes.contains { try transaction.lane($0)?.record.head ?? .max < submission.id ?? .max }
    }
  }

  // MARK: Making entries

  /// Has `body` commit the entry for a submission. Its files are on disk by then, and are removed if that throws.
  ///
  /// `body` also gets the request as it is stored. The entry's id is 0 if the transaction is to give it one.
  package func withEntry<Outcome>(for submission: Submission, _ body: (Entry, Request) throws -> Outcome)
    throws
    -> Outcome
  {
    var request = try encoder.storable(submission.request)
    // No store takes a file in a batch, so that one is left to be refused.
    if copies == nil, !request.files.isEmpty, request.delivery.batch == nil {
      request = try request.readingFiles()
    }
    var entry = Entry(
      RequestRecord(
        id: submission.id ?? 0, lane: submission.lane, origin: origin(of: request),
        priority: Int64(request.delivery.priority)))
    entry.notes.hasOwnKey = submission.hasOwnKey
    entry.notes.isResumable = request.resumableFile != nil
    entry.schedule(request.delivery, madeAt: submission.date.storableSeconds)
    entry.notes.batch = try request.delivery.batch.map { try prepare(&request, forBatch: $0) }
    entry.notes.failure = submission.failure.map { Failure($0, at: clock.now.storableSeconds) }
    entry.notes.mayHaveArrived = submission.mayHaveArrived
    func finish(_ request: Request, fileSize: Int64) throws -> Outcome {
      entry.notes.hasFiles = !request.files.isEmpty
      entry.notes.fileSize = fileSize
      try entry.setContent(
        RequestArchive.Contents(request: request, date: submission.date, trace: submission.trace))
      return try body(entry, request)
    }
    guard let copies, !request.files.isEmpty else { return try finish(request, fileSize: 0) }
    if entry.id == 0 {
      try configuration.limits.check(
        adding: request.sizeOfFiles(), to: read { try $0.totals } ?? StoreTotals())
      entry.record.id = try reserveID()
    }
    return try copies.copying(filesOf: request, for: entry.id, commit: finish)
  }

  private func origin(of request: Request) -> String { encoder.origin(of: request)?.description ?? "" }

  private func reserveID() throws -> Entry.ID { nextID(after: try read { try $0.totals } ?? StoreTotals()) }

  /// Writes the request's body out, so that a batch can be joined without decoding its members.
  private func prepare(_ request: inout Request, forBatch name: String) throws -> Entry.BatchOptions {
    let batching = try configuration.batching(named: name)
    guard request.files.isEmpty, let body = try encoder.body(of: request)?.data,
      request.contentType != .multipartFormData
    else {
      throw NetworkError(
        kind: .invalidRequest,
        reason: "a request in a batch needs a body, which cannot be a file or multipart")
    }
    try batching.check(body)
    if request.body == nil { request.parameterTree = [:] }
    request.body = .data(body)
    let headers = request.headers.map { [$0.lowercased(), $1] }.filter { $0[0] != "idempotency-key" }
    let compression: [String] = request.compressesBody.map { ["compressed: \($0)"] } ?? []
    let parts =
      [
        name, request.method.rawValue, request.storedBaseUrl ?? "", request.resource,
        try encoder.query(of: request) ?? "",
      ]
      + headers.sorted { $0.lexicographicallyPrecedes($1) }.joined() + compression
    let group = SHA256.hex(of: parts.map(LaneKey.escape).joined(separator: "/"), digits: 32)
    return Entry.BatchOptions(name: name, group: group, size: body.count)
  }

  func admitting(
    _ new: Entry, _ request: Request, of submission: Submission, waiter: Waiter?, isInCallback: Bool,
    completion: @escaping (Result<StoredRequest, any Error>) -> Void
  ) -> Job {
    var admitted: Entry?
    // The waiter is known from within the transaction, since that may claim the entry or fail it.
    func forgetWaiter() { if let id = admitted.take()?.id { _ = state.withLock { $0.waiters.take(id) } } }
    let cancellations = submission.cancellations
    var job = Job(creates: true) { [self] transaction in
      forgetWaiter()
      var entry = new
      if entry.id == 0 { entry.record.id = try nextID(after: transaction.totals) }
      entry.startExpiry(at: submission.date.storableSeconds + transaction.clockOffset)
      guard try request.files.allSatisfy(PrivateFiles.exists) else {
        throw NetworkError(kind: .storage, reason: "the offline store was deleted while it was being written")
      }
      entry = try transaction.admit(entry, parents: request.delivery.after)
      try transaction.noteFirstAttempt(of: entry)
      admitted = entry
      guard var waiter else { return }
      waiter.generation = try transaction.totals.generation
      state.withLock { $0.waiters.insert(waiter, for: entry.id, in: entry.lane) }
    } finish: { [self] error in
      guard error == nil, let entry = admitted.take(),
        let stored = describe(entry, as: request, of: submission)
      else {
        forgetWaiter()
        return completion(
          .failure(error ?? NetworkError(kind: .storage, reason: "the request cannot be read back")))
      }
      var notices = Notices()
      update { state in
        if state.cancellations != cancellations {
          if let waiter = state.waiters.take(entry.id) { notices.add(waiter.promise.cancel) }
        } else if let cause = state.didStore(
          entry, isUntried: submission.failure == nil, isInCallback: isInCallback),
          let waiter = state.waiters.take(entry.id)
        {
          notices.reject(waiter, cause)
        }
      }
      completion(.success(stored))
      notices.send()
    }
    job.startsWork = { submission.failure == nil && $0.cancellations == cancellations }
    return job
  }

  /// Only a parent that was superseded makes the stored request differ from the one that was given.
  private func describe(_ entry: Entry, as request: Request, of submission: Submission) -> StoredRequest? {
    guard request.delivery.after.isEmpty else { return describe(entry) }
    let archived = RequestArchive.Contents(request: request, date: submission.date, trace: submission.trace)
    return StoredRequest(entry, archived, encoder: encoder)
  }
}

extension Outbox.State {
  /// Gives the reason if the caller cannot wait for the reply.
  fileprivate mutating func didStore(_ entry: Entry, isUntried: Bool, isInCallback: Bool) -> NetworkError? {
    guard !isPaused else { return .paused }
    if !isUntried {
      noteFailure(.unreachable, at: entry.record.origin[...])
    } else if entry.state == .pending {
      untried[entry.lane] = max(entry.id, untried[entry.lane] ?? entry.id)
      // When the round began it was paused, or the request might have gone at once.
      if !worker.isRunning {
        worker.eagerLanes.insert(entry.lane)
        worker.requestRun()
      }
    }
    if isInCallback { return .postponed("it is sent once onDelivery has returned") }
    let isOtherUnderWay = !worker.deliveries.isEmpty || !firstAttempts.isEmpty
    guard waiters[entry.id]?.isPartOfRefresh ?? false, isOtherUnderWay else { return nil }
    return .postponed("it is sent once the token refresh has ended")
  }
}

extension Entry {
  /// Takes over the options that the rules need without decoding the request.
  mutating func schedule(_ delivery: Request.Delivery, madeAt date: TimeInterval) {
    notes.notBefore = delivery.notBefore?.timeIntervalSince1970
    notes.expiresAfter = delivery.expiresAfter.flatMap { $0 < 1e12 ? $0 : nil }
    startExpiry(at: date)
    notes.supersedes = delivery.supersedes.map(LaneKey.escape)
    notes.parents = delivery.after.count
  }
}

extension Request.Delivery {
  func check() throws {
    if let expiresAfter, !(expiresAfter >= 0) {
      throw NetworkError(
        kind: .invalidRequest, reason: "delivery.expiresAfter must be 0 or more, and is \(expiresAfter)")
    }
    if let notBefore, !notBefore.timeIntervalSince1970.isFinite {
      throw NetworkError(kind: .invalidRequest, reason: "delivery.notBefore is not a date")
    }
  }
}
