import Foundation
import MalibuStorage

/// Encodes stored requests and their attached files into a `RequestStore`, and tells observers of each change.
final class StoredRequestRepository: Sendable {
  /// An id is a count, and below it bits that are drawn once, so that two processes do not pick the same one.
  private static let randomBits: Int64 = 26

  let store: any RequestStore
  private let limits: StoreLimits
  private let clock: any TimeSource
  private let copies: FileCopies
  private let events: Broadcast<OfflineStore.Event>
  private let suffix = Int64.random(in: 0..<1 << randomBits)
  private let lastCount = Locked<Int64>(0)

  init(
    store: any RequestStore, limits: StoreLimits, clock: any TimeSource, events: Broadcast<OfflineStore.Event>
  ) {
    self.store = store
    self.limits = limits
    self.clock = clock
    self.events = events
    copies = FileCopies(in: store.folder)
  }

  /// An id above every one so far. It is taken when a request is made, so that requests that
  /// fail in another order are still stored in this one.
  func nextID(after totals: StoreTotals) throws -> Int64 {
    let count = lastCount.withLock { last in
      last = max(last, totals.lastID >> Self.randomBits) + 1
      return last
    }
    guard count <= .max >> Self.randomBits else {
      throw NetworkError(kind: .storage, reason: "the offline store has run out of ids")
    }
    return count << Self.randomBits | suffix
  }

  func add(_ request: Request, as id: Int64) throws {
    if !request.files.isEmpty {
      try limits.check(
        adding: request.files.reduce(0) { try $0 + File.toSend($1).size() }, to: store.totals())
    }
    try copies.copying(filesOf: request, for: id) { copied, fileSize in
      let content = try Archive.content(of: copied, date: clock.now)
      try store.insert(
        RequestRecord(id: id, size: Int64(content.count) + fileSize, content: content), within: limits)
    }
    events.send(.stored, id)
  }

  /// Gives `false` if the entry is gone. The new request keeps the old one's key unless it has its own.
  func replace(_ id: Int64, with request: Request) throws -> Bool {
    guard let record = try store.record(id) else { return false }
    let old = entry(from: record)
    var request = request
    request.idempotencyKey = request.idempotencyKey ?? old?.request.idempotencyKey ?? UUID().uuidString
    if request.storePolicy == .unspecified { request.storePolicy = old?.request.storePolicy ?? .durable }
    var isPresent = false
    try copies.copying(filesOf: request, for: id) { copied, fileSize in
      let content = try Archive.content(of: copied, date: old?.date ?? clock.now)
      let size = Int64(content.count) + fileSize
      try limits.check(growingBy: size &- record.size, from: store.totals())
      isPresent = try store.change(id) { record in
        record?.content = content
        record?.size = size
        if record?.state == .damaged { record?.state = .failed }
      }
    }
    guard isPresent else {
      copies.removeAll(of: id)
      return false
    }
    copies.remove(old?.request.files ?? [], of: id)
    events.send(.replaced, id)
    return true
  }

  @discardableResult
  func remove(_ id: Int64, because reason: OfflineStore.Event.Kind) throws -> Bool {
    guard try store.change(id, { $0 = nil }) else { return false }
    copies.removeAll(of: id)
    events.send(reason, id)
    return true
  }

  /// Changes a record, and says so. Gives `false` if it is gone or `edit` declines.
  @discardableResult
  func update(_ id: Int64, announcing kind: OfflineStore.Event.Kind, _ edit: (inout RequestRecord) -> Bool)
    throws -> Bool
  {
    var isEdited = false
    try store.change(id) { record in
      guard var edited = record, edit(&edited) else { return }
      (record, isEdited) = (edited, true)
    }
    if isEdited { events.send(kind, id) }
    return isEdited
  }

  /// The entries in a state, without any that cannot be read.
  func entries(_ state: RequestRecord.State, limit: Int) throws -> [StoredRequest] {
    try store.records(state, limit: limit).compactMap { record in
      let entry = entry(from: record)
      // A pending one is left for the replay to set aside, so that its report tells of it.
      if entry == nil, state == .failed { try markDamaged(record) }
      return entry
    }
  }

  func entry(from record: RequestRecord) -> StoredRequest? {
    try? Archive.entry(from: record, files: copies.folder(for: record.id))
  }

  /// Whether the copies are all there, at the size that they were stored with.
  func hasFiles(of entry: StoredRequest, in record: RequestRecord) throws -> Bool {
    var size = Int64(record.content.count)
    for file in entry.request.files {
      guard try PrivateFiles.exists(file) else { return false }
      size += try File(file, flags: O_RDONLY).size()
    }
    return entry.request.files.isEmpty || size == record.size
  }

  /// Gives `false` if the record has been replaced or removed meanwhile.
  @discardableResult
  func markDamaged(_ record: RequestRecord) throws -> Bool {
    try update(record.id, announcing: .damaged) { current in
      current.state = .damaged
      return current.content == record.content
    }
  }

  /// Leftover copies waste space and nothing more, so a failure here is not worth failing for.
  func sweep() { try? copies.sweep { try store.record($0) != nil } }
}
