import Foundation

/// A request that knows the type of its answer.
///
///     struct Profile: TypedRequestConvertible {
///       typealias Value = Author
///       var request: Request { .get("me") }
///     }
///
/// ``unpack(_:)`` is written for you if `Value` is `Decodable`, `Data`, `String`, `Void`, a JSON dictionary,
/// an array of those dictionaries, or a ``ResponseParsing``.
public protocol TypedRequestConvertible<Value>: RequestConvertible, Sendable {
  /// What the response becomes.
  associatedtype Value: Sendable

  /// The keys that lead from the top of the body down to the value.
  var rootKeys: [String] { get }

  /// Replaces the client's decoder.
  var decoder: (any BodyDecoding)? { get }

  /// The value in a 2xx response. An error that you throw reaches the caller as it is.
  func unpack(_ response: Response) throws -> Value
}

/// A model that reads itself from a response. This wins over a `Decodable` conformance.
public protocol ResponseParsing: Sendable {
  /// Reads the model. An error that you throw reaches the caller as it is.
  init(response: Response) throws
}

extension TypedRequestConvertible {
  /// None: the value is the whole body.
  public var rootKeys: [String] { [] }

  /// The client's decoder.
  public var decoder: (any BodyDecoding)? { nil }

  package func typedResponse(from response: Response, isFinal: Bool = true) throws -> TypedResponse<Value> {
    try StatusValidator.success.validate(response)
    return TypedResponse(body: try unpack(response), response: response, isFinal: isFinal)
  }
}

extension TypedRequestConvertible where Value: Decodable {
  /// The decoded model. With no ``rootKeys``, `Data` is the body's bytes and `String` is its text.
  public func unpack(_ response: Response) throws -> Value {
    try response.value(decoder: decoder, rootKeys: rootKeys)
  }
}

extension TypedRequestConvertible where Value: ResponseParsing {
  /// What the model makes of the response.
  public func unpack(_ response: Response) throws -> Value { try Value(response: response) }
}

extension TypedRequestConvertible where Value: ResponseParsing & Decodable {
  /// What the model makes of the response.
  public func unpack(_ response: Response) throws -> Value { try Value(response: response) }
}

extension TypedRequestConvertible where Value == Void {
  /// Ignores the body.
  public func unpack(_ response: Response) throws {}
}

extension TypedRequestConvertible where Value == [String: any Sendable] {
  /// The JSON object.
  public func unpack(_ response: Response) throws -> Value {
    try response.json(as: Value.self, called: "an object", rootKeys: rootKeys)
  }
}

extension TypedRequestConvertible where Value == [[String: any Sendable]] {
  /// The JSON array of objects.
  public func unpack(_ response: Response) throws -> Value {
    try response.json(as: Value.self, called: "an array of objects", rootKeys: rootKeys)
  }
}

extension Response {
  /// Types are told apart here rather than by overloads, so that generic callers get the same answer.
  func value<Value: Decodable>(decoder: (any BodyDecoding)?, rootKeys: [String]) throws -> Value {
    if rootKeys.isEmpty {
      if Value.self == Data.self, let bytes = data as? Value { return bytes }
      if Value.self == String.self, let text = try text() as? Value { return text }
    }
    if let parser = Value.self as? any ResponseParsing.Type,
      let parsed = try parser.init(response: self) as? Value
    {
      return parsed
    }
    return try model(Value.self, decoder: decoder, rootKeys: rootKeys)
  }
}
