import Foundation

/// A request's parameters and body as they are sent.
struct EncodedContent {
  var query: String?
  var body: Payload?
  var type: String?

  /// Only the encoder knows a form's boundary, so only it can write that type.
  var hasBoundary: Bool { type?.hasPrefix("multipart/form-data; boundary=") == true }
}

extension RequestEncoder {
  func parameterEncoder(for type: ContentType) -> (any ParameterEncoding)? {
    configuration.parameterEncoders[type] ?? Malibu.parameterEncoders[type]
  }

  func content(of request: Request) throws -> EncodedContent {
    var content = EncodedContent(query: try query(of: request), type: request.contentType.header)
    switch request.body?.content {
    case .data(let data):
      content.body = Payload(data)
    case .file(let url):
      content.body = try Payload(segments: [.file(url)])
    case .fileRange(let url, let range):
      content.body = try Payload(segments: [.fileRange(url, range)])
    case .resumable(let upload):
      try upload.check(in: request)
      if request.method != .delete { content.body = try Payload(segments: [.file(upload.url)]) }
    case .encodable:
      return try self.content(of: writingModels(of: request))
    case .stream(let chunks):
      content.body = Payload(source: .oneShot(chunks), length: chunks.length)
    case .multipart(let form):
      try addForm(form, with: request.parameterTree, to: &content)
    case nil where request.contentType != .query && !request.parameterTree.isEmpty:
      let data = try encode(request.parameterTree, as: request.contentType)
      content.body = data.map(Payload.init)
      if let data, request.contentType == .multipartFormData {
        content.type = try MultipartFormEncoder.contentType(ofBodyStarting: data)
      }
    case nil:
      break
    }
    content.type = content.body == nil ? nil : content.type ?? "application/octet-stream"
    return content
  }

  /// Parameters go in the URL when that is their type, or when the body has no room for them.
  func query(of request: Request) throws -> String? {
    var members = request.queryTree
    switch request.body?.content {
    case .multipart: break
    case nil where request.contentType != .query: break
    default: members.merge(request.parameterTree) { query, _ in query }
    }
    guard !members.isEmpty, let query = try encode(members, as: .query) else { return nil }
    return PercentEncoding.repair(String(decoding: query, as: UTF8.self))
  }

  private func addForm(
    _ form: MultipartForm, with members: [String: Parameter], to content: inout EncodedContent
  ) throws {
    let encoder = parameterEncoder(for: .multipartFormData) as? MultipartFormEncoder ?? MultipartFormEncoder()
    let segments = try encoder.segments(of: form, adding: members)
    if case .bytes(let start) = segments.first {
      content.type = try MultipartFormEncoder.contentType(ofBodyStarting: start)
    }
    content.body = try Payload(segments: segments)
  }

  func encode(_ members: [String: Parameter], as type: ContentType) throws -> Data? {
    guard let encoder = parameterEncoder(for: type) else {
      throw NetworkError(
        kind: .invalidRequest,
        reason:
          "there are parameters and no encoder for \(type.header ?? "the query"); add one to Malibu.parameterEncoders"
      )
    }
    return try encoder.encode(tree: members)
  }
}

extension RequestEncoder {
  /// The request with its models written out, so that it no longer depends on an encoder.
  func writingModels(of original: Request) throws -> Request {
    var request = original
    if let model: any Encodable = original.queryModel {
      request.queryTree.merge(try fields(of: model, in: original)) { given, _ in given }
      request.queryModel = nil
    }
    guard case .encodable(let model) = original.body?.content else { return request }
    switch original.contentType {
    case .formURLEncoded:
      request.body = .data(try encode(fields(of: model, in: original), as: .formURLEncoded) ?? Data())
    case .multipartFormData:
      request.parameterTree.merge(try fields(of: model, in: original)) { given, _ in given }
      request.body = .multipart(MultipartForm())
    default:
      request.body = .data(try bytes(of: model, in: original))
      if original.contentType == .query { request.contentType = .json }
    }
    return request
  }

  /// Going through the encoder's JSON is what applies its key, date and data strategies.
  private func fields(of model: any Encodable, in request: Request) throws -> [String: Parameter] {
    let json = try bytes(of: model, in: request)
    guard let object = try? JSONSerialization.jsonObject(with: json) as? [String: Any] else {
      throw NetworkError(
        kind: .invalidRequest,
        reason:
          "a form or a query needs a JSON object, and the encoder wrote \(type(of: model)) as something else")
    }
    return Parameter.members(from: object)
  }

  private func bytes(of model: any Encodable, in request: Request) throws -> Data {
    do {
      return try (request.encoder ?? configuration.encoder).encode(model)
    } catch let error as EncodingError {
      guard case .invalidValue(_, let context) = error else { throw error }
      let path = context.codingPath.map(\.stringValue).joined(separator: ".")
      throw NetworkError(
        kind: .invalidRequest,
        reason: "the model cannot be encoded at \"\(path)\": \(context.debugDescription)",
        underlyingError: error)
    }
  }
}

extension Request {
  var hasModels: Bool {
    if case .encodable = body?.content { true } else { queryModel != nil }
  }
}
