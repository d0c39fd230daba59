import Foundation

/// A request's parameters and body as they are sent.
struct EncodedContent {
  var query: String?
  var body: Payload?
  var type: String?

  /// Only the encoder knows a form's boundary, so only it can write that type.
  var hasBoundary: Bool { type?.hasPrefix("multipart/form-data; boundary=") ?? false }
}

extension RequestEncoder {
  func parameterEncoder(for type: ContentType) -> (any ParameterEncoding)? {
    configuration.parameterEncoders[type]
      ?? Malibu.parameterEncoders.encoder(for: type, arrayStyle: configuration.arrayStyle)
  }

  /// How parameters or a model are written as a body: as the `Content-Type` that it will be sent under says.
  func format(of request: Request) -> ContentType {
    guard let type = label(of: request).flatMap(MediaType.init) else { return request.contentType }
    let essence = "\(type.type)/\(type.subtype)"
    let builtIn = [ContentType.json, .formURLEncoded, .multipartFormData].first { $0.header == essence }
    if let builtIn { return builtIn }
    if parameterEncoder(for: .custom(essence)) != nil { return .custom(essence) }
    return type.isJSON ? .json : request.contentType
  }

  /// The `Content-Type` header that replaces the request's content type. A custom type has its own encoder.
  private func label(of request: Request) -> String? {
    switch request.contentType {
    case .custom: nil
    case .formURLEncoded, .multipartFormData: request.header("Content-Type")
    case .json, .query: request.header("Content-Type") ?? inheritedHeaders()["Content-Type"]
    }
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
      content.body = Payload(source: .stream(chunks), length: chunks.length)
    case .multipart(let form):
      try addForm(form, with: request.parameterTree, to: &content)
    case nil where request.hasParametersInBody:
      let format = format(of: request)
      if request.parameterTree.isEmpty, parameterEncoder(for: format) == nil { break }
      let data = try encode(request.parameterTree, as: format)
      content.body = data.map(Payload.init)
      content.type = format.header
      if let data, format == .multipartFormData {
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
    let encoder =
      parameterEncoder(for: .multipartFormData) as? MultipartFormEncoder
      ?? MultipartFormEncoder(arrayStyle: configuration.arrayStyle)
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
  /// The request with its models and dates written out, so that it no longer depends on an encoder.
  func writingModels(of given: Request) throws -> Request {
    let original = labellingChosenJSON(in: given)
    var request = try writingDates(of: original)
    if let model: any Encodable = original.queryModel {
      request.queryTree.merge(try fields(in: bytes(of: model, in: original), of: model)) { given, _ in given }
      request.queryModel = nil
    }
    guard case .encodable(let model) = original.body?.content else { return request }
    let written = try bytes(of: model, in: original)
    var format = format(of: original)
    // An encoder that does not write JSON has written what the header says.
    if format != original.contentType, (try? Parameter(json: written)) == nil {
      format = original.contentType
    }
    switch format {
    case .formURLEncoded:
      request.body = .data(try encode(fields(in: written, of: model), as: format) ?? Data())
      request.contentType =
        format == original.contentType ? format : label(of: original).map(ContentType.custom) ?? format
    case .multipartFormData:
      request.parameterTree.merge(try fields(in: written, of: model)) { given, _ in given }
      request.body = .multipart(MultipartForm())
      request.contentType = format
    default:
      request.body = .data(written)
      if original.contentType == .query { request.contentType = .json }
    }
    request.hasChosenJSON = false
    return request
  }

  /// A request that asks for JSON outranks a client-wide `Content-Type` that would make it something else.
  private func labellingChosenJSON(in original: Request) -> Request {
    var request = original
    request.hasChosenJSON = false
    if case .multipart = original.body?.content { return request }
    guard original.hasChosenJSON, original.header("Content-Type") == nil, format(of: original) != .json,
      let inherited = label(of: original).flatMap(MediaType.init), !inherited.isJSON
    else { return request }
    request.headers["Content-Type"] = ContentType.json.header
    return request
  }

  private func writingDates(of original: Request) throws -> Request {
    guard original.hasDates else { return original }
    // Another encoder's default, seconds since 2001, is what no server expects.
    let coder = (original.encoder ?? configuration.encoder) as? JSONCoder ?? JSONCoder()
    func written(_ value: Parameter) throws -> Parameter {
      try value.replacingDates { try Parameter(json: coder.encode($0)) }
    }
    var request = original
    request.parameterTree = try original.parameterTree.mapValues(written)
    request.queryTree = try original.queryTree.mapValues(written)
    return request
  }

  /// Going through the encoder's JSON is what applies its key, date and data strategies.
  private func fields(in json: Data, of model: any Encodable) throws -> [String: Parameter] {
    guard case .object(let members)? = try? Parameter(json: json) else {
      throw NetworkError(
        kind: .invalidRequest,
        reason: "a form or a query needs a JSON object that is nested at most \(Parameter.maxDepth) deep, "
          + "and the encoder wrote \(type(of: model)) as something else")
    }
    return members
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
  /// Whether it has a model, a date or a choice of JSON for `writingModels(of:)` to write out.
  var hasModels: Bool {
    if case .encodable = body?.content { true } else { queryModel != nil || hasDates || hasChosenJSON }
  }

  fileprivate var hasDates: Bool {
    Parameter.object(parameterTree).hasDate || Parameter.object(queryTree).hasDate
  }

  fileprivate var hasParametersInBody: Bool {
    contentType != .query && (!parameterTree.isEmpty || hasOnlyNilParameters)
  }
}
