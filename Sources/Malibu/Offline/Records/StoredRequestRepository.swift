import Foundation
import MalibuStorage

/// Encodes stored requests and their attached files into a `RequestStore`, and finds them there.
final class StoredRequestRepository: Sendable {
  /// An id is a count, and below it bits that are drawn once, so that two processes do not pick the same one.
  private static let randomBits: Int64 = 26
  /// How many records are read at a time where there may be very many.
  static let pageSize: Int = 128

  let store: any RequestStore
  let encoder: RequestEncoder
  let copies: FileCopies
  private let suffix = Int64.random(in: 0..<1 << randomBits)
  private let lastCount = Locked<Int64>(0)

  init(store: any RequestStore, encoder: RequestEncoder, uploads: UploadRecords?) {
    self.store = store
    self.encoder = encoder
    copies = FileCopies(in: store.folder, uploads: uploads)
  }

  var configuration: OfflineConfiguration { encoder.configuration.offline }

  /// An id above every one so far. It is taken when a request is made, so that requests that
  /// fail in another order are still stored in this one.
  func nextID(after totals: StoreTotals) throws -> Entry.ID {
    let count = lastCount.withLock { last in
      last = max(last, totals.lastID >> Self.randomBits) + 1
      return last
    }
    guard count <= .max >> Self.randomBits else {
      throw NetworkError(kind: .storage, reason: "the offline store has run out of ids")
    }
    return count << Self.randomBits | suffix
  }

  // MARK: Writing

  /// The request as it is stored, and `envelope` with its delivery options. It throws if it could never be sent.
  func storable(_ given: Request, in envelope: Envelope) throws -> (request: Request, envelope: Envelope) {
    var (request, envelope) = (try encoder.storable(given), envelope)
    let delivery = request.delivery
    envelope.lane = delivery.lane.isEmpty ? nil : delivery.lane
    envelope.after = delivery.after.isEmpty ? nil : delivery.after
    envelope.metadata = delivery.metadata.isEmpty ? nil : delivery.metadata
    envelope.supersedes = delivery.supersedes
    envelope.expiresAfter = delivery.expiresAfter == .infinity ? nil : delivery.expiresAfter
    envelope.batch = try delivery.batch.map { try prepare(&request, forBatch: $0, account: envelope.account) }
    return (request, envelope)
  }

  /// Adds a request that ``storable(_:in:)`` gave. Its files are on disk before its record is.
  func insert(_ request: Request, in envelope: Envelope, as id: Entry.ID, state: DeliveryState?) throws
    -> (entry: Entry, request: Request)
  {
    if !request.files.isEmpty {
      try configuration.limits.check(adding: request.sizeOfFiles(), to: store.totals())
    }
    return try copies.copying(filesOf: request, for: id) { copied, fileSize in
      var entry = try Entry(id: id, request: copied, envelope: envelope, fileSize: fileSize)
      entry.state = state ?? entry.state
      try store.insert(state == nil ? entry.record : entry.encoded(), within: configuration.limits)
      guard try hasFiles(of: copied, in: entry) else {
        try store.change(id) { $0 = nil }
        throw NetworkError(
          kind: .storage, reason: "\(store.folder.path) was deleted while it was being written")
      }
      return (entry, copied)
    }
  }

  /// Atomically edits the entries that are still there and can be read. `edit` returns whether to keep its edit.
  ///
  /// `known` spares decoding the records that have not changed since they were read.
  /// - Returns: The entries that were edited.
  @discardableResult
  func update(_ ids: [Entry.ID], known: [Entry] = [], _ edit: (inout Entry) throws -> Bool) throws -> [Entry]
  {
    guard !ids.isEmpty else { return [] }
    let known = Dictionary(known.map { ($0.id, $0) }) { first, _ in first }
    var edited: [Entry.ID: Entry] = [:]
    var last: (entry: Entry, record: RequestRecord)?
    try store.change(all: ids) { record in
      guard let current = record else { return }
      edited[current.id] = nil
      let unchanged = known[current.id].flatMap { $0.record == current ? $0 : nil }
      guard var entry = unchanged ?? Entry(current), try edit(&entry) else { return }
      // The members of a batch mostly get the same state, and encoding it is most of their cost.
      if let last, last.entry.state == entry.state, last.entry.refusal == nil, entry.refusal == nil {
        record = entry.encoded(like: last.record)
      } else {
        record = try entry.encoded()
      }
      last = record.map { (entry, $0) }
      edited[entry.id] = entry
    }
    return ids.compactMap { edited[$0] }
  }

  /// Gives `false` if the record has been replaced or removed meanwhile.
  func markDamaged(_ record: RequestRecord) throws -> Bool {
    var isMarked = false
    try store.change(record.id) { current in
      isMarked = current?.content == record.content
      if isMarked { current?.state = .damaged }
    }
    return isMarked
  }

  /// Leftover copies waste space and nothing more, so a failure here is not worth failing for.
  func sweep() { try? copies.sweep { try store.record($0) != nil } }

  // MARK: Reading

  /// The lanes with entries that may be sent while `account` is signed in.
  func lanes(for account: String?) throws -> [Lane] {
    try Self.visibleAccounts(to: account).flatMap { account in
      let prefix = Tag.lanePrefix(account: account)
      return try store.tags(.pending, startingWith: prefix).map {
        Lane(escaped: String($0.dropFirst(prefix.count)))
      }
    }
  }

  /// The first pending records of a lane, without those of other accounts.
  func records(in lane: Lane, for account: String?, after id: Entry.ID? = nil, limit: Int) throws
    -> [RequestRecord]
  {
    let records = try Self.visibleAccounts(to: account).flatMap {
      try store.records(.pending, tag: Tag.lane(lane, account: $0), after: id, limit: limit)
    }
    return account == nil ? records : Array(records.sorted { $0.id < $1.id }.prefix(limit))
  }

  /// `first`, and the entries behind it that are in its batch or may join it.
  func batchCandidates(startingWith first: Entry, for account: String?) throws -> [Entry] {
    guard let batch = first.envelope.batch else { return [first] }
    let limits = configuration.batching[batch.name]
    let maxCount = min(limits?.maxCount ?? 1, first.state.batchLimit ?? .max)
    var (entries, bytes, cursor) = ([first], first.batchBody.count + 2, first.id)
    let lastID = first.state.batch?.lastID
    while lastID.map({ cursor < $0 }) ?? (entries.count < maxCount) {
      let page = try records(
        in: first.envelope.laneKey, for: account, after: cursor,
        limit: lastID == nil ? min(Self.pageSize, maxCount - entries.count) : Self.pageSize)
      guard let last = page.last else { break }
      cursor = last.id
      if lastID != nil {
        entries += page.compactMap(Entry.init).filter { $0.state.batch == first.state.batch }
        continue
      }
      for record in page {
        guard let entry = Entry(record), entry.envelope.batch?.group == batch.group else { return entries }
        bytes += entry.batchBody.count + 1
        guard bytes <= limits?.maxBytes ?? 0 else { return entries }
        entries.append(entry)
      }
    }
    return entries
  }

  /// The ids of all the records with a tag.
  func ids(_ state: RequestRecord.State, tagged tag: String) throws -> [Entry.ID] {
    var ids: [Entry.ID] = []
    while true {
      let page = try store.records(state, tag: tag, after: ids.last, limit: Self.pageSize)
      ids += page.map(\.id)
      if page.count < Self.pageSize { return ids }
    }
  }

  /// Gives `nil` if the entry's request cannot be read.
  func storedRequest(_ entry: Entry) -> StoredRequest? {
    guard let (request, date) = try? entry.request(files: { copies.folder(for: entry.id) }) else {
      return nil
    }
    return StoredRequest(entry, request: request, date: date, encoder: encoder)
  }

  /// Whether the copies are all there, at the size that they were stored with.
  func hasFiles(of request: Request, in entry: Entry) throws -> Bool {
    var size: Int64 = 0
    for file in request.files {
      guard try PrivateFiles.exists(file) else { return false }
      // Not opened, so that a copy which cannot be read fails its own try and no other lane's.
      size += Int64((try? file.resourceValues(forKeys: [.fileSizeKey]).fileSize) ?? 0)
    }
    return request.files.isEmpty || size == entry.fileSize
  }

  /// An entry with no account is sent whoever is signed in.
  private static func visibleAccounts(to account: String?) -> [String?] {
    account == nil ? [nil] : [nil, account]
  }

  /// Writes the request's body out, so that a batch can be joined without decoding its members.
  private func prepare(_ request: inout Request, forBatch name: String, account: String?) throws
    -> Envelope.Batch
  {
    guard let batching = configuration.batching[name] else { throw NetworkError.noBatching(named: name) }
    guard let body = try encoder.content(of: request).body?.data, request.contentType != .multipartFormData
    else {
      throw NetworkError(
        kind: .invalidRequest,
        reason: "a request in a batch needs a body, which cannot be a file or multipart")
    }
    try batching.check(body)
    if request.body == nil { request.parameterTree = [:] }
    request.body = .data(body)
    let headers = request.headers.map { [$0.lowercased(), $1] }.filter { $0[0] != "idempotency-key" }
    let parts =
      [
        name, Tag.lanePrefix(account: account), request.method.rawValue, request.storedBaseUrl ?? "",
        request.resource, try encoder.query(of: request) ?? "",
      ] + headers.sorted { $0.lexicographicallyPrecedes($1) }.joined()
    let group = SHA256.hex(of: parts.map(Tag.escape).joined(separator: "/"), digits: 32)
    return Envelope.Batch(name: name, group: group, size: body.count)
  }
}

extension NetworkError {
  static func noBatching(named name: String) -> NetworkError {
    NetworkError(kind: .invalidRequest, reason: "offline.batching has no entry named \"\(name)\"")
  }
}
