import Foundation

/// Stores offline requests as opaque records.
///
/// Methods are called from any thread, and may block. A method that changes the store returns only once the
/// change is as durable as the store promises. Failures are `.storage` errors.
public protocol RequestStore: Sendable {
  /// A folder of this store's own, where the client puts copies of the files that requests send.
  var folder: URL { get }

  /// Atomically calls `limits.check(adding:to:)` and adds a record. It throws if the `id` is taken.
  func insert(_ record: RequestRecord, within limits: StoreLimits) throws

  /// Atomically lets `edit` change the record with this `id`, or remove it by setting `nil`.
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
}

/// One stored request, as a ``RequestStore`` sees it.
public struct RequestRecord: Sendable, Equatable {
  /// Which list a record is in.
  public enum State: String, Sendable, CaseIterable {
    /// It waits to be delivered.
    case pending
    /// The server refused it.
    case failed
    /// It cannot be decoded, or one of its attached files is missing.
    case damaged
  }

  /// Identifies the record. Records are ordered by it.
  public let id: Int64

  /// Which list the record is in.
  public var state: State

  /// How often the server has answered without success.
  public var attempts: Int

  /// The bytes that count towards ``StoreLimits/maxSize``.
  public var size: Int64

  /// The request.
  public var content: Data

  /// The answer that moved it to the failed list.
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

  /// Creates the totals of an empty store.
  public init() {}
}
