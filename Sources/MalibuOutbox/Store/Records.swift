import Foundation

/// One stored request, as a ``RequestStore`` sees it. All its text is printable ASCII.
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
  public var id: Int64

  /// Which list the record is in.
  public var state: State

  /// Its lane and its owner.
  public var lane: LaneKey

  /// Whether later entries of its lane wait for it: it is pending, or has failed with `.hold`.
  public var isInLine: Bool

  /// The scheme, host and port that it goes to.
  public var origin: String

  /// Its `delivery.priority`.
  public var priority: Int64

  /// The bytes that count towards ``StoreLimits/maxSize``.
  public var size: Int64

  /// Its delivery options and what its attempts have left, if there is anything to say.
  public var notes: Data?

  /// The request, or `nil` if it was not asked for. A record that has lost it has empty content.
  public var content: Data?

  /// Creates a record.
  public init(
    id: Int64, state: State = .pending, lane: LaneKey, isInLine: Bool = true, origin: String = "",
    priority: Int64 = 0, size: Int64 = 0, notes: Data? = nil, content: Data? = nil
  ) {
    self.id = id
    self.state = state
    self.lane = lane
    self.isInLine = isInLine
    self.origin = origin
    self.priority = priority
    self.size = size
    self.notes = notes
    self.content = content
  }
}

/// Names a lane. Each sign-in has lanes of its own.
public struct LaneKey: Hashable, Sendable {
  /// The lane's name, escaped.
  public let name: String

  /// The sign-in that its entries were made under, or empty for none.
  public var owner: String

  /// Creates a key from what a store has kept.
  public init(name: String, owner: String) {
    self.name = name
    self.owner = owner
  }
}

/// Lets an entry be found by a term, such as its parent's id.
public struct EntryLink: Hashable, Sendable {
  /// The term.
  public let tag: String

  /// The entry.
  public let id: Int64

  package init(tag: String, id: Int64) {
    self.tag = tag
    self.id = id
  }
}

/// A lane that has entries, or an origin that is failing, as a ``RequestStore`` sees it.
public struct LaneRecord: Sendable, Equatable {
  /// Identifies the record.
  public let key: LaneKey

  /// What it waits for. Records with the same line and owner are ordered by `rank`, `dueAt` and `head`.
  public var line: String

  /// Lower goes first.
  public var rank: Int64

  /// When it is due, or when its lease ends, in seconds since 1970.
  public var dueAt: Double

  /// The id of its first entry, or 0 for an origin.
  public var head: Int64

  /// Where its first entry goes.
  public var origin: String

  /// Names the worker and the attempt that hold it, or is empty.
  public var lease: String

  /// Its back-off and the batch that is being sent, if there is one.
  public var notes: Data?

  /// Creates a record.
  public init(
    key: LaneKey, line: String, rank: Int64 = 0, dueAt: Double = 0, head: Int64 = 0, origin: String = "",
    lease: String = "", notes: Data? = nil
  ) {
    self.key = key
    self.line = line
    self.rank = rank
    self.dueAt = dueAt
    self.head = head
    self.origin = origin
    self.lease = lease
    self.notes = notes
  }
}

/// The lanes of one owner that wait for the same thing.
public struct LaneLine: Hashable, Sendable {
  /// Their ``LaneRecord/line``.
  public let name: String

  /// Their ``LaneKey/owner``.
  public let owner: String

  package init(name: String, owner: String) {
    self.name = name
    self.owner = owner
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

  /// The highest `id` that a record has had.
  public var lastID: Int64 = 0

  /// How often the store has found its files deleted, and has begun again.
  var generation: Int = 0

  var isEmpty: Bool { pending + setAside == 0 }

  /// Creates the totals of an empty store.
  public init() {}
}
