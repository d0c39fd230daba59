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
