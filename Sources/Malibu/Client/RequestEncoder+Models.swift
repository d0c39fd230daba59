import Foundation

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
