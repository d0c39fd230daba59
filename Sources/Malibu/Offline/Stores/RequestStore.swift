import Foundation

/// Stores offline requests as opaque records.
///
/// Methods are called from any thread, and may block. A method that changes the store returns only once the
/// change is as durable as the store promises. Failures are `.storage` errors.
///
/// The last three methods have defaults that use the others. They are correct but slow for a store with many
/// lanes. `RequestStoreContract` in `MalibuTesting` checks a store of your own.
public protocol RequestStore: Sendable {
  /// A folder of this store's own, where the client puts copies of the files that requests send.
  var folder: URL { get }

  /// Atomically calls `limits.check(adding:to:)` and adds a record. It throws if the `id` is taken.
  func insert(_ record: RequestRecord, within limits: StoreLimits) throws

  /// Atomically lets `edit` change the record with this `id`, or remove it by setting `nil`.
  ///
  /// `edit` may run on another thread, and again if the first attempt to write fails. It must not use the store.
  /// - Returns: Whether there was such a record.
  @discardableResult
  func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool

  /// Removes every record in this state.
  func removeAll(_ state: RequestRecord.State) throws

  /// The record with this `id`.
  func record(_ id: Int64) throws -> RequestRecord?

  /// Up to `limit` records in this state, in ascending order of `id`.
  func records(_ state: RequestRecord.State, limit: Int) throws -> [RequestRecord]

  /// What the store holds. This is called for every offline request, so it should not count rows.
  func totals() throws -> StoreTotals

  /// Acquires the exclusive replay lock, and returns a closure that releases it; `nil` if it is already held.
  ///
  /// The lock must be released at once if the process that holds it dies.
  func claimReplay() throws -> (@Sendable () -> Void)?

  /// Up to `limit` records in this state with an `id` above the given one, in ascending order of `id`.
  ///
  /// With a `tag`, only those whose ``RequestRecord/tags`` contain it.
  func records(_ state: RequestRecord.State, tag: String?, after id: Int64?, limit: Int) throws
    -> [RequestRecord]

  /// The distinct ``RequestRecord/tags`` that start with `prefix`, among the records in this state.
  func tags(_ state: RequestRecord.State, startingWith prefix: String) throws -> [String]

  /// Lets `edit` change or remove each of the records with these distinct ids, and skips ids that have none.
  ///
  /// It should be atomic, and change nothing if `edit` throws. The default is not, so with it a crash just
  /// after a batch was delivered may repeat only a part of that batch.
  func change(all ids: [Int64], _ edit: (inout RequestRecord?) throws -> Void) throws
}

extension RequestStore {
  /// Reads the records from the first until it has found enough.
  public func records(_ state: RequestRecord.State, tag: String?, after id: Int64?, limit: Int) throws
    -> [RequestRecord]
  {
    var count = max(0, limit)
    while true {
      let read = try records(state, limit: count)
      let matches = read.lazy.filter { record in
        id.map { record.id > $0 } != false && tag.map { record.tags.contains($0) } != false
      }
      var found: [RequestRecord] = []
      for record in matches where found.count < limit { found.append(record) }
      if found.count >= limit || read.count < count { return found }
      count = count > .max / 4 ? .max : count * 4
    }
  }

  /// Reads every record in this state.
  public func tags(_ state: RequestRecord.State, startingWith prefix: String) throws -> [String] {
    Set(try records(state, limit: .max).lazy.flatMap(\.tags).filter { $0.hasPrefix(prefix) }).sorted()
  }

  /// Changes the records one at a time.
  public func change(all ids: [Int64], _ edit: (inout RequestRecord?) throws -> Void) throws {
    for id in ids { try change(id, edit) }
  }
}

extension NetworkError {
  static func idIsTaken(_ id: Int64) -> NetworkError {
    NetworkError(kind: .storage, reason: "the offline store already has an entry \(id)")
  }
}

/// One stored request, as a ``RequestStore`` sees it.
public struct RequestRecord: Sendable, Equatable {
  /// Which list a record is in.
  public enum State: String, Sendable, CaseIterable {
    /// It waits to be delivered.
    case pending
    /// The server refused it, it has expired, or a request that it waits for has failed.
    case failed
    /// It cannot be decoded, or one of its attached files is missing.
    case damaged
  }

  /// Identifies the record. Records are ordered by it.
  public let id: Int64

  /// Which list the record is in.
  public var state: State

  /// How many of its attempts it has used up.
  public var attempts: Int

  /// The bytes that count towards ``StoreLimits/maxSize``.
  public var size: Int64

  /// The request.
  public var content: Data

  /// What its tries have left: their state, and any answer that moved it to the failed list.
  public var reply: Data?

  /// Creates a record.
  public init(
    id: Int64, state: State = .pending, attempts: Int = 0, size: Int64, content: Data, reply: Data? = nil
  ) {
    self.id = id
    self.state = state
    self.attempts = attempts
    self.size = size
    self.content = content
    self.reply = reply
  }
}

/// What a ``RequestStore`` holds.
public struct StoreTotals: Sendable, Equatable {
  /// The number of pending records.
  public var pending: Int = 0

  /// The number of failed and damaged records.
  public var setAside: Int = 0

  /// The sum of all records' sizes.
  public var bytes: Int64 = 0

  /// At least the highest `id` of any record.
  public var lastID: Int64 = 0

  /// How often the store has found its files deleted, and has begun again.
  var generation: Int = 0

  /// Creates the totals of an empty store.
  public init() {}
}
