import Foundation
import MalibuCore

/// The bytes of a stored request: a checksum, one line of JSON, and then raw bytes that the JSON points into.
///
/// docs/contributing/offline-format.md describes the format.
/// Users' stores hold it, so a key may be added but never changed.
package enum RequestArchive {
  package struct Unreadable: Error {
    package init() {}
  }

  /// A request, and when and in which span it was made.
  package struct Contents: Sendable {
    package var request: Request
    package var date: Date
    package var trace: TraceContext?

    package init(request: Request, date: Date, trace: TraceContext?) {
      self.request = request
      self.date = date
      self.trace = trace
    }
  }

  private struct Head: Codable {
    var date: Double
    var method: String
    var baseUrl: String?
    var resource: String
    var contentType: String
    var customType: String?
    var headers: [String: String]
    var parameters: [String: Value]
    /// Absent unless it is `true`.
    var hasOnlyNilParameters: Bool?
    var query: [String: Value]
    var timeout: String?
    var deadline: String?
    var storePolicy: String
    var cachePolicy: String?
    var cacheKey: String?
    var cacheGroup: String?
    var label: String?
    /// Absent unless it is `false`.
    var decompresses: Bool?
    var followsRedirects: Bool?
    var compressesBody: Bool?
    var body: Segment?
    var parts: [Part]?
    var delivery: Delivery?
    var traceparent: String?
    var tracestate: String?
  }

  private struct Part: Codable {
    var name: String
    var fileName: String?
    var mimeType: String?
    var content: Segment
  }

  /// A range and a resumable file do not use `file`, so that a release which does not know them finds the
  /// request unreadable, and does not send the whole file as its body.
  private struct Segment: Codable {
    var file: String?
    var offset: Int?
    var length: Int?
    var range: FileRange?
    var resumable: Resumable?
  }

  private struct FileRange: Codable {
    var file: String
    var start: Int64
    var end: Int64
  }

  private struct Resumable: Codable {
    var file: String
    var metadata: [String: String]
    var chunkSize: Int
  }

  private static let contentTypes: [String: ContentType] = [
    "query": .query, "form": .formURLEncoded, "json": .json, "multipart": .multipartFormData,
  ]

  /// Encodes a request. An attached file is stored as the name that `reference` returns, not as its bytes.
  package static func content(
    of request: Request, date: Date, trace: TraceContext? = nil, reference: (URL) -> String
  ) throws -> Data {
    var pieces: [Data] = []
    var offset = 0
    func segment(_ content: BodySegment) -> Segment {
      switch content {
      case .file(let url): return Segment(file: reference(url))
      case .fileRange(let url, let range):
        return Segment(range: FileRange(file: reference(url), start: range.lowerBound, end: range.upperBound))
      case .bytes(let data):
        pieces.append(data)
        offset += data.count
        return Segment(offset: offset - data.count, length: data.count)
      }
    }
    let knownType = contentTypes.first { $0.value == request.contentType }?.key
    // JSON cannot hold infinity or NaN, and a broken clock must not prevent storing the request.
    let seconds = date.timeIntervalSince1970
    var head = Head(
      date: seconds.isFinite ? seconds : 0, method: request.method.rawValue, baseUrl: request.storedBaseUrl,
      resource: request.resource, contentType: knownType ?? "custom",
      customType: knownType == nil ? request.contentType.header : nil, headers: request.headers,
      parameters: request.parameterTree.mapValues(Value.init), query: request.queryTree.mapValues(Value.init),
      timeout: request.timeout.map { String($0) }, storePolicy: request.storePolicy.rawValue,
      cachePolicy: request.cachePolicy?.rawValue, cacheKey: request.cacheKey, cacheGroup: request.cacheGroup,
      label: request.label)
    // One that had passed from the start would never let the request be sent.
    if let deadline = request.deadline, deadline > 0 { head.deadline = String(deadline) }
    if !request.decompresses { head.decompresses = false }
    if request.hasOnlyNilParameters { head.hasOnlyNilParameters = true }
    head.followsRedirects = request.followsRedirects
    head.compressesBody = request.compressesBody
    if request.storePolicy != .unspecified, request.delivery != Request.Delivery() {
      head.delivery = Delivery(request.delivery)
    }
    head.traceparent = trace?.traceparent
    head.tracestate = trace?.tracestate
    switch request.body?.content {
    case .data(let data): head.body = segment(.bytes(data))
    case .file(let url): head.body = segment(.file(url))
    case .fileRange(let url, let range): head.body = segment(.fileRange(url, range))
    case .resumable(let upload):
      head.body = Segment(
        resumable: Resumable(
          file: reference(upload.url), metadata: upload.metadata, chunkSize: upload.chunkSize))
    case .multipart(let form):
      head.parts = form.parts.map {
        Part(name: $0.name, fileName: $0.fileName, mimeType: $0.mimeType, content: segment($0.content))
      }
    case nil: break
    default: throw NetworkError(kind: .invalidRequest, reason: "a streamed body cannot be stored")
    }
    return try pack(head, pieces)
  }

  /// Decodes a request and its date. `file` maps a stored file name to its URL, or returns `nil` to reject
  /// it.
  package static func contents(of archived: Data, file: (String) -> URL?) throws -> Contents {
    let (head, bytes): (Head, Data) = try unpack(archived)
    func content(_ segment: Segment) throws -> BodySegment {
      if let url = segment.file.flatMap(file) { return .file(url) }
      guard let offset = segment.offset, let length = segment.length, (0...bytes.count).contains(offset),
        (0...bytes.count - offset).contains(length)
      else { throw Unreadable() }
      return .bytes(bytes.dropFirst(offset).prefix(length).fromIndexZero)
    }
    func body(_ segment: Segment) throws -> Request.Body {
      if let upload = segment.resumable, let url = file(upload.file) {
        return .resumable(ResumableFile(url: url, metadata: upload.metadata, chunkSize: upload.chunkSize))
      }
      if let range = segment.range, range.start <= range.end, let url = file(range.file) {
        return .file(url, range: range.start..<range.end)
      }
      return switch try content(segment) {
      case .bytes(let data): .data(data)
      case .file(let url): .file(url)
      case .fileRange(let url, let range): .file(url, range: range)
      }
    }
    guard let type = contentTypes[head.contentType] ?? head.customType.map(ContentType.custom),
      let policy = StorePolicy(rawValue: head.storePolicy)
    else { throw Unreadable() }
    var request = Request(
      method: Request.Method(rawValue: head.method), resource: head.resource, contentType: type,
      headers: head.headers, storePolicy: policy, cachePolicy: head.cachePolicy.flatMap(CachePolicy.init))
    request.storedBaseUrl = head.baseUrl
    request.cacheKey = head.cacheKey
    request.cacheGroup = head.cacheGroup
    request.label = head.label
    request.parameterTree = head.parameters.mapValues(\.parameter)
    // A choice that mattered was stored as a header.
    request.hasChosenJSON = false
    request.hasOnlyNilParameters = head.hasOnlyNilParameters ?? false
    request.queryTree = head.query.mapValues(\.parameter)
    request.timeout = head.timeout.flatMap(Double.init)
    request.deadline = head.deadline.flatMap(Double.init)
    request.decompresses = head.decompresses ?? true
    request.followsRedirects = head.followsRedirects
    request.compressesBody = head.compressesBody
    request.body = try head.body.map(body)
    if let parts = head.parts {
      var form = MultipartForm()
      form.parts = try parts.map {
        MultipartForm.Part(
          name: $0.name, fileName: $0.fileName, mimeType: $0.mimeType, content: try content($0.content))
      }
      request.body = .multipart(form)
    }
    if let delivery = head.delivery { request.delivery = delivery.options }
    return Contents(
      request: request, date: Date(timeIntervalSince1970: head.date),
      trace: TraceContext(traceparent: head.traceparent, tracestate: head.tracestate))
  }

  /// Keys are sorted, so that equal requests give equal bytes.
  package static func pack(_ head: some Encodable, _ pieces: [Data]) throws -> Data {
    let encoder = JSONEncoder()
    encoder.outputFormatting = .sortedKeys
    return Checksum.seal(joining: [try encoder.encode(head) + [UInt8(ascii: "\n")]] + pieces)
  }

  package static func unpack<Fields: Decodable>(_ sealed: Data) throws -> (Fields, Data) {
    guard let content = Checksum.open(sealed),
      let length = content.withUnsafeBytes({ $0.firstIndex(of: UInt8(ascii: "\n")) }),
      let fields = try? JSONCoder().decode(Fields.self, from: content.prefix(length))
    else { throw Unreadable() }
    return (fields, content.dropFirst(length + 1))
  }
}

extension RequestArchive {
  /// A parameter as a JSON object whose one key is its type; a null has no key.
  ///
  /// Fractions are stored as text, so that no JSON library rounds them. Scalars are coded in functions of
  /// their own, which keeps the recursive frames small enough for the deepest parameters on a small stack.
  struct Value: Codable {
    private enum Key: String, CodingKey {
      case bool, int, uint, double, decimal, string, data, array, object
    }

    let parameter: Parameter

    init(_ parameter: Parameter) { self.parameter = parameter }

    init(from decoder: any Decoder) throws {
      let container = try decoder.container(keyedBy: Key.self)
      if let elements = try container.decodeIfPresent([Value].self, forKey: .array) {
        parameter = .array(elements.map(\.parameter))
      } else if let members = try container.decodeIfPresent([String: Value].self, forKey: .object) {
        parameter = .object(members.mapValues(\.parameter))
      } else {
        parameter = try Self.scalar(in: container)
      }
    }

    func encode(to encoder: any Encoder) throws {
      var container = encoder.container(keyedBy: Key.self)
      switch parameter {
      case .array(let elements): try container.encode(elements.map(Value.init), forKey: .array)
      case .object(let members): try container.encode(members.mapValues(Value.init), forKey: .object)
      default: try encodeScalar(to: &container)
      }
    }

    private static func scalar(in container: KeyedDecodingContainer<Key>) throws -> Parameter {
      if let text = try container.decodeIfPresent(String.self, forKey: .double) {
        guard let number = Double(text), number.isFinite else { throw Unreadable() }
        return .double(number)
      }
      if let text = try container.decodeIfPresent(String.self, forKey: .decimal) {
        guard let number = Decimal(string: text) else { throw Unreadable() }
        return .decimal(number)
      }
      if let text = try container.decodeIfPresent(String.self, forKey: .string) { return .string(text) }
      if let data = try container.decodeIfPresent(Data.self, forKey: .data) { return .data(data) }
      if let flag = try container.decodeIfPresent(Bool.self, forKey: .bool) { return .bool(flag) }
      if let number = try container.decodeIfPresent(Int64.self, forKey: .int) { return .integer(number) }
      return try container.decodeIfPresent(UInt64.self, forKey: .uint).map(Parameter.unsigned) ?? .null
    }

    /// An invalid parameter never gets here, because its request is refused before it is stored.
    private func encodeScalar(to container: inout KeyedEncodingContainer<Key>) throws {
      switch parameter {
      case .bool(let value): try container.encode(value, forKey: .bool)
      case .integer(let value): try container.encode(value, forKey: .int)
      case .unsigned(let value): try container.encode(value, forKey: .uint)
      case .double: try container.encode(parameter.text, forKey: .double)
      case .decimal: try container.encode(parameter.text, forKey: .decimal)
      case .string, .date: try container.encode(parameter.text, forKey: .string)
      case .data(let value): try container.encode(value, forKey: .data)
      case .null, .array, .object, .invalid, .tooDeep: break
      }
    }
  }
}
