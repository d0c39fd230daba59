import Foundation
import MalibuStorage

/// One attempt at a claim: it sends the entries, and works out what the answer means for each.
final class Delivery: Sendable {
  /// Stops a request that is no longer the one to send.
  private struct Withdrawn: Error {}

  private enum Stage {
    /// It waits for middleware, a slot or a token, and can still be withdrawn.
    case waiting
    case sending, withdrawn, ended
  }

  private struct State {
    var stage = Stage.waiting
    var leaseEnd: Instant
    var task: Task<Void, Never>?
    var isCancelled: Bool = false
    var isRepeatedAtOnce: Bool = false
  }

  let claim: Claim
  /// Resolved once its result waits to be settled.
  let hasEnded = Promise<Void>()
  private let outbox: Outbox
  private let state: Locked<State>

  init(_ claim: Claim, of outbox: Outbox, leasedUntil leaseEnd: Instant) {
    self.claim = claim
    self.outbox = outbox
    state = Locked(State(leaseEnd: leaseEnd))
  }

  func start() {
    let task = Workers.startTask { [self] in
      let settlement = await run()
      let isWithdrawn = state.withLock { state in
        state.task = nil
        return exchange(&state.stage, with: .ended) == .withdrawn
      }
      if !isWithdrawn { end(with: settlement) }
    }
    let isCancelled = state.withLock { state in
      if state.stage != .ended { state.task = task }
      return state.isCancelled
    }
    if isCancelled { task.cancel() }
  }

  func cancel() {
    let task = state.withLock { state in
      state.isCancelled = true
      return state.task
    }
    task?.cancel()
  }

  /// Gives the lane back at once if nothing has been sent, so that its entries can be changed.
  func withdraw() {
    let isInTime = state.withLock { state in
      guard state.stage == .waiting else { return false }
      state.stage = .withdrawn
      return true
    }
    guard isInTime else { return }
    cancel()
    end(with: Settlement(claim: claim))
  }

  func extendLease(to end: Instant) { state.withLock { $0.leaseEnd = end } }

  /// Another worker may be sending the same entries by now.
  func cancelIfLeaseHasEnded() { if state.withLock({ $0.leaseEnd < .now }) { cancel() } }

  func repeatAtOnceIfItFails() { state.withLock { $0.isRepeatedAtOnce = true } }

  private func end(with given: Settlement) {
    var settlement = given
    settlement.isRepeatedAtOnce = state.withLock { $0.isRepeatedAtOnce }
    outbox.update { state in
      state.worker.results.append(settlement)
      outbox.scheduleSettling(&state)
    }
    hasEnded.resolve()
  }

  private func run() async -> Settlement {
    var settlement = Settlement(claim: claim)
    guard let head = claim.entries.first else { return settlement }
    let (sender, earlier) = outbox.state.withLock { state in
      let earlier = state.firstAttempts[claim.lane.name]?.first { $0.key < head.id }?.value
      return (state.waiters[head.id]?.send ?? state.replays.first?.send, earlier)
    }
    // An earlier `.offline` request may yet be stored ahead of these, so the lane is looked at again after that.
    if let earlier {
      try? await earlier.transform { $0 }.value
      return settlement
    }
    let bodies = head.notes.batch == nil ? [] : claim.entries.map(\.batchBody)
    guard let first = outbox.describe(head), hasFiles(first, of: head), !bodies.contains(nil) else {
      settlement.damaged = claim.entries[bodies.firstIndex(of: nil) ?? 0].id
      return settlement
    }
    let request: Request
    do {
      request = try self.request(startingWith: first, bodies: bodies.compactMap { $0 })
    } catch {
      return unsendable(because: error)
    }
    let checkAccount = outbox.condition(forSendingAs: claim.lane.signIn)
    let outgoing = Outgoing(id: first.id, request: request, signIn: claim.lane.signIn, trace: first.trace) {
      [self] in
      try checkAccount?()
      try willSend()
    }
    if let sender { return await judge(sender(outgoing), first: first) }
    guard let client = outbox.client else { return settlement }
    return await judge(client.send(outgoing), first: first)
  }

  /// The wait for middleware, a slot or a token can be long, so this makes sure that the request is still wanted.
  private func willSend() throws {
    let isPaused = outbox.state.withLock { $0.isPaused }
    let now =
      claim.entries.first?.notes.expiry == nil
      ? -.infinity : outbox.clock.now.storableSeconds + claim.clockOffset
    let hasExpired = claim.entries.allSatisfy { $0.hasExpired(at: now) }
    try state.withLock { state in
      guard state.leaseEnd > .now,
        state.stage == .sending || (state.stage == .waiting && !isPaused && !hasExpired)
      else { throw Withdrawn() }
      state.stage = .sending
    }
  }

  private func request(startingWith first: StoredRequest, bodies: [Data]) throws -> Request {
    var request = first.request
    guard let name = request.delivery.batch else { return request }
    let batching = try outbox.configuration.batching(named: name)
    request.body = .data(try batching.encode(bodies))
    request.contentType = batching.contentType
    request.idempotencyKey = claim.batchKey
    return request
  }

  /// Whether the copies are all there, at the size that they were stored with.
  private func hasFiles(_ stored: StoredRequest, of entry: Entry) -> Bool {
    var size: Int64 = 0
    for file in stored.request.files {
      // Not opened, so that a copy which cannot be read for the moment only fails this attempt.
      var status = stat()
      guard stat(file.path, &status) == 0 else { return errno != ENOENT && errno != ENOTDIR }
      size += Int64(status.st_size)
    }
    return size == entry.notes.fileSize
  }

  // MARK: What the attempt means

  private func settlement(_ outcome: DeliveryOutcome, _ error: NetworkError?) -> Settlement {
    Settlement(claim: claim, outcomes: claim.entries.map { _ in outcome }, error: error)
  }

  /// A batch whose encoder throws is halved as a refused one is. A missing encoder may be there next time.
  private func unsendable(because thrown: any Error) -> Settlement {
    let hasEncoder =
      claim.entries.first?.notes.batch.flatMap { outbox.configuration.batching[$0.name] } != nil
    return settlement(
      hasEncoder ? .fail : .retry,
      .postponed("its batch cannot be encoded", kind: .invalidRequest, by: thrown))
  }

  private func judge(_ attempt: Attempt, first: StoredRequest) async -> Settlement {
    var settlement: Settlement
    switch attempt.result {
    case .success(let response):
      settlement = await judge(response, in: attempt, first: first)
    case .failure(let error):
      if let head = attempt.unreadHead, !isAboutMembers(head), let known = error.asNetworkError {
        settlement = await judge(head, in: attempt, first: first)
        settlement.isBodyUnread = true
        settlement.error = settlement.error ?? known
      } else {
        settlement = judge(error, in: attempt)
      }
    }
    settlement.uploadOffset = attempt.uploadOffset
    if settlement.outcomes == [.delivered] { settlement.finishedUpload = attempt.finishedUpload }
    return settlement
  }

  private func judge(_ thrown: any Error, in attempt: Attempt) -> Settlement {
    let hasBegun = state.withLock { $0.stage == .sending }
    let known = thrown.asNetworkError
    guard !Task.isCancelled, !(thrown is Withdrawn), !thrown.isSignInChange else {
      let wasSent = hasBegun && (Task.isCancelled || attempt.sends > 0)
      return Settlement(claim: claim, arrival: wasSent ? .unknown : .unchanged)
    }
    let error = known ?? .postponed("the attempt failed", by: thrown, wasSent: hasBegun)
    let wasSent = attempt.sends > 0 || (hasBegun && error.wasSent && !attempt.isForToken)
    // Waiting would hold up the lane for good.
    let isRefused =
      error.kind == .addressRefused && !attempt.isForToken
      && !(error.underlyingError is AddressPolicy.HiddenAddress)
    var settlement = settlement(isRefused ? .fail : .retry, error)
    settlement.arrival = wasSent ? .unknown : .unchanged
    guard !attempt.isUnsendable, !wasSent || attempt.isForToken || (known == nil && attempt.sends == 0) else {
      return settlement
    }
    settlement.counting = .never
    settlement.cause = error.kind == .tls || known?.isTransient ?? false ? .unreachable : .declined
    return settlement
  }

  private func judge(_ response: Response, in attempt: Attempt, first: StoredRequest) async -> Settlement {
    let status = response.statusCode
    let isDeclined = DeliveryOutcome.declined.contains(status)
    let isRepeatedWithin = attempt.sends > (isDeclined ? 0 : 1)
    // Otherwise one bad member would fail a whole batch that has merely met a busy server.
    let rulesOutEarlier =
      (claim.entries.first?.notes.wasOnlyBusy ?? false) && DeliveryOutcome.refusingContent.contains(status)
    let wasInDoubt = (first.mayHaveArrived && !rulesOutEarlier) || isRepeatedWithin
    let (onDelivery, isAwaited) = outbox.state.withLock { ($0.onDelivery, $0.waiters.wait(in: claim.lane)) }
    let members =
      onDelivery == nil && outbox.configuration.classify == nil ? [] : members(startingWith: first)
    var settlement = Settlement(claim: claim, response: response, status: status)
    let chosen = classify(response, for: members, first: first)
    let isUnexplained = isAboutMembers(response) && chosen.allSatisfy { $0 == nil }
    let usual = isUnexplained ? .hold : DeliveryOutcome(response, mayHaveArrived: wasInDoubt)
    settlement.outcomes = chosen.map { $0 ?? usual }
    let isDecided = settlement.outcomes.contains { $0 != .retry } && !isUnexplained
    if isDecided, response.isSuccess || (response.isClientError && !wasInDoubt) {
      settlement.arrival = .known
    } else {
      settlement.arrival = .unknown
      if isDeclined, !isRepeatedWithin { settlement.arrival = .unchanged }
      if status == 503, !isRepeatedWithin { settlement.arrival = .unlikely }
      // What may have arrived in a batch can only be sent again in that batch.
      if Set(settlement.outcomes).count > 1 { settlement.outcomes = claim.entries.map { _ in .retry } }
    }
    if settlement.outcomes.contains(where: { $0 != .delivered }) {
      explain(response, isUnexplained: isUnexplained, in: &settlement)
    } else if !isAwaited {
      // Freeing responses here, one by one, is cheaper than in the committing thread, which all lanes wait for.
      settlement.response = nil
    }
    guard let onDelivery else { return settlement }
    do {
      try await DeliveryScope.run(for: outbox) {
        for (member, outcome) in zip(members, settlement.outcomes) where outcome == .delivered {
          if let member { try await onDelivery(member, response) }
        }
      }
    } catch {
      settlement = self.settlement(.retry, .postponed("onDelivery failed", by: error, wasSent: true))
      settlement.arrival = .unknown
      if Task.isCancelled { settlement.outcomes = [] }
    }
    return settlement
  }

  private func members(startingWith first: StoredRequest) -> [StoredRequest?] {
    guard first.request.delivery.batch != nil else { return [first] }
    return claim.entries.enumerated().map { index, entry in
      var member = outbox.describe(entry)
      member?.indexInBatch = index
      return member
    }
  }

  /// A 207 says in its body which members of a batch it refuses, in a form that only the app knows.
  private func isAboutMembers(_ response: Response) -> Bool {
    response.statusCode == 207 && claim.entries.first?.notes.batch != nil
  }

  /// For each entry, what the app says that the response means, if it says anything.
  private func classify(_ response: Response, for members: [StoredRequest?], first: StoredRequest)
    -> [DeliveryOutcome?]
  {
    guard let classify = outbox.configuration.classify else { return claim.entries.map { _ in nil } }
    // A rule such as "409 means that the server has it" would drop an upload of which the server has a part.
    let isPartial = first.request.resumableFile != nil && !response.isSuccess
    return members.map { member in
      let chosen = member.flatMap { classify($0, response) }
      return isPartial && chosen == .delivered ? nil : chosen
    }
  }

  private func explain(_ response: Response, isUnexplained: Bool, in settlement: inout Settlement) {
    let status = response.statusCode
    var reason = "the status is \(status)"
    if status == 303 {
      reason +=
        ", which may mean success or a sign-in page; if it means success, return .delivered from offline.classify"
    } else if isUnexplained {
      reason +=
        ", which may refuse some members of the batch; have offline.classify say what it means for each"
    }
    settlement.error = NetworkError(kind: .unacceptableStatusCode, reason: reason, response: response)
    settlement.retryAfter = response.headers.retryAfter(status: status, now: outbox.clock.now)
    // A user who is signed out, of the API or of the network, must not lose their writes to the failed list.
    if status == 401 || status == 511 {
      settlement.cause = .declined
      settlement.counting = .never
    } else if status == 429 || status == 503 {
      settlement.cause = .busy
      settlement.counting = .ifLimited
    }
  }
}
