import Foundation

/// Keeps an outbox's rows, and runs transactions on them. It has no rules of its own.
///
/// Methods are called from any thread, and may block. Failures are `.storage` errors. `RequestStoreContract` in
/// `MalibuTesting` checks a store of your own.
public protocol RequestStore: Sendable {
  /// A folder that everyone who uses the store can read, for copies of the files that requests send.
  ///
  /// If it is `nil`, a file's bytes are stored in its entry.
  var folder: URL? { get }

  /// Has `body` read the rows. It need not be called if nothing was ever stored, and it changes nothing.
  func read(_ body: (any StoreTransaction) throws -> Void) throws

  /// Runs `body` while no other write runs, in any process, and returns once its changes are durable.
  ///
  /// If `body` throws, nothing changes. It may be run again after a failure that has changed nothing.
  /// - Parameters:
  ///   - creating: Whether `body` may add entries. If not, it need not be called if nothing was ever stored.
  ///   - body: Reads and changes the rows.
  func write(creating: Bool, _ body: (any StoreTransaction) throws -> Void) throws

  /// Whether a write could find work: an arrival, or a row of one of these lines that is due.
  ///
  /// An idle worker asks once a second. A wrong `true` costs one transaction.
  func hasWork(in lines: [LaneLine]) throws -> Bool

  /// Shows that a worker is alive, for as long as the result is kept. A store that cannot returns `nil`.
  func join(as worker: Int64) throws -> (any AnyObject & Sendable)?

  /// Whether a worker has certainly gone, so that its lanes need not wait for their leases to end.
  func hasLeft(_ worker: Int64) -> Bool
}

extension RequestStore {
  /// Gives `nil`.
  public func join(as worker: Int64) throws -> (any AnyObject & Sendable)? { nil }

  /// Gives `false`, so that only the end of a lease shows that a worker has gone.
  public func hasLeft(_ worker: Int64) -> Bool { false }
}

/// The rows of a ``RequestStore`` within one transaction. A query sees the changes that were applied before it.
public protocol StoreTransaction {
  /// The time on the clock that the store's workers share, or `nil` if each uses its client's.
  var now: Date? { get throws }

  /// The totals that were last applied.
  func totals() throws -> StoreTotals

  /// The entries that `query` selects. Their ``RequestRecord/content`` is `nil` unless it asks for that.
  func entries(_ query: EntryQuery) throws -> [RequestRecord]

  /// The lanes that `query` selects.
  func lanes(_ query: LaneQuery) throws -> [LaneRecord]

  /// The values of the marks that have these keys.
  func marks(_ keys: [String]) throws -> [String: Int64]

  /// Removes and returns, oldest first, up to `limit` entries that callers' own transactions have appended.
  ///
  /// They have their content, and get their ids afterwards. Most stores never have any.
  func takeArrivals(limit: Int) throws -> [RequestRecord]

  /// Makes the changes, in the order of their properties.
  func apply(_ changes: StoreChanges) throws
}

/// Selects entries.
public enum EntryQuery: Sendable {
  /// Those with these ids, in any order.
  case ids([Int64], withContent: Bool)
  /// For each lane, the entry with the lowest id among those that are in line, in any order.
  case heads([LaneKey])
  /// The entries that are in line in a lane and have a higher id than `after`, lowest first.
  case line(LaneKey, after: Int64, limit: Int)
  /// Those in a list with a higher id than `after`, lowest first. `lane` and `owner` narrow it.
  case list(RequestRecord.State, lane: String?, owner: String?, after: Int64, limit: Int)
  /// Those in a list with the highest ids, highest first.
  case newest(RequestRecord.State, limit: Int)
  /// Those that have a link and a lower id than `before`, highest first.
  case linked(String, before: Int64, limit: Int)
}

/// Selects lanes.
public enum LaneQuery: Sendable {
  /// Those with these keys, in any order.
  case keys([LaneKey])
  /// The first `limit` of each line, by ascending `rank`, `dueAt` and `head`. They may come in any order.
  case first(in: [LaneLine], limit: Int)
  /// Any one that has a `head` above 0 and none of these owners.
  case ownedByOthers(than: [String])
}

/// What a transaction changes.
public struct StoreChanges: Sendable {
  /// Entries to remove, with their content and links.
  public var removedEntries: [Int64] = []

  /// Entries to add or replace. One whose `content` is `nil` keeps what it has.
  public var entries: [RequestRecord] = []

  /// Links to remove.
  public var removedLinks: [EntryLink] = []

  /// Links to add, unless they are there.
  public var links: [EntryLink] = []

  /// Lanes to remove.
  public var removedLanes: [LaneKey] = []

  /// Lanes to add or replace.
  public var lanes: [LaneRecord] = []

  /// Marks to add or replace, by their keys. A store keeps at least the ``markLimit`` with the highest values.
  public var marks: [String: Int64] = [:]

  /// The new totals, if they have changed.
  public var totals: StoreTotals?

  /// How many marks a store must keep.
  public static let markLimit: Int = 100_000

  package init() {}

  var isEmpty: Bool {
    removedEntries.isEmpty && entries.isEmpty && removedLinks.isEmpty && links.isEmpty && removedLanes.isEmpty
      && lanes.isEmpty && marks.isEmpty && totals == nil
  }
}
