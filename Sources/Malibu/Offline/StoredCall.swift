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

  var submission: Submission
  let call: Call
  let promise: NetworkPromise
  let dispatcher: Dispatcher
  /// Set beside ``Queued``, which a deadline that passes during the commit replaces with its own error.
  let isQueued = Locked(false)
  /// Whether the store has only just said that nothing is ahead of it, so that it need not be asked again.
  var isCleared: Bool = false

  private var outbox: Outbox { dispatcher.outbox }

  /// Sends or stores the request, and blocks while it uses the store.
  func begin() throws {
    var placed = self
    let end = Promise<Void>()
    guard try outbox.beginFirstAttempt(&placed.submission, until: end) else { return try queue() }
    placed.makeFirstAttempt(resolving: end)
  }

  /// Does the same without waiting for the store. Cancelling the call does not keep it from being stored.
  func handOver() throws {
    let end = Promise<Void>()
    let outcome = try outbox.handOver(submission, waiter: makeWaiter(), firstAttemptUntil: end) { [call] in
      call.monitor?.noteStored(as: $0)
    }
    // First attempts start in the order of their calls.
    let start = Promise<Void>()
    let earlier = submission.maySkipStore ? outbox.lineUp(firstAttempt: start) : nil
    Workers.startTask(inheritsTaskLocals: true) {
      defer { start.resolve() }
      try? await earlier?.value
      do {
        switch try await outcome.value {
        case .stored(let id): keepDeadline(for: id)
        case .goesAtOnce(let placed): resume(as: placed, resolving: end)
        }
      } catch {
        let error = error.about(dispatcher.encoder.subject(of: call.request))
        // Whoever has cancelled the call takes the request for stored.
        if promise.result == nil { promise.reject(error) } else { dispatcher.log(error) }
      }
    }
  }

  private func resume(as placed: Submission, resolving end: Promise<Void>) {
    guard promise.result == nil else {
      outbox.endFirstAttempt(placed)
      return end.resolve()
    }
    var first = self
    first.submission = placed
    first.isCleared = dispatcher.queue.startsCallsAtOnce && dispatcher.hooks.middleware == nil
    first.makeFirstAttempt(resolving: end)
  }

  private func makeFirstAttempt(resolving end: Promise<Void>) {
    let first = call.revised(request: submission.request) { options in
      options.bind(to: submission.signIn)
      options.sendCondition = outbox.condition(forSendingAs: submission.signIn)
      options.receipt = Receipt()
      options.redirects = .notToPortal
      options.isReportedByMaker = true
    }
    let attempt = dispatcher.enqueue(first, record: self)
    promise.onCancel { attempt.cancel() }
    attempt.always { result in
      outbox.endFirstAttempt(submission)
      end.resolve()
      if case .failure(is Queued) = result { return }
      promise.settle(result)
      if let response = try? result.get(), response.isSuccess { outbox.noteSuccess(of: response) }
    }
  }

  /// Stores the request, and has its promise wait for its turn unless it is known that the turn is not soon.
  private func queue() throws {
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

  func willSend() throws {
    let mayGo = try isCleared ? outbox.isFreeToGo(submission) : outbox.mayGoNow(submission)
    guard !mayGo else { return }
    try queue()
    isQueued.withLock { $0 = true }
    throw Queued()
  }

  func didFinish(_ first: Call, with result: Result<Response, any Error>, wasCancelled: Bool) -> Result<
    Response, any Error
  > {
    guard !isQueued.value else { return .failure(Queued()) }
    guard !wasCancelled, var cause = Self.reasonToStore(first, after: result) else {
      return result.mapError(\.asNotStored)
    }
    var failed = submission
    failed.mayHaveArrived = first.sendCount > first.receiptSummary.declinedSends
    failed.failure = cause.isStored ? nil : cause
    cause.isStored = true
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
