import Foundation

/// An in-memory store, for tests. Copies of attached files go in a temporary folder.
public final class MemoryRequestStore: RequestStore {
  private struct Contents {
    var records: [Int64: RequestRecord] = [:]
    /// Sorted, and a slice so that taking from the front is cheap.
    var pendingIDs: ArraySlice<Int64> = []
    var totals = StoreTotals()
    var isClaimed: Bool = false

    mutating func set(_ record: RequestRecord?, for id: Int64) {
      let old = records[id]
      records[id] = record
      if old?.state == .pending, record?.state != .pending {
        if pendingIDs.first == id { pendingIDs.removeFirst() } else { pendingIDs.removeAll { $0 == id } }
      } else if old?.state != .pending, record?.state == .pending {
        pendingIDs.insert(id, at: pendingIDs.lastIndex { $0 < id }.map { $0 + 1 } ?? pendingIDs.startIndex)
      }
      totals.pending = pendingIDs.count
      totals.setAside = records.count - pendingIDs.count
      totals.bytes = totals.bytes &+ (record?.size ?? 0) &- (old?.size ?? 0)
      totals.lastID = max(totals.lastID, id)
    }

    func ids(in state: RequestRecord.State) -> ArraySlice<Int64> {
      state == .pending ? pendingIDs : records.values.filter { $0.state == state }.map(\.id).sorted()[...]
    }
  }

  /// A temporary folder, created when a file is stored and removed with the store.
  public let folder: URL = FileManager.default.temporaryDirectory.appendingPathComponent("malibu-\(UUID())")

  private let contents = Locked(Contents())

  /// Creates an empty store.
  public init() {}

  deinit { try? FileManager.default.removeItem(at: folder) }

  /// Adds a record.
  public func insert(_ record: RequestRecord, within limits: StoreLimits) throws {
    try contents.withLock { contents in
      try limits.check(adding: record.size, to: contents.totals)
      guard contents.records[record.id] == nil else {
        throw NetworkError(kind: .storage, reason: "the offline store already has an entry \(record.id)")
      }
      contents.set(record, for: record.id)
    }
  }

  /// Changes or removes a record.
  @discardableResult
  public func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool {
    try contents.withLock { contents in
      var record = contents.records[id]
      guard record != nil else { return false }
      try edit(&record)
      contents.set(record, for: id)
      return true
    }
  }

  /// Removes every record in this state.
  public func removeAll(_ state: RequestRecord.State) {
    contents.withLock { contents in
      for id in Array(contents.ids(in: state)) { contents.set(nil, for: id) }
    }
  }

  /// The record with this `id`.
  public func record(_ id: Int64) -> RequestRecord? { contents.withLock { $0.records[id] } }

  /// The first records in this state.
  public func records(_ state: RequestRecord.State, limit: Int) -> [RequestRecord] {
    contents.withLock { contents in
      contents.ids(in: state).prefix(max(0, limit)).compactMap { contents.records[$0] }
    }
  }

  /// What the store holds.
  public func totals() -> StoreTotals { contents.withLock { $0.totals } }

  /// Acquires the replay lock, and returns a closure that releases it; `nil` if it is already held.
  public func claimReplay() -> (@Sendable () -> Void)? {
    contents.withLock { state in
      guard !state.isClaimed else { return nil }
      state.isClaimed = true
      return { [contents] in contents.withLock { $0.isClaimed = false } }
    }
  }
}
