import Foundation

/// One run through the pending entries, oldest first, until none is left or one has to wait.
struct ReplayPass {
  /// The entry that was read is no longer the one to send.
  private struct Superseded: Error {}

  let replayer: Replayer
  let ledger: Ledger
  let courier: any Courier
  private(set) var report = ReplayReport()
  /// The entry whose attempt stopped the pass.
  private(set) var blocker: Int64?

  init(replayer: Replayer, ledger: Ledger, courier: any Courier) {
    self.replayer = replayer
    self.ledger = ledger
    self.courier = courier
  }

  /// Throws only if the store fails or the task is cancelled.
  mutating func run() async throws {
    report.remaining = try ledger.store.totals().pending
    // A process that stored an entry just before the claim was given back has left it to this one.
    while report.remaining > 0, report.interruption == nil {
      guard let release = try ledger.store.claimReplay() else {
        report.interruption = .postponed("another process or client is replaying this store", wasSent: true)
        break
      }
      var hasFoundAny = false
      do {
        defer { release() }
        while report.interruption == nil,
          let record = try ledger.store.records(.pending, limit: 1).first
        {
          hasFoundAny = true
          try await replay(record)
        }
      }
      report.remaining = try ledger.store.totals().pending
      if !hasFoundAny { break }
    }
  }

  private mutating func replay(_ record: RequestRecord) async throws {
    try Task.checkCancellation()
    guard !replayer.isPaused else { return report.interruption = .postponed("the offline queue is paused") }
    guard let entry = ledger.entry(from: record), try ledger.hasFiles(of: entry, in: record)
    else {
      guard try ledger.setAside(record) else { return }
      report.damaged.append(record.id)
      let error = NetworkError(kind: .storage, reason: "the stored request is damaged, and was set aside")
      replayer.takeWaiter(for: record.id)?.promise.reject(error)
      return
    }
    // An earlier request may yet be stored, and would then be first in line.
    if try await replayer.firstAttempts.waitForAny(before: record.id) { return }
    let hasLeft = Locked(false)
    let response: Response
    do {
      response = try await send(entry, storedAs: record) { hasLeft.withLock { $0 = true } }
    } catch is Superseded {
      return
    } catch {
      if error is CancellationError { throw error }
      return stop(
        at: entry,
        because: error as? NetworkError ?? .postponed("the attempt failed", by: error, wasSent: hasLeft.value)
      )
    }
    try await settle(entry, storedAs: record, with: response)
  }

  private func send(
    _ entry: StoredRequest, storedAs record: RequestRecord, onLeaving: @escaping @Sendable () -> Void
  ) async throws -> Response {
    let role = CourierRole(isReplay: true, context: replayer.context(for: entry.id))
    return try await courier.send(entry.request, as: role) { [ledger, replayer] exchange in
      // The wait for middleware and a slot can be long, and the store may have been edited meanwhile.
      guard !replayer.isPaused, try ledger.store.records(.pending, limit: 1).first == record else {
        throw Superseded()
      }
      onLeaving()
      return try await exchange()
    }.value
  }

  private mutating func settle(_ entry: StoredRequest, storedAs sent: RequestRecord, with response: Response)
    async throws
  {
    let outcome = ReplayReport.Outcome(id: entry.id, statusCode: response.statusCode)
    let attempts = min(entry.attempts, .max - 1) + 1
    switch Verdict(response) {
    case .delivered:
      do {
        try await DeliveryScope.run(for: replayer) { [replayer] in
          try await replayer.onDelivery?(entry, response)
        }
      } catch {
        try Task.checkCancellation()
        return stop(at: entry, because: .postponed("onDelivery failed", by: error, wasSent: true))
      }
      try ledger.remove(entry.id, because: .delivered)
      report.delivered.append(outcome)
    case .tryLater(let isCounted) where !isCounted || attempts < replayer.maxAttempts:
      if isCounted { try ledger.store.change(entry.id) { $0?.attempts = attempts } }
      let reason = "the status is \(response.statusCode)"
      return stop(
        at: entry, because: NetworkError(kind: .unacceptableStatusCode, reason: reason, response: response))
    case .refused, .tryLater:
      let reply = try Archive.reply(from: response)
      let isFailed = try ledger.update(entry.id, announcing: .failed) { record in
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
    cause.subject = courier.subject(of: entry.request)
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
