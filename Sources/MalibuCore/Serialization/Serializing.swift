import Foundation

/// Turns a response into a value.
public protocol Serializing: Sendable {
  /// What the response becomes.
  associatedtype Value: Sendable

  /// The value in `response`. An error that you throw reaches the caller as it is.
  func serialize(_ response: Response) throws -> Value
}

/// Reads a model from a body. `JSONDecoder` and `PropertyListDecoder` conform.
public protocol BodyDecoding: Sendable {
  /// The model in `data`.
  func decode<Value: Decodable>(_ type: Value.Type, from data: Data) throws -> Value
}

extension JSONDecoder: BodyDecoding {}
extension PropertyListDecoder: BodyDecoding {}

// The steps without arguments are disfavoured, so that a program's own extension of that name still wins.
extension Response {
  /// The body, which is also ``data``.
  @_disfavoredOverload
  public func toData() -> Data { data }

  /// The body as text, by its byte-order mark, or else its charset label, or else as UTF-8.
  ///
  /// Bytes that are not valid in that encoding are a `.decoding` error.
  @_disfavoredOverload
  public func toString() throws -> String {
    do {
      return try TextDecoder.text(of: data, charset: headers.mediaType?.parameter("charset"))
    } catch {
      throw decodingError(error.reason)
    }
  }

  /// The body as a JSON array of objects.
  @_disfavoredOverload
  public func toJsonArray() throws -> [[String: any Sendable]] {
    try json(as: [[String: any Sendable]].self, called: "an array of objects")
  }

  /// The body as a JSON object, of `String`, `Int`, `Double`, `Bool`, `NSNull`, arrays and dictionaries.
  ///
  /// A whole number too large for `Int` keeps its digits as a `UInt64` or a `Decimal`.
  @_disfavoredOverload
  public func toJsonDictionary() throws -> [String: any Sendable] {
    try json(as: [String: any Sendable].self, called: "an object")
  }

  /// What `serializer` makes of this response.
  public func serialize<Serializer: Serializing>(using serializer: Serializer) throws -> Serializer.Value {
    try serializer.serialize(self)
  }

  /// The JSON body as plain Swift values of type `Shape`. `name` describes that type in the error message.
  package func json<Shape>(as shape: Shape.Type, called name: String, rootKeys: [String] = []) throws -> Shape
  {
    let json = try jsonData()
    let value: Parameter
    do {
      value = Parameter(try JSONSerialization.jsonObject(with: json, options: .fragmentsAllowed)) ?? .null
    } catch {
      let detail = (error as NSError).userInfo[NSDebugDescriptionErrorKey] as? String ?? "\(error)"
      throw decodingError("the body is not valid JSON: \(detail)", cause: error)
    }
    guard (try? value.check()) != nil else {
      throw decodingError(
        "the JSON is nested more than \(Parameter.maxDepth) deep, or has a number out of range")
    }
    let native = try member(of: value, at: rootKeys).withFractionsAsDoubles.nativeValue
    guard let shaped = native as? Shape else { throw decodingError("the JSON is not \(name)") }
    return shaped
  }

  private func member(of root: Parameter, at keys: [String]) throws -> Parameter {
    try keys.indices.reduce(root) { parent, index in
      if case .object(let members) = parent, let member = members[keys[index]] { return member }
      throw decodingError("the key \(keys[...index].joined(separator: ".")) is missing")
    }
  }

  /// The body as UTF-8 with no byte-order mark.
  func jsonData() throws -> Data {
    guard !TextDecoder.isEmpty(data) else { throw emptyBodyError }
    do {
      return try TextDecoder.utf8(ofJSON: data, charset: headers.mediaType?.parameter("charset"))
    } catch {
      throw decodingError(error.reason)
    }
  }

  func decodingError(_ reason: String, cause: (any Error)? = nil) -> NetworkError {
    NetworkError(kind: .decoding, reason: reason, response: self, underlyingError: cause)
  }

  var emptyBodyError: NetworkError {
    NetworkError(kind: .emptyBody, reason: "the \(statusCode) reply has no body to decode", response: self)
  }
}

extension Parameter {
  /// Foundation reads a number with many digits as a `Decimal`, on which `as? Double` would fail.
  fileprivate var withFractionsAsDoubles: Parameter {
    switch self {
    case .decimal(let number) where number.description.contains("."):
      Double(number.description).map(Parameter.double) ?? self
    case .array(let elements): .array(elements.map(\.withFractionsAsDoubles))
    case .object(let members): .object(members.mapValues(\.withFractionsAsDoubles))
    default: self
    }
  }
}
