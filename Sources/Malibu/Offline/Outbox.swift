import Foundation

/// Takes in requests that have a store policy, and decides between sending and storing each.
final class Outbox: Sendable {
  /// Ends a first attempt whose request was stored behind others instead, so that it frees its slot.
  private struct Queued: Error {}

  let store: OfflineStore
  private let replayer: Replayer

  /// With neither a store nor a `folder`, both policies are refused.
  init(configuration: OfflineConfiguration, folder: URL?, clock: any TimeSource) {
    let records =
      configuration.store
      ?? folder.map { SQLiteRequestStore(folder: $0.appendingPathComponent("offline", isDirectory: true)) }
    replayer = Replayer(store: records, configuration: configuration, clock: clock)
    store = OfflineStore(replayer: replayer)
  }

  func attach(to dispatcher: Dispatcher) { replayer.dispatcher = dispatcher }
  func replay() -> Promise<ReplayReport> { replayer.replay() }
  func noteSuccess() { replayer.replayIfAutomatic() }
  func cancelAll() { replayer.cancelAll() }

  /// Checks the call's preconditions, which cannot be stored, and then sends or stores its request.
  func submit(_ call: Call, through dispatcher: Dispatcher) -> NetworkPromise {
    let promise = dispatcher.queue.track(NetworkPromise(attachment: call.progress))
    promise.onSettle { _ in call.progress?.close() }
    do {
      try call.request.checkPreconditions()
      try accept(call, settling: promise, through: dispatcher)
    } catch {
      promise.reject(error.about(dispatcher.encoder.subject(of: call.request)))
    }
    promise.fail { dispatcher.pipeline.client.log($0) }
    guard !call.request.validators.isEmpty else { return promise }
    // Validators cannot be stored either, so they are applied here, whichever attempt the reply comes from.
    return promise.step { response in
      try call.request.validate(response)
      return response
    }
  }

  private func accept(_ call: Call, settling promise: NetworkPromise, through dispatcher: Dispatcher) throws {
    guard let repository = replayer.repository else {
      throw NetworkError(
        kind: .invalidRequest,
        reason:
          "the .\(call.request.storePolicy) policy needs a client with a name or a base URL, which tells "
          + "its stored requests from other clients'; set sessionConfiguration.name")
    }
    var request = call.request
    (request.preconditions, request.validators) = ([], [])
    request.idempotencyKey = request.idempotencyKey ?? UUID().uuidString
    let totals = try repository.store.totals()
    let submission = Submission(
      id: try repository.nextID(after: totals), request: request, call: call, promise: promise)
    let attempt = FirstAttempt(
      submission: submission, replayer: replayer, repository: repository, dispatcher: dispatcher)
    if request.storePolicy == .durable || totals.pending > 0 || replayer.isPaused {
      try attempt.storeAndReplay()
    } else {
      attempt.start()
    }
  }

  /// The one try that an `.offline` request gets before it is stored.
  ///
  /// Storing happens within the slot, so that in `.sync` mode the next request finds this one pending.
  private struct FirstAttempt: CallRecord {
    let submission: Submission
    let replayer: Replayer
    let repository: StoredRequestRepository
    let dispatcher: Dispatcher

    func start() {
      replayer.firstAttempts.begin(submission.id)
      let attempt = dispatcher.enqueue(submission.call.copy(with: submission.request), record: self)
      submission.promise.onCancel { attempt.cancel() }
      attempt.always { result in
        replayer.firstAttempts.end(submission.id)
        if case .failure(is Queued) = result { return }
        submission.promise.settle(result)
        if (try? result.get())?.isSuccess == true { replayer.replayIfAutomatic() }
      }
    }

    func storeAndReplay() throws {
      let request = try dispatcher.encoder.storable(submission.request)
      var waiting = submission
      waiting.caller = dispatcher.callerContext(for: submission.call)
      try replayer.deliver(waiting) { try repository.add(request, as: submission.id) }
    }

    func willSend() throws {
      let first = try repository.store.records(.pending, limit: 1).first
      guard replayer.isPaused || first.map({ $0.id < submission.id }) == true else { return }
      try storeAndReplay()
      throw Queued()
    }

    func didFinish(_ call: Call, with result: Result<Response, any Error>) -> Result<Response, any Error> {
      guard case .failure(let error) = result, !Task.isCancelled else { return result }
      guard var cause = error.ifNothingWasSent else { return .failure(error.asNotStored) }
      return Result {
        try repository.add(dispatcher.encoder.storable(submission.request), as: submission.id)
        replayer.noteStored()
        cause.isStored = true
        throw cause
      }
    }
  }
}

/// A request that the outbox has taken in, and the caller who waits for it.
struct Submission: Sendable {
  /// Its id in the store, whether or not it comes to be stored.
  let id: Int64
  let request: Request
  /// Has what cannot be stored: the context, the label, the mock and the progress reporter.
  let call: Call
  let promise: NetworkPromise
  var caller: CallerContext?
}

extension Error {
  /// Middleware may fail with the error of a request of its own, whose `isStored` says nothing about this request.
  fileprivate var asNotStored: any Error {
    guard var error = self as? NetworkError else { return self }
    error.isStored = false
    return error
  }

  /// This error, if it means that the network kept the request from reaching the server at all.
  fileprivate var ifNothingWasSent: NetworkError? {
    guard let error = asNetworkError, error.isTransient else { return nil }
    return !error.wasSent || error.isFromRefresh ? error : nil
  }
}
