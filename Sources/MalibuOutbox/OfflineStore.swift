import Foundation

/// A client's stored requests, and the controls for their delivery.
///
/// Methods that throw work on the store before they return, and fail with `.storage`. In async code, call them within
/// ``perform(_:)`` if the store is in a database server.
public final class OfflineStore: Sendable {
  /// Something that this client did to its store.
  public struct Event: Sendable, Equatable {
    /// What happened. Later versions may add kinds.
    public struct Kind: Hashable, Sendable, CustomStringConvertible {
      /// The kind's name.
      public let description: String

      /// A request was added.
      public static let stored = Kind(description: "stored")
      /// An attempt to deliver it has begun.
      public static let sending = Kind(description: "sending")
      /// It was delivered, and is gone from the store.
      public static let delivered = Kind(description: "delivered")
      /// It could not be delivered now, and stays first in its lane.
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
      /// It was dropped for a later request with the same `delivery.supersedes`.
      public static let superseded = Kind(description: "superseded")
      /// It was another sign-in's or an earlier client's, and is this one's now.
      public static let adopted = Kind(description: "adopted")
      /// A whole list was cleared.
      public static let cleared = Kind(description: "cleared")
    }

    /// What happened.
    public let kind: Kind

    /// The id of the entry that it happened to; `nil` for `.cleared`.
    public let id: StoredRequest.ID?

    /// That entry as the change has left it, or as it was before it went; `nil` if it cannot be read.
    public let entry: StoredRequest?

    /// Whether the same thing has happened to the same entry.
    public static func == (left: Event, right: Event) -> Bool {
      left.kind == right.kind && left.id == right.id
    }
  }

  package let outbox: Outbox

  package init(outbox: Outbox) { self.outbox = outbox }

  /// Runs `work` on a thread that may wait for the store, and suspends the caller meanwhile.
  ///
  ///     let failed = try await api.offlineStore.perform { try $0.failed() }
  ///
  /// It is not a transaction. If the task is cancelled before `work` begins, that is skipped.
  @discardableResult
  public func perform<Value: Sendable>(_ work: @escaping @Sendable (OfflineStore) throws -> Value)
    async throws -> Value
  {
    try await outbox.blockingWork.run { try work(self) }
  }

  /// The requests that wait to be delivered, oldest first. `lastFailure` says why one waits.
  /// - Parameters:
  ///   - lane: Only those in this lane.
  ///   - account: Only those that were stored under this ``account``.
  ///   - id: Only later ones. Pass the last id of a page to get the next.
  ///   - limit: The most to return.
  public func pending(
    lane: String? = nil, account: String? = nil, after id: StoredRequest.ID? = nil, limit: Int = .max
  ) throws -> [StoredRequest] {
    try outbox.entries(.pending, lane: lane, account: account, after: id, limit: limit)
  }

  /// The requests that were refused, have expired or have lost a parent, selected as for ``pending(lane:account:after:limit:)``.
  public func failed(
    lane: String? = nil, account: String? = nil, after id: StoredRequest.ID? = nil, limit: Int = .max
  ) throws -> [StoredRequest] {
    try outbox.entries(.failed, lane: lane, account: account, after: id, limit: limit)
  }

  /// The records that a replay could not read, or whose files were gone.
  public func damaged(after id: StoredRequest.ID? = nil, limit: Int = .max) throws -> [RequestRecord] {
    try outbox.read { try $0.page(of: .damaged, after: id ?? .min, limit: limit).map(\.record) } ?? []
  }

  /// The request with this id, in whichever list, or `nil` if it is gone or cannot be read.
  public func entry(_ id: StoredRequest.ID) throws -> StoredRequest? { try outbox.entry(id) }

  /// How many entries and bytes there are, without reading them.
  public func totals() throws -> StoreTotals { try outbox.totals() }

  /// Removes an entry from any list, and cancels its promise.
  ///
  /// The entries that name it in `delivery.after` move to the failed list.
  /// - Parameters:
  ///   - id: The entry.
  ///   - force: Removes it even if it may have arrived, and then the rest of its batch too.
  /// - Returns: `false` if it is too late, and nothing has changed: the entry is gone or being sent, or it may have
  ///   arrived and is pending or in a batch.
  @discardableResult
  public func remove(_ id: StoredRequest.ID, force: Bool = false) throws -> Bool {
    try outbox.remove(id, force: force)
  }

  /// Puts `request` in an entry's place, under the same `Idempotency-Key` unless it has its own.
  ///
  /// A resumable upload gets a new key, and so does an entry that was refused under a generated one. The entry
  /// keeps its lane and account, and the other `delivery` options that `request` does not set.
  /// - Returns: `false` if it is too late, and nothing has changed: the entry is gone or being sent, or it may have
  ///   arrived and was not refused alone. Make the edit as a new request then.
  @discardableResult
  public func replace(_ id: StoredRequest.ID, with request: Request) throws -> Bool {
    try outbox.replace(id, with: request)
  }

  /// Moves a failed entry back to its old place in its lane, with the entries that failed because it did.
  ///
  /// If the server had refused it and cannot have applied it, a generated `Idempotency-Key` is renewed.
  /// - Returns: `false` if there is no such failed entry, or one of its parents has to be retried first.
  @discardableResult
  public func retry(_ id: StoredRequest.ID) throws -> Bool { try outbox.retry(id) }

  /// Retries every failed entry.
  /// - Returns: How many are pending again.
  @discardableResult
  public func retryAll() throws -> Int { try outbox.retryAll() }

  /// Makes entries that wait for another sign-in, or for an earlier client, this one's.
  ///
  /// They keep their keys, their places in line and the base URL that they were stored with.
  /// - Parameter isWanted: Asked about each pending or failed entry of another sign-in or an earlier client.
  /// - Returns: How many were adopted.
  @discardableResult
  public func adopt(where isWanted: (StoredRequest) throws -> Bool) throws -> Int {
    try outbox.adopt(where: isWanted)
  }

  /// Removes every entry in these lists of this client's store, by default all, and cancels their promises.
  ///
  /// One that is being sent may still arrive.
  public func removeAll(_ states: [RequestRecord.State] = RequestRecord.State.allCases) throws {
    try outbox.removeAll(states)
  }

  /// Replays now, and again after each back-off, until nothing is pending or `timeout` seconds have passed.
  ///
  /// It returns early if waiting cannot help, as when the queue is paused or the rest is not due in that time.
  /// The report's `remaining` says how many entries are left. If a database server has not said that a second after
  /// the time is up, it is the last known number, and without one this fails with `.storage`.
  @discardableResult
  public func drain(timeout: TimeInterval) async throws -> ReplayReport {
    try await outbox.replay(drainingFor: timeout).value
  }

  /// While this is `true`, requests with a store policy are stored and not sent. It lasts for this client only.
  public var isPaused: Bool {
    get { outbox.state.withLock { $0.isPaused } }
    set { outbox.setPaused(newValue) }
  }

  /// Who is signed in. New entries are marked with it, and are sent only while it has the same value.
  ///
  /// Without it an entry belongs to the client's credentials, and waits if those change. When the user changes,
  /// set this to `nil`, then change the client's credentials, and then set the new name.
  public var account: String? {
    get { outbox.account }
    set { outbox.setAccount(newValue) }
  }

  /// What this client does to the store from now on. Each reading gives a new sequence.
  public var events: AsyncStream<Event> { outbox.events.listen() }

  /// Called for each delivery, and finishes before that entry is removed and those that wait for it are sent.
  ///
  /// It holds no slot, so it may make requests and edit the store. Different lanes call it concurrently. If it
  /// throws, the entry is kept and uses up an attempt.
  public var onDelivery: (@Sendable (StoredRequest, Response) async throws -> Void)? {
    get { outbox.state.withLock { $0.onDelivery } }
    set { outbox.state.withLock { $0.onDelivery = newValue } }
  }

  /// Replays now, after each back-off, and when another process stores a request or dies while it sends one.
  ///
  /// Call it at start-up, once the client has its hooks and credentials.
  public func startAutomaticReplay(backoff: Backoff = Backoff(initial: 1, maximum: 300)) {
    outbox.setAutomatic(backoff)
  }

  /// Leaves replaying to `replay()` and to new requests again. The attempts that are under way go on.
  public func stopAutomaticReplay() { outbox.setAutomatic(nil) }

  /// Stops automatic replay, cancels the attempts that are under way, and returns once other processes can have
  /// their lanes. Call it before a process that shares its store exits.
  ///
  /// It also waits until each `.offline` request is stored or has had its attempt, so resume a suspended client first.
  public func stop() async { try? await outbox.stop().value }
}
