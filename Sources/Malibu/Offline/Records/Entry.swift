import Foundation
import MalibuStorage

/// A record with its envelope and delivery state decoded. Its request is decoded only when it is asked for.
///
/// docs/offline-format.md describes the bytes. Users' stores hold them, so a key may be added but never changed.
struct Entry: Sendable {
  typealias ID = StoredRequest.ID

  /// The JSON at the start of a record's `reply`. Format 1 has only the first two keys.
  private struct ReplyHead: Codable {
    var status: Int?
    var headers: [[String]]?
    var state: DeliveryState?
  }

  private(set) var record: RequestRecord
  private(set) var envelope: Envelope
  private var archivedRequest: Data
  var state: DeliveryState
  var refusal: StoredRequest.Refusal?

  /// Gives `nil` if the record's content cannot be read.
  init?(_ record: RequestRecord) {
    guard let (envelope, archivedRequest) = Envelope.open(record.content) else { return nil }
    (self.record, self.envelope, self.archivedRequest) = (record, envelope, archivedRequest)
    let reply: (head: ReplyHead, body: Data)? = record.reply.flatMap { try? RequestArchive.unpack($0) }
    // Format 1 did not record tries, and notes that cannot be read may have recorded one.
    state = reply?.head.state ?? DeliveryState(mayHaveArrived: envelope.format == 1 || record.reply != nil)
    guard let (head, body) = reply, let status = head.status else { return }
    let fields = (head.headers ?? []).filter { $0.count == 2 }.map { (name: $0[0], value: $0[1]) }
    refusal = StoredRequest.Refusal(statusCode: status, headers: Headers(fields), data: Data(body))
    if head.state == nil { state.isRefused = DeliveryOutcome.isFinalRefusal(status) }
  }

  /// A new pending entry. The request's files must already be copies, since only their names are kept.
  init(id: ID, request: Request, envelope: Envelope, fileSize: Int64) throws {
    record = RequestRecord(id: id, size: 0, content: Data())
    (self.envelope, archivedRequest, state) = (envelope, Data(), DeliveryState())
    try setRequest(request, envelope: envelope, fileSize: fileSize)
  }

  var id: ID { record.id }
  var fileSize: Int64 { record.size &- Int64(record.content.count) }

  var list: RequestRecord.State {
    get { record.state }
    set { record.state = newValue }
  }

  var attempts: Int {
    get { record.attempts }
    set { record.attempts = newValue }
  }

  /// When it expires, in seconds since 1970. Retrying an entry starts its time again.
  var expiry: TimeInterval? { envelope.expiresAfter.map { (state.retryDate ?? envelope.date) + $0 } }

  /// The body of an entry that has a batch name, which is read without decoding the request.
  var batchBody: Data { Data(archivedRequest.suffix(max(0, envelope.batch?.size ?? 0))) }

  mutating func setRequest(_ request: Request, envelope: Envelope, fileSize: Int64) throws {
    archivedRequest = try RequestArchive.content(
      of: request, date: Date(timeIntervalSince1970: envelope.date), reference: \.lastPathComponent)
    self.envelope = envelope
    record.content = try RequestArchive.pack(envelope, archivedRequest)
    record.size = Int64(record.content.count) &+ fileSize
  }

  /// Decodes the request, whose files are in the folder that `files` gives.
  func request(files: () -> URL) throws -> (request: Request, date: Date) {
    var (request, date) = try RequestArchive.request(from: archivedRequest) { name in
      name.isToken && name != ".." ? files().appendingPathComponent(name) : nil
    }
    guard request.storePolicy != .unspecified else { throw RequestArchive.Unreadable() }
    request.delivery = envelope.delivery
    return (request, date)
  }

  /// The record with the changes that were made to ``state`` and ``refusal``.
  func encoded() throws -> RequestRecord {
    var encoded = record
    let head = ReplyHead(
      status: refusal?.statusCode, headers: refusal?.headers.map { [$0, $1] }, state: state)
    encoded.reply = try RequestArchive.pack(head, refusal?.data ?? Data())
    return encoded
  }

  /// Takes over the encoded state of `other`, which must equal this entry's.
  func encoded(like other: RequestRecord) -> RequestRecord {
    var encoded = record
    encoded.reply = other.reply
    return encoded
  }
}

/// What the outbox needs to know about a stored request without decoding it.
struct Envelope: Codable, Sendable {
  struct Batch: Codable, Sendable {
    var name: String
    /// A digest of the name, method, URL and headers. Only entries that agree in it share a request.
    var group: String
    /// The length of the body, which is the end of the record's content.
    var size: Int
  }

  var format: Int = 2
  /// When the request was made, in seconds since 1970.
  var date: TimeInterval
  var account: String?
  var lane: String?
  var after: [Int64]?
  var supersedes: String?
  var expiresAfter: TimeInterval?
  var batch: Batch?
  var metadata: [String: String]?
  /// Whether the caller chose the idempotency key. Format 1 does not say.
  var hasOwnKey: Bool?
  var traceparent: String?
  var tracestate: String?

  /// The span of whoever made the request.
  var trace: TraceContext? {
    get { TraceContext(traceparent: traceparent, tracestate: tracestate) }
    set { (traceparent, tracestate) = (newValue?.traceparent, newValue?.tracestate) }
  }

  /// Splits a record's content into its envelope and its archived request. Format 1 has only the latter.
  static func open(_ content: Data) -> (Envelope, Data)? {
    if let opened: (Envelope, Data) = try? RequestArchive.unpack(content) { return opened }
    return Checksum.open(content).map { _ in (Envelope(format: 1, date: 0), content) }
  }

  var delivery: Request.Delivery {
    var delivery = Request.Delivery()
    (delivery.lane, delivery.after, delivery.supersedes) = (lane ?? "", after ?? [], supersedes)
    (delivery.expiresAfter, delivery.batch, delivery.metadata) = (expiresAfter, batch?.name, metadata ?? [:])
    return delivery
  }

  var laneKey: Lane { Lane(name: lane ?? "") }

  var supersedeTag: String? { supersedes.map { Tag.superseding($0, in: laneKey, account: account) } }

  var tags: [String] {
    [Tag.lane(laneKey, account: account)] + [supersedeTag].compactMap { $0 }
      + Set(after ?? []).sorted().map(Tag.child(of:))
  }
}

/// A lane's name, escaped so that it is ASCII and compares the same in Swift and in any database.
struct Lane: Hashable, Sendable {
  let escaped: String

  init(escaped: String) { self.escaped = escaped }
  init(name: String) { escaped = Tag.escape(name) }
}

/// The terms under which a store indexes records.
enum Tag {
  static let childPrefix: String = "after/"

  static func lanePrefix(account: String?) -> String { "lane/\(part(for: account))/" }
  static func lane(_ lane: Lane, account: String?) -> String { lanePrefix(account: account) + lane.escaped }
  static func child(of parent: Entry.ID) -> String { childPrefix + String(parent) }

  static func superseding(_ key: String, in lane: Lane, account: String?) -> String {
    "supersedes/\(part(for: account))/\(lane.escaped)/\(escape(key))"
  }

  /// Swift counts canonically equivalent strings as equal, so they must give the same bytes.
  static func escape(_ text: String) -> String {
    let isASCII = text.utf8.allSatisfy { $0 < 0x80 }
    return PercentEncoding.escape((isASCII ? text : text.precomposedStringWithCanonicalMapping).utf8)
  }

  private static func part(for account: String?) -> String { account.map { "@" + escape($0) } ?? "" }
}

extension RequestRecord {
  /// ASCII terms under which a store should index the record, for ``RequestStore/records(_:tag:after:limit:)``.
  ///
  /// They are read from ``content``, and change only with it.
  public var tags: [String] { (Envelope.open(content)?.0 ?? Envelope(date: 0)).tags }
}
