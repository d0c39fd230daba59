import Foundation
import MalibuStorage

/// A record with its notes decoded. Its request is decoded only to be sent or shown.
///
/// docs/contributing/offline-format.md describes the bytes.
/// Users' stores hold them, so a key may be added but never changed.
package struct Entry: Sendable {
  package typealias ID = StoredRequest.ID

  /// What the rules need to know without the request. Times are in seconds since 1970.
  package struct Notes: Codable, Equatable, Sendable {
    /// Whether the caller chose the idempotency key.
    @Sparse var hasOwnKey: Bool
    @Sparse package var hasFiles: Bool
    @Sparse var isResumable: Bool
    /// The bytes in the copies of its files.
    @Sparse package var fileSize: Int64
    var notBefore: TimeInterval?
    var expiresAfter: TimeInterval?
    var expiry: TimeInterval?
    var supersedes: String?
    var batch: BatchOptions?

    @Sparse package var attempts: Int
    /// When the first of those attempts failed.
    var failingSince: TimeInterval?
    /// Whether an attempt's fate is unknown. The key and the bytes then stay as they are.
    @Sparse package var mayHaveArrived: Bool
    /// Whether each of those attempts was answered with a 503.
    @Sparse var wasOnlyBusy: Bool
    /// The idempotency key of the batch in which it may have arrived.
    package var batchKey: String?
    /// The most members of a batch that starts here, after a larger one was refused.
    var batchLimit: Int?
    var failure: Failure?
    /// Whether the server has refused it, and would repeat that under the same idempotency key.
    @Sparse var isRefused: Bool
    /// The highest offset that an attempt has moved a resumable upload to.
    var uploadOffset: Int64?
    var status: Int?
    var headers: [[String]]?

    /// Whether a later entry has named this one in `after`.
    @Sparse package var hasChildren: Bool
    /// How many of its parents are in the store, and how many of those are not pending.
    @Sparse package var parents: Int
    @Sparse package var failedParents: Int
    /// Whether it has failed only because a parent has, and so comes back with its parents.
    @Sparse var followsParents: Bool
  }

  struct BatchOptions: Codable, Equatable, Sendable {
    var name: String
    /// A digest of the name, method, URL and headers. Only entries that agree in it share a request.
    var group: String
    /// The length of the body, which is the end of the record's content.
    var size: Int
  }

  /// Its `notes` are out of date until it is ``encoded()``.
  package var record: RequestRecord
  package var notes = Notes()
  /// The start of the body of the last reply. It follows the notes' JSON.
  var replyBody = Data()
  /// Whether the notes were damaged, so that nothing is known about the entry.
  package private(set) var isUnreadable: Bool = false
  /// What the totals count it as, if it is in the store.
  var counted: (state: RequestRecord.State, size: Int64)?
  /// Whether the record's content is not the one in the store.
  var hasNewContent: Bool = false

  package init(_ record: RequestRecord) {
    self.record = record
    guard let bytes = record.notes else { return }
    if let opened: (notes: Notes, body: Data) = try? RequestArchive.unpack(bytes) {
      notes = opened.notes
      replyBody = opened.body
    } else {
      isUnreadable = true
      notes.mayHaveArrived = true
      notes.hasChildren = true
    }
  }

  package var id: ID { record.id }
  package var lane: LaneKey { record.lane }
  package var state: RequestRecord.State { record.state }

  /// The server's last reply.
  var reply: StoredRequest.Refusal? {
    get {
      guard let status = notes.status else { return nil }
      let fields = (notes.headers ?? []).filter { $0.count == 2 }.map { (name: $0[0], value: $0[1]) }
      return StoredRequest.Refusal(statusCode: status, headers: Headers(fields), data: Data(replyBody))
    }
    set {
      notes.status = newValue?.statusCode
      notes.headers = newValue?.headers.map { [$0, $1] }
      replyBody = newValue?.data ?? Data()
    }
  }

  /// The body of an entry that has a batch name, read without decoding the request, or `nil` if it is damaged.
  var batchBody: Data? {
    record.content.flatMap(Checksum.open).map { Data($0.suffix(max(0, notes.batch?.size ?? 0))) }
  }

  /// The status of the reply that moved it to the failed list, if one did. Format 1 kept no failure beside that.
  var refusalStatus: Int? {
    guard state != .pending else { return nil }
    guard let failure = notes.failure else { return notes.status }
    return failure.status
  }

  /// The ids in its `delivery.after`, if it has its content and still waits for any of them.
  package var namedParents: [ID] {
    guard notes.parents != 0, let archived = try? archived(files: { URL(fileURLWithPath: "/") }) else {
      return []
    }
    return archived.request.delivery.after
  }

  func hasExpired(at now: TimeInterval) -> Bool { notes.expiry.map { $0 <= now } ?? false }

  /// Decodes the request, whose files are in the folder that `files` gives.
  package func archived(files: () -> URL?) throws -> RequestArchive.Contents {
    guard !isUnreadable, let content = record.content else { throw RequestArchive.Unreadable() }
    let archived = try RequestArchive.contents(of: content) { name in
      name.isToken && name != ".." ? files()?.appendingPathComponent(name, isDirectory: false) : nil
    }
    guard archived.request.storePolicy != .unspecified else { throw RequestArchive.Unreadable() }
    return archived
  }

  /// Replaces the request. Its files must be copies already, since only their names are kept.
  mutating func setContent(_ archived: RequestArchive.Contents) throws {
    let content = try RequestArchive.content(
      of: archived.request, date: archived.date, trace: archived.trace, reference: \.lastPathComponent)
    record.content = content
    record.size = Int64(content.count) &+ notes.fileSize
    hasNewContent = true
  }

  /// Changes the request, in an entry that has its content.
  mutating func editRequest(_ edit: (inout Request) -> Void) throws {
    var archived = try archived { URL(fileURLWithPath: "/") }
    edit(&archived.request)
    try setContent(archived)
  }

  /// Puts the bytes of the copies in `folder` into the request, for a store that has no folder.
  package mutating func readFiles(in folder: URL) throws {
    var archived = try archived { folder }
    guard try archived.request.sizeOfFiles() == notes.fileSize else { throw RequestArchive.Unreadable() }
    archived.request = try archived.request.readingFiles()
    notes.hasFiles = false
    notes.fileSize = 0
    try setContent(archived)
  }

  /// The record with the changes that were made to the notes.
  package func encoded() throws -> RequestRecord {
    var encoded = record
    guard !isUnreadable else { return encoded }
    encoded.notes = notes == Notes() ? nil : try RequestArchive.pack(notes, [replyBody])
    return encoded
  }

  /// Moves it to the failed list. With `holding`, the rest of its lane waits for it there.
  mutating func fail(_ failure: Failure, holding: Bool = false) {
    record.state = .failed
    record.isInLine = holding
    notes.failure = failure
    notes.batchLimit = nil
  }

  /// Makes it pending, with a new count of attempts.
  mutating func putBack() {
    record.state = .pending
    record.isInLine = true
    reply = nil
    notes.attempts = 0
    notes.failingSince = nil
    notes.failure = nil
    notes.isRefused = false
    notes.followsParents = false
    notes.uploadOffset = nil
  }
}

/// The terms of an entry's links, and the keys of marks.
extension Entry {
  package static func tag(forChildrenOf parent: ID) -> String { "after/\(parent)" }
  static func tag(forBatch key: String) -> String { "batch/" + LaneKey.escape(key) }

  /// Its value is the id of the entry that has superseded this one, its own if it was removed, or 0 if it is back.
  package static func mark(forRemovalOf id: ID) -> String { String(id) }

  /// Links the entries that set one value. As a mark, it has the highest id among those that may have arrived.
  package var valueTag: String? { valueTag(of: lane.owner) }

  func valueTag(of owner: String) -> String? { notes.supersedes.map { "value/\(owner)/\(lane.name)/\($0)" } }
}

/// Why an attempt failed, or why an entry moved to the failed list.
struct Failure: Codable, Equatable, Sendable {
  private static let maxReasonLength: Int = 1000

  var date: TimeInterval
  var kind: String
  var status: Int?
  var reason: String

  init(_ error: NetworkError, at date: TimeInterval) {
    self.date = date
    kind = error.kind.description
    status = error.response?.statusCode
    reason = String(error.reason.unicodeScalars.prefix(Self.maxReasonLength))
  }

  var error: NetworkError { NetworkError(kind: NetworkError.Kind(kind), reason: reason, wasSent: false) }
}

extension LaneKey {
  /// Longer text is replaced by its digest, since databases limit the size of what they index.
  private static let maxLength: Int = 512

  package init(lane: String, signIn: SignIn?) {
    self.init(name: Self.escape(lane), owner: Self.owner(for: signIn))
  }

  /// Who the entries belong to.
  package var signIn: SignIn? { owner.isEmpty ? nil : SignIn(id: PercentEncoding.unescape(owner)) }

  package static func owner(for signIn: SignIn?) -> String {
    signIn?.account.map { "@" + PercentEncoding.escape($0.utf8) } ?? signIn?.id ?? ""
  }

  /// ASCII that compares in any database as `text` does in Swift, where canonically equivalent strings are equal.
  package static func escape(_ text: String) -> String {
    let isASCII = text.utf8.allSatisfy { $0 < 0x80 }
    let escaped = PercentEncoding.escape((isASCII ? text : text.precomposedStringWithCanonicalMapping).utf8)
    return escaped.utf8.count <= maxLength ? escaped : "#" + SHA256.hex(of: escaped)
  }
}
