import Foundation

/// One transaction on the store, as the rules in this type's extensions see it.
///
/// It keeps their changes until a query needs them, so that a store gets few statements, each with many rows.
package final class Transaction {
  /// Something that has happened to an entry, for the worker to pass on after the commit.
  struct Change {
    let kind: OfflineStore.Event.Kind
    let entry: Entry
  }

  /// The settings that the rules follow.
  package struct Policy: Sendable {
    var configuration = OfflineConfiguration()
    var backoff: Backoff = .automaticReplay
    /// Whether `replay()` is waiting, which is worth more failed attempts than a timer is.
    var isReplaying: Bool = false
    /// Whether someone listens to events, so that changed entries need their requests.
    var describesChanges: Bool = false

    package init() {}
  }

  /// The most changed lanes that are kept back. Each query of a line has to look through them.
  private static let maxUnsavedLanes: Int = 512

  let policy: Policy
  /// In seconds since 1970.
  let now: TimeInterval
  /// How far the store's clock is ahead of the client's.
  let clockOffset: TimeInterval
  @exclusivity(unchecked) private(set) var changes: [Change] = []
  /// The lanes whose first entry may be another one now, and the origins whose lanes have changed.
  @exclusivity(unchecked) var staleLanes: Set<LaneKey> = []
  /// The lanes that have just got a write, which may earn them an early attempt.
  @exclusivity(unchecked) var eagerLanes: Set<LaneKey> = []
  /// The lanes that have changed.
  @exclusivity(unchecked) private(set) var touchedLanes: Set<LaneKey> = []
  /// When the first lane that is known to wait for a time is due.
  var nextDue: TimeInterval?
  /// Whether a rule has stopped before it was done, to keep the transaction short.
  var hasMore: Bool = false
  /// How many changes have been made, and whether the store has failed. Either rules out going on after an error.
  @exclusivity(unchecked) private(set) var changeCount: Int = 0
  private(set) var hasFailed: Bool = false

  private let store: any StoreTransaction
  @exclusivity(unchecked) private var knownTotals: StoreTotals?
  @exclusivity(unchecked) private var unsaved = StoreChanges()
  /// `nil` stands for a removal.
  @exclusivity(unchecked) private var unsavedEntries: [Entry.ID: Entry?] = [:]
  @exclusivity(unchecked) private var unsavedLinks: [EntryLink: Bool] = [:]
  @exclusivity(unchecked) private var knownLanes: [LaneKey: Lane?] = [:]
  /// For each changed lane, the line in which the store still has it.
  @exclusivity(unchecked) private var unsavedLanes: [LaneKey: LaneLine?] = [:]
  /// The content of new entries, so that one that is sent at once is not read back into a second copy.
  @exclusivity(unchecked) private var newContent: [Entry.ID: Data] = [:]

  package init(_ store: any StoreTransaction, clock: any TimeSource, policy: Policy = Policy()) throws {
    self.store = store
    self.policy = policy
    let local = clock.now.storableSeconds
    now = try store.now?.storableSeconds ?? local
    clockOffset = now - local
  }

  package var totals: StoreTotals {
    get throws {
      let totals = try knownTotals ?? ask { try $0.totals() }
      knownTotals = totals
      return totals
    }
  }

  /// Puts every lane in its line, and gives the store what it has not got yet.
  package func finish() throws {
    try placeStaleLanes()
    try flush(includingLanes: true)
  }

  // MARK: Entries

  package func entry(_ id: Entry.ID, withContent: Bool = false) throws -> Entry? {
    try entries([id], withContent: withContent).first
  }

  /// Those of the entries that are there, in the order of `ids`.
  func entries(_ ids: [Entry.ID], withContent: Bool = false) throws -> [Entry] {
    let lacksContent = ids.filter { withContent && newContent[$0] == nil }
    if lacksContent.contains(where: { unsavedEntries[$0] != nil }) { try flush() }
    let rest = ids.filter { unsavedEntries[$0] == nil && (!withContent || newContent[$0] != nil) }
    var found: [Entry.ID: Entry] = [:]
    for (wanted, withContent) in [(lacksContent, true), (rest, false)] where !wanted.isEmpty {
      for entry in try read(.ids(wanted, withContent: withContent)) { found[entry.id] = entry }
    }
    return ids.compactMap { id in
      var entry = unsavedEntries[id] ?? found[id]
      if withContent, let content = newContent[id] { entry?.record.content = content }
      return entry
    }
  }

  package func entries(_ query: EntryQuery) throws -> [Entry] {
    try flush()
    return try read(query)
  }

  /// Adds or replaces an entry.
  func save(_ entry: inout Entry) throws {
    try count(&entry, as: (entry.state, entry.record.size))
    if entry.hasNewContent { newContent[entry.id] = entry.record.content }
    let isContentUnsaved = entry.hasNewContent || unsavedEntries[entry.id]??.hasNewContent ?? false
    entry.hasNewContent = false
    var kept = entry
    kept.hasNewContent = isContentUnsaved
    kept.record.content = isContentUnsaved ? newContent[entry.id] : nil
    unsavedEntries[entry.id] = kept
  }

  func delete(_ entry: Entry) throws {
    var entry = entry
    try count(&entry, as: nil)
    unsavedEntries[entry.id] = .some(nil)
    newContent[entry.id] = nil
    if entry.record.isInLine { staleLanes.insert(entry.lane) }
  }

  /// Call it before an entry is deleted, while its request can still be read.
  func note(_ kind: OfflineStore.Event.Kind, _ entry: Entry) throws {
    var described = entry
    if policy.describesChanges, entry.record.content == nil {
      described.record.content = try self.entry(entry.id, withContent: true)?.record.content
    }
    changes.append(Change(kind: kind, entry: described))
  }

  func link(_ id: Entry.ID, to tag: String) { unsavedLinks[EntryLink(tag: tag, id: id)] = true }
  func unlink(_ id: Entry.ID, from tag: String) { unsavedLinks[EntryLink(tag: tag, id: id)] = false }

  /// The entries with this link, oldest first.
  func linked(to tag: String) throws -> [Entry] {
    try entries(.linked(tag, before: .max, limit: .max)).reversed()
  }

  package func marks(_ keys: [String]) throws -> [String: Int64] {
    let unknown = keys.filter { unsaved.marks[$0] == nil }
    var values = unknown.isEmpty ? [:] : try ask { try $0.marks(unknown) }
    for key in keys { values[key] = unsaved.marks[key] ?? values[key] }
    return values
  }

  package func mark(_ key: String, _ value: Int64) {
    changeCount += 1
    unsaved.marks[key] = value
  }

  func takeArrivals(limit: Int) throws -> [Entry] {
    let arrivals = try ask { try $0.takeArrivals(limit: limit) }
    changeCount += arrivals.count
    return arrivals.map(Entry.init)
  }

  // MARK: Lanes

  package func lane(_ key: LaneKey) throws -> Lane? {
    if let known = knownLanes[key] { return known }
    try load([key])
    return knownLanes[key] ?? nil
  }

  /// Reads lanes together, which spares a query for each.
  func load(_ keys: some Sequence<LaneKey>) throws {
    let unknown = Array(Set(keys.lazy.filter { self.knownLanes[$0] == nil }))
    guard !unknown.isEmpty else { return }
    let records = try ask { try $0.lanes(.keys(unknown)) }
    for key in unknown { knownLanes[key] = .some(nil) }
    for record in records { knownLanes[record.key] = Lane(record) }
  }

  /// The first `limit` lanes of each line, all in one order.
  func lanes(in lines: [LaneLine], limit: Int) throws -> [Lane] {
    if unsavedLanes.count > Self.maxUnsavedLanes { try flush(includingLanes: true) }
    var found = Dictionary(lines.map { ($0, [Lane]()) }) { first, _ in first }
    var outdated: [LaneLine: Int] = [:]
    for (key, saved) in unsavedLanes {
      if let saved, found[saved] != nil { outdated[saved, default: 0] += 1 }
      if let lane = knownLanes[key] ?? nil { found[lane.line]?.append(lane) }
    }
    let wanted = min(limit, Int(Int32.max)) + (outdated.values.max() ?? 0)
    for record in try ask({ try $0.lanes(.first(in: Array(found.keys), limit: wanted)) })
    where unsavedLanes[record.key] == nil {
      let lane = (knownLanes[record.key] ?? nil) ?? Lane(record)
      knownLanes[record.key] = lane
      found[lane.line]?.append(lane)
    }
    return found.values.flatMap { $0.sorted { $0.precedes($1) }.prefix(limit) }.sorted { $0.precedes($1) }
  }

  /// Whether a lane belongs to none of `owners`.
  func hasLanes(ofOthersThan owners: [String]) throws -> Bool {
    try flush(includingLanes: true)
    return try !ask { try $0.lanes(.ownedByOthers(than: owners)) }.isEmpty
  }

  func save(_ lane: Lane) throws {
    try set(lane, for: lane.key)
    guard lane.record.line == Lane.Line.backoff || lane.record.line == Lane.Line.timer else { return }
    nextDue = min(nextDue ?? .infinity, lane.record.dueAt)
  }

  func deleteLane(_ key: LaneKey) throws { try set(nil, for: key) }

  // MARK: The store

  private func set(_ lane: Lane?, for key: LaneKey) throws {
    if unsavedLanes[key] == nil { unsavedLanes[key] = .some(try self.lane(key)?.line) }
    knownLanes[key] = .some(lane)
    touchedLanes.insert(key)
    changeCount += 1
  }

  private func count(_ entry: inout Entry, as new: (state: RequestRecord.State, size: Int64)?) throws {
    var totals = try self.totals
    for (counted, sign) in [(entry.counted, -1), (new, 1)] {
      guard let counted else { continue }
      if counted.state == .pending { totals.pending += sign } else { totals.setAside += sign }
      totals.bytes &+= counted.size &* Int64(sign)
    }
    totals.lastID = max(totals.lastID, entry.id)
    if totals != knownTotals { unsaved.totals = totals }
    knownTotals = totals
    entry.counted = new
    changeCount += 1
  }

  private func read(_ query: EntryQuery) throws -> [Entry] {
    try ask { try $0.entries(query) }.map { record in
      var entry = Entry(record)
      entry.counted = (record.state, record.size)
      return entry
    }
  }

  /// Queries of lanes take the unsaved ones into account, so those and the totals are written only at the end.
  private func flush(includingLanes: Bool = false) throws {
    var batch = exchange(&unsaved, with: StoreChanges())
    if !includingLanes { unsaved.totals = batch.totals.take() }
    for (link, isWanted) in exchange(&unsavedLinks, with: [:]) {
      if case .some(nil) = unsavedEntries[link.id] { continue }
      if isWanted { batch.links.append(link) } else { batch.removedLinks.append(link) }
    }
    for (id, entry) in exchange(&unsavedEntries, with: [:]).sorted(by: { $0.key < $1.key }) {
      if let entry { batch.entries.append(try entry.encoded()) } else { batch.removedEntries.append(id) }
    }
    for (key, saved) in includingLanes ? exchange(&unsavedLanes, with: [:]) : [:] {
      if let lane = knownLanes[key] ?? nil {
        batch.lanes.append(try lane.encoded())
      } else if saved != nil {
        batch.removedLanes.append(key)
      }
    }
    if !batch.isEmpty { try ask { try $0.apply(batch) } }
  }

  private func ask<Answer>(_ question: (any StoreTransaction) throws -> Answer) throws -> Answer {
    do {
      return try question(store)
    } catch {
      hasFailed = true
      throw error
    }
  }
}

extension Transaction {
  /// Finishes, and lets go of what it has read and written, so that a long series of changes needs little memory.
  ///
  /// The changes so far are not announced.
  package func checkpoint() throws {
    try finish()
    knownLanes = [:]
    newContent = [:]
    touchedLanes = []
    eagerLanes = []
    changes = []
  }
}

extension Date {
  /// Seconds since 1970. JSON cannot hold infinity or NaN, and a broken clock must not prevent storing.
  var storableSeconds: TimeInterval { timeIntervalSince1970.isFinite ? timeIntervalSince1970 : 0 }
}

extension Backoff {
  static let automaticReplay = Backoff(initial: 1, maximum: 300)
}
