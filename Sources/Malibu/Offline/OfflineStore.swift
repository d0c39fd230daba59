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
      /// A whole list was cleared.
      public static let cleared = Kind(description: "cleared")
    }

    /// What happened.
    public let kind: Kind

    /// The entry that it happened to; `nil` for `.cleared`.
    public let id: StoredRequest.ID?
  }

  private let outbox: Outbox

  init(outbox: Outbox) { self.outbox = outbox }

  /// The controls for a store that no client is attached to, so that nothing is ever sent.
  package convenience init(store: any RequestStore) {
    var configuration = SessionConfiguration.ephemeral
    configuration.offline.store = store
    let encoder = RequestEncoder(configuration: configuration, endpoint: EndpointType(Request.self))
    self.init(outbox: Outbox(encoder: encoder, folder: nil))
  }

  private var store: (any RequestStore)? { outbox.repository?.store }

  /// The requests that wait to be delivered, oldest first.
  public func pending(limit: Int = .max) throws -> [StoredRequest] { try pending(after: nil, limit: limit) }

  /// One page of the pending requests. Pass the last id of a page to get the next.
  public func pending(after id: StoredRequest.ID?, limit: Int) throws -> [StoredRequest] {
    try entries(.pending, after: id, limit: limit)
  }

  /// The requests that were refused, have expired or have lost a parent, oldest first.
  public func failed(limit: Int = .max) throws -> [StoredRequest] { try failed(after: nil, limit: limit) }

  /// One page of the failed requests. Pass the last id of a page to get the next.
  public func failed(after id: StoredRequest.ID?, limit: Int) throws -> [StoredRequest] {
    try entries(.failed, after: id, limit: limit)
  }

  /// The records that a replay could not read, or whose files were gone.
  public func damaged(limit: Int = .max) throws -> [RequestRecord] { try damaged(after: nil, limit: limit) }

  /// One page of the damaged records. Pass the last id of a page to get the next.
  public func damaged(after id: StoredRequest.ID?, limit: Int) throws -> [RequestRecord] {
    try store?.records(.damaged, tag: nil, after: id, limit: limit) ?? []
  }

  /// The request with this id, in whichever list, or `nil` if it is gone or cannot be read.
  public func entry(_ id: StoredRequest.ID) throws -> StoredRequest? { try store?.record(id).flatMap(read) }

  /// How many entries and bytes there are, without reading them.
  public func totals() throws -> StoreTotals { try store?.totals() ?? StoreTotals() }

  /// Removes an entry from any list, and cancels its promise. One that is being sent may still arrive.
  ///
  /// The entries that name it in `delivery.after` move to the failed list.
  /// - Returns: Whether there was such an entry.
  @discardableResult
  public func remove(_ id: StoredRequest.ID) throws -> Bool {
    try outbox.withdraw([id]) { try outbox.editor?.remove(id) ?? false }
  }

  /// Puts `request` in an entry's place, under the same `Idempotency-Key` unless it has its own.
  ///
  /// A resumable upload starts again, and so never keeps the key.
  /// The entry keeps its lane and account, and the other `delivery` options that `request` does not set.
  /// - Returns: `false` if it is too late, and nothing has changed: the entry is gone, is being sent, or is in a
  ///   batch that may have arrived. Make the edit as a new request then.
  @discardableResult
  public func replace(_ id: StoredRequest.ID, with request: Request) throws -> Bool {
    try outbox.editor?.replace(id, with: request) ?? false
  }

  /// Moves a failed entry back to its old place in its lane, with the entries that failed because it did.
  ///
  /// If the server had refused it for good, an `Idempotency-Key` that was generated for it is renewed.
  /// - Returns: Whether there was such a failed entry.
  @discardableResult
  public func retry(_ id: StoredRequest.ID) throws -> Bool { try outbox.editor?.retry(id) ?? false }

  /// Removes every entry in these lists, by default all, and cancels the promises of pending ones.
  public func removeAll(_ states: [RequestRecord.State] = RequestRecord.State.allCases) throws {
    try outbox.withdraw(states.contains(.pending) ? outbox.state.withLock { $0.waiters.committedIDs } : []) {
      try outbox.editor?.removeAll(states)
      return true
    }
    outbox.didClear()
  }

  /// Replays now, and again after each back-off, until nothing is pending or `timeout` seconds have passed.
  ///
  /// It returns early if waiting cannot help, as when the queue is paused or the rest is another account's.
  /// The report's `remaining` says how many entries are left.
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
  /// An entry that was stored with `nil` is sent whoever is signed in. When the user changes, set this to `nil`,
  /// then change the client's credentials, and then set the new name.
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

  /// Replays now, after any request succeeds, and after a back-off whenever entries have to wait.
  ///
  /// Call it at start-up, once the client has its hooks and credentials.
  public func startAutomaticReplay(backoff: Backoff = Backoff(initial: 1, maximum: 300)) {
    outbox.setAutomatic(backoff)
  }

  /// Leaves replaying to `replay()` and to new requests again.
  public func stopAutomaticReplay() { outbox.setAutomatic(nil) }

  /// The entries in a list, without any that cannot be read.
  private func entries(_ state: RequestRecord.State, after id: StoredRequest.ID?, limit: Int) throws
    -> [StoredRequest]
  {
    guard let repository = outbox.repository else { return [] }
    var (entries, cursor): ([StoredRequest], _) = ([], id)
    while entries.count < limit {
      let wanted = limit - entries.count
      let page = try repository.store.records(state, tag: nil, after: cursor, limit: wanted)
      for record in page {
        if let entry = read(record) {
          entries.append(entry)
        } else if state == .failed, try repository.markDamaged(record) {
          // A pending one is left for the replay to set aside, so that its report tells of it.
          outbox.events.send(.damaged, record.id)
        }
      }
      guard page.count == wanted else { break }
      cursor = page.last?.id
    }
    return entries
  }

  /// Decodes a record, or gives `nil` if it cannot be read.
  package func read(_ record: RequestRecord) -> StoredRequest? {
    guard let entry = Entry(record), var stored = outbox.repository?.storedRequest(entry) else { return nil }
    let lane = entry.envelope.laneKey
    if record.state == .pending, let delay = outbox.state.withLock({ $0.scheduler.delay(of: lane) }) {
      stored.wait(for: delay)
    }
    return stored
  }
}

extension Broadcast<OfflineStore.Event> {
  func send(_ kind: OfflineStore.Event.Kind, _ id: Int64?) { send(OfflineStore.Event(kind: kind, id: id)) }
}
