import Foundation

/// Hands requests that have a store policy to the outbox.
extension Dispatcher {
  /// Checks the call's preconditions, which cannot be stored, and then sends or stores its request.
  func submit(_ call: Call) -> NetworkPromise {
    let promise = queue.track(NetworkPromise(attachment: call.progress))
    promise.onSettle { _ in call.progress?.close() }
    do {
      try call.request.checkPreconditions()
      let submission = try outbox.accept(call.request, signIn: signIn, trace: call.trace)
      let stored = StoredCall(submission: submission, call: call, promise: promise, dispatcher: self)
      if outbox.isRemote { try stored.handOver() } else { try stored.begin() }
    } catch {
      promise.reject(error.about(encoder.subject(of: call.request)))
    }
    promise.fail { [self] in log($0) }
    guard !call.request.validators.isEmpty else { return promise }
    // Validators cannot be stored either, so they are applied here, whichever attempt the reply comes from.
    return promise.step { response in
      try call.request.validate(response)
      return response
    }
  }

  /// Stores a request as `.durable`, with nobody waiting for its reply.
  func store(_ given: Request) async throws -> StoredRequest {
    var request = given
    request.storePolicy = .durable
    let monitor = observers?.makeMonitor()
    let trace = TraceContext.current
    monitor?.start(CallDescription(request, origin: encoder.origin(of: request), trace: trace))
    do {
      try request.checkPreconditions()
      return try await outbox.enqueue(outbox.accept(request, signIn: signIn, trace: trace)) { id in
        monitor?.noteStored(as: id)
        monitor?.finish()
      }
    } catch {
      let error = error.about(encoder.subject(of: given))
      monitor?.finish(error: error)
      throw error
    }
  }
}

/// A call with a store policy: the one attempt that `.offline` gets before it is stored, and the way into the queue.
///
/// Storing happens within the slot, so that in `.sync` mode the next request finds this one pending.
private struct StoredCall: CallRecord {
  /// Ends a first attempt whose request was stored behind others instead, so that it frees its slot.
  private struct Queued: Error {}

  private struct FirstAttempt {
    let call: Call
    let result: NetworkPromise
    let placement: Promise<Submission>?
  }

  var submission: Submission
  let call: Call
  let promise: NetworkPromise
  let dispatcher: Dispatcher
  /// Set beside ``Queued``, which a deadline that passes during the commit replaces with its own error.
  let isQueued = Locked(false)
  /// Whether the store has only just said that nothing is ahead of it, so that it need not be asked again.
  var isCleared: Bool = false
  /// For a first attempt that took its turn before a remote store had given it its place in line. An attempt that
  /// ends without a place cancels this, and is judged once it has one.
  var placement: Promise<Submission>?

  private var outbox: Outbox { dispatcher.outbox }

  private var isCancelled: Bool {
    if case .failure(is CancellationError) = promise.result { true } else { false }
  }

  /// Sends or stores the request, and blocks while it uses the store.
  func begin() throws {
    var placed = self
    let end = Promise<Void>()
    guard try outbox.beginFirstAttempt(&placed.submission, until: end) else { return try queue(submission) }
    placed.follow(placed.makeFirstAttempt(), resolving: end)
  }

  /// Does the same without waiting for the store. Cancelling the call does not keep it from being stored.
  func handOver() throws {
    let end = Promise<Void>()
    let outcome = try outbox.handOver(
      submission, waiter: makeWaiter(), firstAttemptUntil: end, deadline: call.deadline
    ) { [call] in call.monitor?.noteStored(as: $0) }
    let alarm = limitWaitForStore()
    let early = takeTurnIfScarce()
    // First attempts start in the order of their calls.
    let start = Promise<Void>()
    let earlier = submission.maySkipStore ? outbox.lineUp(firstAttempt: start) : nil
    Workers.startTask(inheritsTaskLocals: true) {
      defer { start.resolve() }
      try? await earlier?.value
      do {
        defer { alarm?.cancel() }
        switch try await outcome.value {
        case .stored(let id): keepDeadline(for: id)
        case .goesAtOnce(let placed): return resume(early, as: placed, resolving: end)
        }
      } catch {
        settle(.failure(error.about(dispatcher.encoder.subject(of: call.request))))
      }
      early?.result.cancel()
    }
  }

  /// Where calls wait for slots, one that may go at once must not be overtaken while the store is asked.
  private func takeTurnIfScarce() -> FirstAttempt? {
    guard !dispatcher.queue.startsCallsAtOnce, submission.maySkipStore, outbox.isFreeToGo(submission) else {
      return nil
    }
    var unplaced = self
    unplaced.placement = Promise<Submission>()
    return unplaced.makeFirstAttempt()
  }

  private func resume(_ early: FirstAttempt?, as submission: Submission, resolving end: Promise<Void>) {
    guard !isCancelled else {
      outbox.endFirstAttempt(submission)
      return end.resolve()
    }
    var placed = self
    placed.submission = submission
    placed.isCleared = dispatcher.queue.startsCallsAtOnce && dispatcher.hooks.middleware == nil
    // If the deadline has passed meanwhile, the attempt sends nothing and has the request stored.
    let attempt = early ?? placed.makeFirstAttempt()
    let isJudged = attempt.placement?.settle(.success(submission)) ?? true
    placed.follow(attempt, isJudged: isJudged, resolving: end)
  }

  private func makeFirstAttempt() -> FirstAttempt {
    let first = call.revised(request: submission.request) { options in
      options.bind(to: submission.signIn)
      options.sendCondition = outbox.condition(forSendingAs: submission.signIn)
      options.receipt = Receipt()
      options.redirects = .notToPortal
      options.isReportedByMaker = true
    }
    let result = dispatcher.enqueue(first, record: self)
    promise.onCancel { result.cancel() }
    return FirstAttempt(call: first, result: result, placement: placement)
  }

  private func follow(_ attempt: FirstAttempt, isJudged: Bool = true, resolving end: Promise<Void>) {
    attempt.result.always { given in
      let result = isJudged ? given : didFinish(attempt.call, with: given, wasCancelled: isCancelled)
      outbox.endFirstAttempt(submission)
      end.resolve()
      if case .failure(is Queued) = result { return }
      settle(result)
      if let response = try? result.get(), response.isSuccess { outbox.noteSuccess(of: response) }
    }
  }

  /// A caller who has cancelled or timed out takes the request for stored, so the log has to say if that has failed.
  private func settle(_ result: Result<Response, any Error>) {
    guard !promise.settle(result), case .failure(let error) = result, !(error is CancellationError) else {
      return
    }
    if !(error.asNetworkError?.isStored ?? false) { dispatcher.log(error) }
  }

  /// Has the deadline end the caller's wait for a remote store, until the alarm is cancelled.
  private func limitWaitForStore() -> Deadline.Alarm? {
    guard outbox.isRemote, let deadline = call.deadline else { return nil }
    let limit =
      deadline.hasPassed ? Deadline.after(Outbox.grace, on: dispatcher.configuration.clock) : deadline
    return limit?.alarm {
      let reason =
        deadline.error(wasSent: true).reason + " before the store had answered; storing the request goes on"
      let error = NetworkError(kind: .timedOut, reason: reason, wasSent: true)
      promise.reject(error.about(dispatcher.encoder.subject(of: call.request)))
    }
  }

  /// Stores the request, and has its promise wait for its turn unless it is known that the turn is not soon.
  private func queue(_ submission: Submission) throws {
    let stored = try outbox.add(submission, waiter: makeWaiter()) { [call] in call.monitor?.noteStored(as: $0)
    }
    keepDeadline(for: stored.id)
  }

  private func makeWaiter() -> Waiter {
    let context = dispatcher.callerContext(for: call)
    return Waiter(promise: promise, isPartOfRefresh: call.options.isPartOfRefresh) {
      [dispatcher, call] in
      dispatcher.encoder.subject(of: call.request)
    } send: { [dispatcher, call] in
      await dispatcher.send($0, for: call, in: context)
    }
  }

  /// The deadline ends the caller's wait, and the entry stays.
  private func keepDeadline(for id: StoredRequest.ID) {
    guard let deadline = call.deadline else { return }
    deadline.watch(promise) { [outbox] in
      // An attempt may be under way, here or in another process.
      var error = deadline.error(wasSent: true)
      error.isStored = true
      outbox.postponeWaiter(for: id, because: error)
    }
  }

  func willSend() async throws {
    let submission = try await placement?.value ?? submission
    let alarm = limitWaitForStore()
    defer { alarm?.cancel() }
    let mayGo = try isCleared ? outbox.isFreeToGo(submission) : outbox.mayGoNow(submission)
    guard !mayGo else { return }
    try queue(submission)
    isQueued.withLock { $0 = true }
    throw Queued()
  }

  func didFinish(_ first: Call, with result: Result<Response, any Error>, wasCancelled: Bool) -> Result<
    Response, any Error
  > {
    guard !isQueued.value else { return .failure(Queued()) }
    placement?.cancel()
    guard var failed = try? placement?.result?.get() ?? submission else { return result }
    guard !wasCancelled, var cause = Self.reasonToStore(first, after: result) else {
      return result.mapError(\.asNotStored)
    }
    failed.mayHaveArrived = first.sendCount > first.receiptSummary.declinedSends
    failed.failure = cause.isStored ? nil : cause
    cause.isStored = true
    let alarm = limitWaitForStore()
    defer { alarm?.cancel() }
    return Result {
      try outbox.add(failed) { first.monitor?.noteStored(as: $0) }
      throw cause
    }
  }

  /// Gives `nil` unless the request has certainly not been acted on by its server.
  private static func reasonToStore(_ call: Call, after result: Result<Response, any Error>) -> NetworkError?
  {
    switch result {
    case .success(let response):
      guard response.isFromCaptivePortal else { return nil }
      return NetworkError(
        kind: .unreachable,
        reason: "a captive portal seems to have answered, with status \(response.statusCode)",
        response: response)
    case .failure(let thrown):
      let receipt = call.receiptSummary
      let wasActedOn = call.sendCount > receipt.declinedSends || receipt.wasRetriedAfterSend
      let wasTurnedAway = !wasActedOn && (call.lacksToken || receipt.declinedSends > 0)
      if let reason = reasonToStore(after: thrown, wasTurnedAway: wasTurnedAway) { return reason }
      // The error below an interceptor may be that of the last try alone, so the count has to agree.
      guard !wasActedOn, let original = call.interceptedFailure else { return nil }
      return reasonToStore(after: original, wasTurnedAway: wasTurnedAway)
    }
  }

  private static func reasonToStore(after error: any Error, wasTurnedAway: Bool) -> NetworkError? {
    guard !error.isSignInChange else { return .waitsForSignIn }
    guard let error = error.asNotStored.asNetworkError, error.isTransient else { return nil }
    return !error.wasSent || wasTurnedAway ? error : nil
  }
}

extension Error {
  /// Middleware may fail with the error of a request of its own, whose `isStored` says nothing about this request.
  fileprivate var asNotStored: any Error {
    guard var error = self as? NetworkError else { return self }
    error.isStored = false
    return error
  }
}
