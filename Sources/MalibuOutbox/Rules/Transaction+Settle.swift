import Foundation

/// What an attempt has shown about the entries of a claim.
struct Settlement: Sendable {
  /// Whether the server has acted on the request.
  enum Arrival: Sendable {
    /// This attempt has changed nothing there.
    case unchanged
    case unknown
    /// A 503, which a proxy may also give for a request that it has passed on.
    case unlikely
    /// The server has said what became of each entry, whatever earlier attempts did.
    case known
  }

  /// When a failed attempt brings an entry closer to the failed list.
  enum Counting: Sendable {
    case never
    /// Only under a `maxAttempts` that the user has set.
    case ifLimited
    case always
  }

  let claim: Claim
  /// One for each entry, or none if the attempt was given up without a result.
  var outcomes: [DeliveryOutcome] = []
  var arrival = Arrival.unchanged
  /// It is left out if it has delivered every entry and no caller waits for it.
  var response: Response?
  /// The status of the reply, if there was one.
  var status: Int?
  /// Why entries were not delivered, or why the body of the response that delivered them could not be read.
  var error: NetworkError?
  /// Whether the response is only the head of a reply whose body could not be read.
  var isBodyUnread: Bool = false
  var cause = Wait.Cause.failed
  var counting = Counting.always
  var retryAfter: TimeInterval?
  /// The entry that could not be read, so that nothing was sent.
  var damaged: Entry.ID?
  /// The highest offset that a resumable upload has reached.
  var uploadOffset: Int64?
  /// The resume record of a finished upload, to be removed after its entry.
  var finishedUpload: String?
  /// Whether `replay()` was called during the attempt, and is owed one that begins after that.
  var isRepeatedAtOnce: Bool = false
}

/// Ending attempts.
extension Transaction {
  private static let defaultAttempts: Int = 100
  private static let defaultPatience: TimeInterval = 3 * 86_400
  /// How much of a reply's body is kept. That of a waiting entry is read at each of its turns.
  private static let refusalLimit: Int = 1 << 20
  private static let lastReplyLimit: Int = 16 << 10

  /// Records the results, and ends their leases. It ignores one whose lease has changed hands.
  func settle(_ settlements: [Settlement]) throws {
    try load(settlements.flatMap { [$0.claim.lane, $0.claim.origin] })
    let current = try entries(settlements.flatMap { $0.claim.entries.map(\.id) })
    let entriesByID = Dictionary(current.map { ($0.id, $0) }) { first, _ in first }
    let unexplained = Failure(NetworkError(kind: .invalidResponse), at: now)
    for settlement in settlements {
      guard var lane = try lane(settlement.claim.lane), lane.record.lease == settlement.claim.lease else {
        continue
      }
      let failure = settlement.error.map { Failure($0, at: now) } ?? unexplained
      let isLastForAll = settlement.claim.entries.allSatisfy { isOnLastAttempt(entriesByID[$0.id] ?? $0) }
      var isPostponed = false
      for (index, claimed) in settlement.claim.entries.enumerated() {
        guard var entry = entriesByID[claimed.id], entry.state == .pending else { continue }
        entry.record.content = claimed.record.content
        let stays = try settle(entry, at: index, by: settlement, failure: failure, isLastForAll: isLastForAll)
        guard stays, !isPostponed else { continue }
        isPostponed = true
        // The back-off is this entry's, though members ahead of it may have gone.
        lane.record.head = entry.id
      }
      if settlement.outcomes.contains(.retry) {
        if !settlement.isRepeatedAtOnce || settlement.retryAfter != nil {
          try postpone(&lane, settlement.cause, failure, retryAfter: settlement.retryAfter)
        }
        if !isPostponed, settlement.retryAfter == nil { lane.notes.wait = nil }
      } else if settlement.status != nil {
        lane.notes.wait = nil
        try noteAnswer(from: settlement.claim.origin)
      }
      // An attempt that was given up may have been an early one, which the lane has then not had.
      if settlement.outcomes.isEmpty { eagerLanes.insert(lane.key) }
      try release(lane)
    }
  }

  /// Records that the entry may have arrived, alone or in a batch that must now be repeated as it was.
  func noteDoubt(in entry: inout Entry, batchKey: String?, wasBusy: Bool = false) throws {
    entry.notes.wasOnlyBusy = wasBusy && (entry.notes.wasOnlyBusy || !entry.notes.mayHaveArrived)
    entry.notes.mayHaveArrived = true
    try noteSent(entry.id, forValueOf: entry)
    guard let batchKey, entry.notes.batchKey == nil else { return }
    entry.notes.batchKey = batchKey
    link(entry.id, to: Entry.tag(forBatch: batchKey))
  }

  func clearDoubt(in entry: inout Entry) {
    entry.notes.mayHaveArrived = false
    entry.notes.wasOnlyBusy = false
    if let key = entry.notes.batchKey.take() { unlink(entry.id, from: Entry.tag(forBatch: key)) }
  }

  /// Gives whether the entry stays to be sent again after a back-off.
  private func settle(
    _ given: Entry, at index: Int, by settlement: Settlement, failure: Failure, isLastForAll: Bool
  ) throws -> Bool {
    var entry = given
    let outcome = settlement.outcomes.dropFirst(index).first
    if outcome == .delivered {
      entry.notes.status = settlement.status
      try deliver(entry)
      return false
    }
    switch settlement.arrival {
    case .unchanged: break
    case .unknown: try noteDoubt(in: &entry, batchKey: settlement.claim.batchKey)
    case .unlikely: try noteDoubt(in: &entry, batchKey: settlement.claim.batchKey, wasBusy: true)
    case .known: clearDoubt(in: &entry)
    }
    guard let outcome else {
      if entry.id == settlement.damaged { try setAside(entry) } else { try save(&entry) }
      return false
    }
    let count = settlement.claim.entries.count
    let isAboutEachMember = settlement.response?.isSuccess ?? false || Set(settlement.outcomes).count > 1
    if outcome != .retry, count > 1, !entry.notes.mayHaveArrived, !isAboutEachMember {
      // The batch was refused as a whole, so its halves are tried until the entry at fault goes alone.
      entry.notes.batchLimit = (count + 1) / 2
      try save(&entry)
      return false
    }
    // Regaining bytes that the server has lost is no progress, or the attempts might never end.
    let hasAdvanced = settlement.uploadOffset ?? 0 > entry.notes.uploadOffset ?? 0
    if hasAdvanced { entry.notes.uploadOffset = settlement.uploadOffset }
    let isCounted = outcome != .retry || (!hasAdvanced && counts(settlement.counting))
    if isCounted {
      entry.notes.attempts = min(entry.notes.attempts, .max - 1) + 1
      entry.notes.failingSince = entry.notes.failingSince ?? now
    }
    // A batch that may have arrived is given up whole, though its members may have had different attempts before.
    let isLast = entry.notes.batchKey == nil ? isOnLastAttempt(given) : isLastForAll
    let isKept = outcome == .retry && !(isCounted && isLast)
    if let response = settlement.response {
      let limit = (isKept ? Self.lastReplyLimit : Self.refusalLimit) / count
      entry.reply = StoredRequest.Refusal(response, limit: limit)
      entry.notes.isRefused = outcome != .retry && (settlement.arrival == .known || response.isClientError)
    }
    guard isKept else {
      try fail(entry, failure, holding: outcome == .hold)
      return false
    }
    entry.notes.failure = failure
    try save(&entry)
    try note(.postponed, entry)
    return true
  }

  private func counts(_ counting: Settlement.Counting) -> Bool {
    counting == .always || (counting == .ifLimited && policy.configuration.maxAttempts != nil)
  }

  /// Whether one more counted failure gives the entry up.
  private func isOnLastAttempt(_ entry: Entry) -> Bool {
    if let limit = policy.configuration.maxAttempts { return entry.notes.attempts >= max(limit, 1) - 1 }
    return entry.notes.attempts >= Self.defaultAttempts - 1
      && now - (entry.notes.failingSince ?? now) >= Self.defaultPatience
  }
}

extension Response {
  /// Whether it says that the request was not applied, which a redirect or a 5xx does not.
  var isClientError: Bool { (400..<500).contains(statusCode) }
}
