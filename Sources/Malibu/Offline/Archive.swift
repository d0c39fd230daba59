import Foundation
import MalibuStorage

/// The bytes of a record: a checksum, one line of JSON, and then raw bytes that the JSON points into.
///
/// docs/offline.md describes the format. Users' stores hold it, so a key may be added but never changed.
enum Archive {
  struct Unreadable: Error {}

  private struct Head: Codable {
    var date: Double
    var method: String
    var baseUrl: String?
    var resource: String
    var contentType: String
    var customType: String?
    var headers: [String: String]
    var parameters: [String: Value]
    var query: [String: Value]
    var timeout: String?
    var storePolicy: String
    var cachePolicy: String?
    var body: Segment?
    var parts: [Part]?
  }

  private struct Part: Codable {
    var name: String
    var fileName: String?
    var mimeType: String?
    var content: Segment
  }

  private struct Segment: Codable {
    var file: String?
    var offset: Int?
    var length: Int?
  }

  private struct ReplyHead: Codable {
    var status: Int
    var headers: [[String]]
  }

  private static let contentTypes: [String: ContentType] = [
    "query": .query, "form": .formURLEncoded, "json": .json, "multipart": .multipartFormData,
  ]

  /// The request's files must already be copies, since only their names are kept.
  static func content(of request: Request, date: Date) throws -> Data {
    var bytes: Data = Data()
    func segment(_ content: BodySegment) -> Segment {
      switch content {
      case .file(let url): return Segment(file: url.lastPathComponent)
      case .bytes(let data):
        defer { bytes += data }
        return Segment(offset: bytes.count, length: data.count)
      }
    }
    let knownType: String? = contentTypes.first { $0.value == request.contentType }?.key
    var head: Head = Head(
      date: date.timeIntervalSince1970, method: request.method.rawValue, baseUrl: request.storedBaseUrl,
      resource: request.resource, contentType: knownType ?? "custom",
      customType: knownType == nil ? request.contentType.header : nil, headers: request.headers,
      parameters: request.parameterTree.mapValues(Value.init), query: request.queryTree.mapValues(Value.init),
      timeout: request.timeout.map { String($0) }, storePolicy: request.storePolicy.rawValue,
      cachePolicy: request.cachePolicy?.rawValue)
    switch request.body?.content {
    case .data(let data): head.body = segment(.bytes(data))
    case .file(let url): head.body = segment(.file(url))
    case .multipart(let form):
      head.parts = form.parts.map {
        Part(name: $0.name, fileName: $0.fileName, mimeType: $0.mimeType, content: segment($0.content))
      }
    case nil: break
    default: throw NetworkError(kind: .invalidRequest, reason: "a streamed body cannot be stored")
    }
    return try pack(head, bytes)
  }

  static func reply(from response: Response) throws -> Data {
    let fields: [[String]] = response.headers.filter { !$0.name.equalsIgnoringCase("Set-Cookie") }.map {
      [$0, $1]
    }
    return try pack(ReplyHead(status: response.statusCode, headers: fields), response.data.prefix(1 << 20))
  }

  /// Reads a record whose files are in `files`.
  static func entry(from record: RequestRecord, files: URL) throws -> StoredRequest {
    let (head, bytes): (Head, Data) = try unpack(record.content)
    func content(_ segment: Segment) throws -> BodySegment {
      if let name: String = segment.file, name.isToken, name != ".." {
        return .file(files.appendingPathComponent(name))
      }
      guard let offset: Int = segment.offset, let length: Int = segment.length,
        (0...bytes.count).contains(offset),
        (0...bytes.count - offset).contains(length)
      else { throw Unreadable() }
      return .bytes(Data(bytes.dropFirst(offset).prefix(length)))
    }
    guard let type: ContentType = contentTypes[head.contentType] ?? head.customType.map(ContentType.custom),
      let policy: StorePolicy = StorePolicy(rawValue: head.storePolicy), policy != .unspecified
    else { throw Unreadable() }
    var request: Request = Request(
      method: Request.Method(rawValue: head.method), resource: head.resource, contentType: type,
      headers: head.headers,
      storePolicy: policy, cachePolicy: head.cachePolicy.flatMap(CachePolicy.init))
    request.storedBaseUrl = head.baseUrl
    request.parameterTree = try head.parameters.mapValues { try $0.parameter() }
    request.queryTree = try head.query.mapValues { try $0.parameter() }
    request.timeout = head.timeout.flatMap(Double.init)
    switch try head.body.map(content) {
    case .bytes(let data): request.body = .data(data)
    case .file(let url): request.body = .file(url)
    case nil: break
    }
    if let parts: [Part] = head.parts {
      var form: MultipartForm = MultipartForm()
      form.parts = try parts.map {
        MultipartForm.Part(
          name: $0.name, fileName: $0.fileName, mimeType: $0.mimeType, content: try content($0.content))
      }
      request.body = .multipart(form)
    }
    return StoredRequest(
      id: record.id, request: request, date: Date(timeIntervalSince1970: head.date),
      attempts: record.attempts,
      refusal: record.reply.flatMap(refusal))
  }

  /// A reply that cannot be read is no reason to give up on its request.
  private static func refusal(from archived: Data) -> StoredRequest.Refusal? {
    guard let (head, body): (ReplyHead, Data) = try? unpack(archived) else { return nil }
    let fields: [Headers.Element] = head.headers.filter { $0.count == 2 }.map { ($0[0], $0[1]) }
    return StoredRequest.Refusal(statusCode: head.status, headers: Headers(fields), data: Data(body))
  }

  private static func pack(_ head: some Encodable, _ bytes: Data) throws -> Data {
    Checksum.seal(try JSONEncoder().encode(head) + [UInt8(ascii: "\n")] + bytes)
  }

  private static func unpack<Fields: Decodable>(_ sealed: Data) throws -> (Fields, Data) {
    guard let content: Data = Checksum.open(sealed),
      let end: Int = content.firstIndex(of: UInt8(ascii: "\n")),
      let fields: Fields = try? JSONDecoder().decode(Fields.self, from: content[..<end])
    else { throw Unreadable() }
    return (fields, content[end...].dropFirst())
  }
}
