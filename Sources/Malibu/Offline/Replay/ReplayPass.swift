import Foundation

/// One run through the pending entries, oldest first, until none is left or one has to wait.
struct ReplayPass {
  /// The entry that was read is no longer the one to send.
  private struct Superseded: Error {}

  /// Makes sure that the entry is still the one to send, since the wait for middleware and a slot can be long.
  private struct Attempt: CallRecord {
    let record: RequestRecord
    let replayer: Replayer
    let store: any RequestStore
    let hasBegun = Locked(false)

    func willSend() throws {
      guard !replayer.isPaused, try store.records(.pending, limit: 1).first == record else {
        throw Superseded()
      }
      hasBegun.withLock { $0 = true }
    }
  }

  let replayer: Replayer
  let repository: StoredRequestRepository
  let dispatcher: Dispatcher
  /// Whoever called `replay()`. An entry that has no waiting caller of its own gets their task-local values.
  private let caller: CallerContext?
  private(set) var report = ReplayReport()
  /// The entry whose attempt stopped the pass.
  private(set) var blocker: Int64?

  init(
    replayer: Replayer, repository: StoredRequestRepository, dispatcher: Dispatcher, caller: CallerContext?
  ) {
    self.caller = caller
    self.replayer = replayer
    self.repository = repository
    self.dispatcher = dispatcher
  }

  /// Throws only if the store fails or the task is cancelled.
  mutating func run() async throws {
    report.remaining = try repository.store.totals().pending
    // A process that stored an entry just before the claim was given back has left it to this one.
    while report.remaining > 0, report.interruption == nil {
      guard let release = try repository.store.claimReplay() else {
        report.interruption = .postponed("another process or client is replaying this store", wasSent: true)
        break
      }
      var hasFoundAny = false
      do {
        defer { release() }
        while report.interruption == nil,
          let record = try repository.store.records(.pending, limit: 1).first
        {
          hasFoundAny = true
          try await replay(record)
        }
      }
      report.remaining = try repository.store.totals().pending
      if !hasFoundAny { break }
    }
  }

  private mutating func replay(_ record: RequestRecord) async throws {
    try Task.checkCancellation()
    guard !replayer.isPaused else { return report.interruption = .postponed("the offline queue is paused") }
    guard let entry = repository.entry(from: record), try repository.hasFiles(of: entry, in: record)
    else {
      guard try repository.markDamaged(record) else { return }
      report.damaged.append(record.id)
      let error = NetworkError(kind: .storage, reason: "the stored request is damaged, and was set aside")
      replayer.takeWaiter(for: record.id)?.promise.reject(error)
      return
    }
    // An earlier request may yet be stored, and would then be first in line.
    if try await replayer.firstAttempts.waitForAny(before: record.id) { return }
    let attempt = Attempt(record: record, replayer: replayer, store: repository.store)
    let response: Response
    do {
      response = try await send(entry, as: attempt)
    } catch is Superseded {
      return
    } catch {
      if error is CancellationError { throw error }
      return stop(
        at: entry,
        because: error as? NetworkError
          ?? .postponed("the attempt failed", by: error, wasSent: attempt.hasBegun.value)
      )
    }
    try await settle(entry, storedAs: record, with: response)
  }

  private func send(_ entry: StoredRequest, as attempt: Attempt) async throws -> Response {
    let waiter = replayer.waiter(for: entry.id)
    var request = entry.request
    if let given = waiter?.request { (request.context, request.label) = (given.context, given.label) }
    let call = waiter?.call.copy(with: request) ?? dispatcher.makeCall(request, mock: nil)
    call.purpose = .replay
    call.mock = call.mock ?? dispatcher.hooks.mocks?.proposal(for: request)
    let start: @Sendable () -> NetworkPromise = { [dispatcher] in dispatcher.enqueue(call, record: attempt) }
    return try await (await (waiter == nil ? caller : waiter?.caller)?.start(start) ?? start()).value
  }

  private mutating func settle(_ entry: StoredRequest, storedAs sent: RequestRecord, with response: Response)
    async throws
  {
    let outcome = ReplayReport.Outcome(id: entry.id, statusCode: response.statusCode)
    let attempts = min(entry.attempts, .max - 1) + 1
    switch DeliveryOutcome(response) {
    case .delivered:
      do {
        try await DeliveryScope.run(for: replayer) { [replayer] in
          try await replayer.onDelivery?(entry, response)
        }
      } catch {
        try Task.checkCancellation()
        return stop(at: entry, because: .postponed("onDelivery failed", by: error, wasSent: true))
      }
      try repository.remove(entry.id, because: .delivered)
      report.delivered.append(outcome)
    case .tryLater(let isCounted) where !isCounted || attempts < replayer.maxAttempts:
      if isCounted { try repository.store.change(entry.id) { $0?.attempts = attempts } }
      let reason = "the status is \(response.statusCode)"
      return stop(
        at: entry, because: NetworkError(kind: .unacceptableStatusCode, reason: reason, response: response))
    case .refused, .tryLater:
      let reply = try Archive.reply(from: response)
      let isFailed = try repository.update(entry.id, announcing: .failed) { record in
        (record.state, record.attempts, record.reply) = (.failed, attempts, reply)
        // A replacement has not been refused: it has not been sent yet.
        return record.content == sent.content
      }
      guard isFailed else { return }
      report.failed.append(outcome)
    }
    replayer.takeWaiter(for: entry.id)?.promise.resolve(response)
  }

  private mutating func stop(at entry: StoredRequest, because cause: NetworkError) {
    var cause = cause
    var request = entry.request
    request.label = replayer.waiter(for: entry.id)?.request.label
    cause.subject = dispatcher.encoder.subject(of: request)
    cause.isStored = true
    (report.interruption, blocker) = (cause, entry.id)
    replayer.events.send(.postponed, entry.id)
  }
}

extension NetworkError {
  /// The error of a stored request that has to wait for a reason other than its own attempt.
  static func postponed(
    _ reason: String, kind: Kind = .unreachable, by cause: (any Error)? = nil, wasSent: Bool = false
  )
    -> NetworkError
  {
    let detail = cause.map { ": " + (($0 as? NetworkError)?.reason ?? "\($0)") } ?? ""
    var error = NetworkError(kind: kind, reason: reason + detail, underlyingError: cause, wasSent: wasSent)
    error.isStored = true
    return error
  }
}
