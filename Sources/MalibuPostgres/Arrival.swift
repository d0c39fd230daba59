import Foundation
import MalibuStorage

/// A row that a caller's own transaction has appended. It comes from `malibu.enqueue` if it has a `head`.
package struct Arrival {
  /// What `malibu.enqueue` was given, but for the body.
  private struct Head: Decodable {
    let method: String
    let url: String
    let key: String
    let hasOwnKey: Bool
    let lane: String?
    let headers: [String: String]?
    let notBefore: TimeInterval?
    let priority: Int?
  }

  /// The columns of a record that a client has made. Its notes and its content follow.
  private struct Columns: Codable {
    let lane: String
    let owner: String
    let origin: String
    let priority: Int64
    let notesSize: Int
  }

  /// Checks and encodes requests as a client with no settings does. Nothing is stored in it.
  private static let encoder: Outbox = OfflineStore(store: MemoryRequestStore()).outbox

  let id: Int64
  /// In seconds since 1970, on the database's clock.
  let madeAt: TimeInterval
  let head: Data?
  let body: Data?

  package init(id: Int64, madeAt: TimeInterval, head: Data?, body: Data?) {
    self.id = id
    self.madeAt = madeAt
    self.head = head
    self.body = body
  }

  var size: Int { (head?.count ?? 0) + (body?.count ?? 0) }

  /// A row that cannot be sent becomes a damaged record with the row's bytes, so that it holds up nothing.
  package var record: RequestRecord {
    do {
      let record = try head.map(record(describedBy:)) ?? unpacked()
      try record.checkFitsInPostgres()
      return record
    } catch {
      let content = ((head.map { $0 + [UInt8(ascii: "\n")] } ?? Data()) + (body ?? Data()))
        .prefix(RequestRecord.maxContentSize)
      return RequestRecord(
        id: 0, state: .damaged, lane: LaneKey(name: "", owner: ""), isInLine: false,
        size: Int64(content.count),
        content: content)
    }
  }

  /// The `body` of the row for a record that a client has made.
  package static func body(for record: RequestRecord) throws -> Data {
    try record.checkFitsInPostgres()
    let columns = Columns(
      lane: record.lane.name, owner: record.lane.owner, origin: record.origin, priority: record.priority,
      notesSize: record.notes?.count ?? 0)
    return try RequestArchive.pack(columns, [record.notes ?? Data(), record.content ?? Data()])
  }

  private func unpacked() throws -> RequestRecord {
    let (columns, rest): (Columns, Data) = try RequestArchive.unpack(body ?? Data())
    let isPrintable = (columns.lane + columns.owner + columns.origin).utf8.allSatisfy {
      (0x20..<0x7f).contains($0)
    }
    guard isPrintable, !columns.lane.hasPrefix("/"),
      (0...rest.count).contains(columns.notesSize)
    else { throw RequestArchive.Unreadable() }
    let content = Data(rest.dropFirst(columns.notesSize))
    var entry = Entry(
      RequestRecord(
        id: 0, lane: LaneKey(name: columns.lane, owner: columns.owner), origin: columns.origin,
        priority: columns.priority, size: Int64(content.count),
        notes: columns.notesSize == 0 ? nil : Data(rest.prefix(columns.notesSize)), content: content))
    entry.startExpiry(at: madeAt)
    return try entry.encoded()
  }

  private func record(describedBy json: Data) throws -> RequestRecord {
    let head = try JSONDecoder().decode(Head.self, from: json)
    guard HTTPURL.isAbsolute(head.url) else { throw RequestArchive.Unreadable() }
    var request = Request(
      method: Request.Method(rawValue: head.method), resource: head.url,
      contentType: body == nil ? .query : .json,
      headers: head.headers ?? [:], storePolicy: .durable)
    request.body = body.map { .data($0) }
    request.idempotencyKey = head.key
    request.delivery.lane = head.lane ?? ""
    request.delivery.notBefore = head.notBefore.map(Date.init(timeIntervalSince1970:))
    request.delivery.priority = head.priority ?? 0
    return try Self.encoder.record(
      for: request, hasOwnKey: head.hasOwnKey, madeAt: Date(timeIntervalSince1970: madeAt))
  }
}
