import Foundation

// Spellings from Malibu 8 and its promise library, When. docs/migrating.md lists those that are left out.
// None is a top-level name, which could clash with one from another module that a program imports.

// MARK: - When

extension Promise {
  /// How far a promise has come.
  public enum State: Sendable {
    /// It has not settled.
    case pending
    /// It has a value.
    case resolved(value: Value)
    /// It has failed, or was cancelled.
    case rejected(error: any Error)

    /// The outcome, or `nil` while the promise is pending.
    public var result: Result<Value, any Error>? {
      switch self {
      case .pending: nil
      case .resolved(let value): .success(value)
      case .rejected(let error): .failure(error)
      }
    }

    /// Whether the promise has not settled.
    public var isPending: Bool { if case .pending = self { true } else { false } }

    /// Whether the promise has a value.
    public var isResolved: Bool { if case .resolved = self { true } else { false } }

    /// Whether the promise has failed, or was cancelled.
    public var isRejected: Bool { if case .rejected = self { true } else { false } }
  }

  /// The promise's `result` at this moment, in the form that When gave it.
  public var state: State {
    switch result {
    case nil: .pending
    case .success(let value): .resolved(value: value)
    case .failure(let error): .rejected(error: error)
    }
  }

  /// Makes a promise that is pending, resolved or rejected.
  public convenience init(state: State) {
    self.init()
    if let result = state.result { settle(result) }
  }

  /// Makes a promise that is settled by callbacks. The first call to either of them counts.
  ///
  ///     Promise<Data> { resolve, reject in load(onSuccess: resolve, onFailure: reject) }
  ///
  /// `start` runs before this returns. It may keep the callbacks, and call them later from any thread.
  public convenience init(
    _ start: (
      _ resolve: @escaping @Sendable (Value) -> Void, _ reject: @escaping @Sendable (any Error) -> Void
    ) -> Void
  ) {
    self.init()
    start({ self.resolve($0) }, { self.reject($0) })
  }

  /// Makes a promise that is resolved by a callback. `start` runs before this returns.
  public convenience init(_ start: (_ resolve: @escaping @Sendable (Value) -> Void) -> Void) {
    self.init()
    start { self.resolve($0) }
  }

  /// Makes a promise that settles as this one does, without the value.
  public func asVoid() -> Promise<Void> { transform { _ in } }

  /// The same as `then`, whose closure runs on a background thread.
  public func thenInBackground<Next>(_ body: @escaping @Sendable (Value) throws -> Next) -> Promise<Next> {
    then(body)
  }

  /// The same as `then`, whose closure runs on a background thread.
  public func thenInBackground<Next>(
    _ body: @escaping @Sendable (Value) throws -> Promise<Next>
  ) -> Promise<Next> {
    then(body)
  }
}

// MARK: - Malibu 8

extension Promise where Value == Response {
  /// The body as text in `encoding`, whatever its charset label says. With `nil` it is the same as `toString()`.
  ///
  /// Bytes that are not valid in that encoding are a `.decoding` error.
  @_disfavoredOverload  // So that `promise.toString` without arguments is not ambiguous.
  public func toString(_ encoding: String.Encoding?) -> Promise<String> { step { try $0.toString(encoding) } }
}

extension Response {
  /// The body as text in `encoding`, whatever its charset label says. With `nil` it is the same as `toString()`.
  ///
  /// Bytes that are not valid in that encoding are a `.decoding` error.
  @_disfavoredOverload
  public func toString(_ encoding: String.Encoding?) throws -> String {
    guard let encoding, !data.isEmpty else { return try toString() }
    guard let text = String(data: data, encoding: encoding) else {
      throw NetworkError(
        kind: .decoding, reason: "the body is not valid in the encoding that was asked for", response: self)
    }
    return text
  }
}

extension Request {
  /// The request as Foundation's type, encoded by `Malibu.parameterEncoders` and with no client's headers or hooks.
  /// - Parameters:
  ///   - baseUrl: What a relative resource is appended to.
  ///   - additionalHeaders: Headers to add, unless the request has its own of the same name.
  /// - Returns: The request with its URL, method, headers, body and timeout.
  /// - Throws: `.invalidRequest` if the request could not be sent, or if its body is read from a file or a stream.
  public func toUrlRequest(
    baseUrl: (any URLStringConvertible)? = nil, additionalHeaders: [String: String] = [:]
  ) throws -> URLRequest {
    var request = self
    request.headers.merge(additionalHeaders.filter { header($0.key) == nil }) { own, _ in own }
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = baseUrl
    let encoder = RequestEncoder(configuration: settings, endpoint: EndpointType(Request.self))
    var prepared = try encoder.encode(request)
    try prepared.check()
    guard prepared.body == nil || prepared.body?.data != nil else {
      throw NetworkError(
        kind: .invalidRequest, reason: "a URLRequest cannot hold a body from a file or a stream")
    }
    // Whoever sends it has defaults of its own, and may not decode the encodings that libcurl does.
    prepared.headers.removeAll { encoder.defaultHeaders[$0.name] != nil && request.header($0.name) == nil }
    return prepared.urlRequest
  }

  /// Sends bytes as the body, and sets ``cachePolicy``.
  public static func upload(
    data: Data, to resource: some URLStringConvertible, method: Method = .post,
    contentType: ContentType = .custom("application/octet-stream"), headers: [String: String] = [:],
    storePolicy: StorePolicy = .unspecified, cachePolicy: CachePolicy
  ) -> Request {
    var request = upload(
      data: data, to: resource, method: method, contentType: contentType, headers: headers,
      storePolicy: storePolicy)
    request.cachePolicy = cachePolicy
    return request
  }

  /// Sends parameters as the fields of a multipart form, and sets ``cachePolicy``.
  public static func upload(
    multipartParameters parameters: [String: Any], to resource: some URLStringConvertible,
    method: Method = .post, headers: [String: String] = [:], storePolicy: StorePolicy = .unspecified,
    cachePolicy: CachePolicy
  ) -> Request {
    var request = upload(
      multipartParameters: parameters, to: resource, method: method, headers: headers,
      storePolicy: storePolicy)
    request.cachePolicy = cachePolicy
    return request
  }
}

extension Request.Method {
  /// TRACE.
  public static let trace = Request.Method(rawValue: "TRACE")
}

extension CachePolicy {
  /// The same as ``cacheFirstNetworkIfNotFoundOrExpired``, under Foundation's name.
  public static var returnCacheDataElseLoad: CachePolicy { .cacheFirstNetworkIfNotFoundOrExpired }

  /// The same as ``cacheOnly``, under Foundation's name.
  public static var returnCacheDataDontLoad: CachePolicy { .cacheOnly }
}

extension Mock {
  /// The same as ``init(response:data:error:delay:)``.
  public init(httpResponse: HTTPURLResponse?, data: Data?, error: (any Error)? = nil) {
    self.init(response: httpResponse, data: data, error: error)
  }
}

extension NetworkLogger {
  /// Whether ``level`` is above `.none`.
  public var enabled: Bool { level != .none }
}
