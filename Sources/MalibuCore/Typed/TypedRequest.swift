/// A request with the way to read its answer, for when a type of your own would be too much.
///
///     let authors = TypedRequest<[Author]>(.get("authors"), rootKeys: ["data", "authors"])
public struct TypedRequest<Value: Sendable>: TypedRequestConvertible {
  /// What is sent.
  public var request: Request

  /// The keys that lead from the top of the body down to the value.
  public let rootKeys: [String]

  /// Replaces the client's decoder.
  public let decoder: (any BodyDecoding)?

  private let read: @Sendable (Response) throws -> Value

  /// Creates a request whose value is what `unpack` makes of a 2xx response.
  public init(_ request: Request, unpack: @escaping @Sendable (Response) throws -> Value) {
    self.init(request: request, rootKeys: [], decoder: nil, read: unpack)
  }

  private init(
    request: Request, rootKeys: [String], decoder: (any BodyDecoding)?,
    read: @escaping @Sendable (Response) throws -> Value
  ) {
    self.request = request
    self.rootKeys = rootKeys
    self.decoder = decoder
    self.read = read
  }

  /// The value in `response`.
  public func unpack(_ response: Response) throws -> Value { try read(response) }
}

extension TypedRequest where Value: Decodable {
  /// Creates a request for a model. With no `rootKeys`, `Data` is the body's bytes and `String` is its text.
  public init(_ request: Request, rootKeys: [String] = [], decoder: (any BodyDecoding)? = nil) {
    self.init(request: request, rootKeys: rootKeys, decoder: decoder) {
      try $0.value(decoder: decoder, rootKeys: rootKeys)
    }
  }
}

extension TypedRequest where Value: ResponseParsing {
  /// Creates a request for a model that reads itself.
  public init(_ request: Request) { self.init(request) { try Value(response: $0) } }
}

extension TypedRequest where Value == Void {
  /// Creates a request whose reply's body is ignored.
  public init(_ request: Request) { self.init(request) { _ in } }
}

extension TypedRequest where Value == [String: any Sendable] {
  /// Creates a request for a JSON object.
  public init(_ request: Request, rootKeys: [String] = []) {
    self.init(request: request, rootKeys: rootKeys, decoder: nil) {
      try $0.json(as: Value.self, called: "an object", rootKeys: rootKeys)
    }
  }
}

extension TypedRequest where Value == [[String: any Sendable]] {
  /// Creates a request for a JSON array of objects.
  public init(_ request: Request, rootKeys: [String] = []) {
    self.init(request: request, rootKeys: rootKeys, decoder: nil) {
      try $0.json(as: Value.self, called: "an array of objects", rootKeys: rootKeys)
    }
  }
}
