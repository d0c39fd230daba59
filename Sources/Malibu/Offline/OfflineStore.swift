import Foundation

/// A client's stored requests, and the controls for their delivery.
///
/// Methods that throw work on the store before they return, and fail with `.storage`.
public final class OfflineStore: Sendable {
  /// Something that this client did to its store.
  public struct Event: Sendable, Equatable {
    /// What happened. Later versions may add kinds.
    public struct Kind: Hashable, Sendable, CustomStringConvertible {
      /// The kind's name.
      public let description: String

      /// A request was added.
      public static let stored = Kind(description: "stored")
      /// It was delivered, and is gone from the store.
      public static let delivered = Kind(description: "delivered")
      /// It could not be delivered now, and stays first in line.
      public static let postponed = Kind(description: "postponed")
      /// It moved to the failed list.
      public static let failed = Kind(description: "failed")
      /// It cannot be read, and was set aside.
      public static let damaged = Kind(description: "damaged")
      /// It was replaced.
      public static let replaced = Kind(description: "replaced")
      /// It moved from the failed list back into line.
      public static let retried = Kind(description: "retried")
      /// It was removed.
      public static let removed = Kind(description: "removed")
      /// A whole list was cleared.
      public static let cleared = Kind(description: "cleared")
    }

    /// What happened.
    public let kind: Kind

    /// The entry that it happened to; `nil` for `.cleared`.
    public let id: StoredRequest.ID?
  }

  private let replayer: Replayer

  init(replayer: Replayer) { self.replayer = replayer }

  /// The requests that wait to be delivered, oldest first.
  public func pending(limit: Int = .max) throws -> [StoredRequest] {
    try replayer.repository?.entries(.pending, limit: limit) ?? []
  }

  /// The requests that the server refused, oldest first.
  public func failed(limit: Int = .max) throws -> [StoredRequest] {
    try replayer.repository?.entries(.failed, limit: limit) ?? []
  }

  /// The records that a replay could not read, or whose files were gone.
  public func damaged(limit: Int = .max) throws -> [RequestRecord] {
    try replayer.repository?.store.records(.damaged, limit: limit) ?? []
  }

  /// How many entries and bytes there are, without reading them.
  public func totals() throws -> StoreTotals { try replayer.repository?.store.totals() ?? StoreTotals() }

  /// Removes an entry from any list, and cancels its promise. One that is being sent may still arrive.
  /// - Returns: Whether there was such an entry.
  @discardableResult
  public func remove(_ id: StoredRequest.ID) throws -> Bool {
    try replayer.withdraw([id]) { try replayer.repository?.remove(id, because: .removed) ?? false }
  }

  /// Puts `request` in an entry's place, under the same `Idempotency-Key` unless it has its own.
  ///
  /// It is too late for an entry that is being sent, if that delivery succeeds.
  /// - Returns: Whether there was such an entry.
  @discardableResult
  public func replace(_ id: StoredRequest.ID, with request: Request) throws -> Bool {
    guard let dispatcher = replayer.dispatcher else {
      throw NetworkError(kind: .invalidRequest, reason: "the client of this offline store has been released")
    }
    return try replayer.repository?.replace(id, with: dispatcher.encoder.storable(request)) ?? false
  }

  /// Moves a failed entry back to its old place in line, for the next replay.
  /// - Returns: Whether there was such a failed entry.
  @discardableResult
  public func retry(_ id: StoredRequest.ID) throws -> Bool {
    let wasFailed = try replayer.repository?.update(id, announcing: .retried) { record in
      defer { (record.state, record.attempts, record.reply) = (.pending, 0, nil) }
      return record.state == .failed
    }
    if wasFailed == true { replayer.replayIfAutomatic() }
    return wasFailed ?? false
  }

  /// Removes every entry in these lists, by default all, and cancels the promises of pending ones.
  public func removeAll(_ states: [RequestRecord.State] = RequestRecord.State.allCases) throws {
    for state in states {
      try replayer.withdraw(state == .pending ? replayer.waitingIDs : []) {
        try replayer.repository?.store.removeAll(state)
        return true
      }
    }
    replayer.repository?.sweep()
    replayer.events.send(.cleared, nil)
  }

  /// While this is `true`, requests with a store policy are stored and not sent. It lasts for this client only.
  public var isPaused: Bool {
    get { replayer.isPaused }
    set { replayer.isPaused = newValue }
  }

  /// What this client does to the store from now on. Each reading gives a new sequence.
  public var events: AsyncStream<Event> { replayer.events.listen() }

  /// Called for each delivery, and finishes before that entry is removed and the next is sent.
  ///
  /// It holds no slot, so it may make requests and edit the store. If it throws, the entry is kept.
  public var onDelivery: (@Sendable (StoredRequest, Response) async throws -> Void)? {
    get { replayer.onDelivery }
    set { replayer.onDelivery = newValue }
  }

  /// Replays now, after any request succeeds, and after a back-off whenever entries have to wait.
  ///
  /// Call it at start-up, once the client has its hooks and credentials.
  public func startAutomaticReplay(backoff: Backoff = Backoff(initial: 1, maximum: 300)) {
    replayer.setAutomatic(backoff)
  }

  /// Leaves replaying to `replay()` and to new requests again.
  public func stopAutomaticReplay() { replayer.setAutomatic(nil) }
}

extension Broadcast<OfflineStore.Event> {
  func send(_ kind: OfflineStore.Event.Kind, _ id: Int64?) { send(OfflineStore.Event(kind: kind, id: id)) }
}
