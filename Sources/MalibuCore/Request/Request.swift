import Foundation
import MalibuPromise

/// What to ask of a server, before a client adds its base URL, headers and credentials.
///
///     Request.get("books", parameters: ["page": 1])
///     Request.post("books", parameters: ["title": "Dune"], storePolicy: .offline)
public struct Request: Sendable {
  /// The HTTP method.
  public var method: Method

  /// A path below the base URL, or an absolute URL. It may have a query, and escapes of its own.
  public var resource: String

  /// Where ``parameters`` go and how they are written, or the type of ``body``.
  public var contentType: ContentType {
    didSet { hasChosenJSON = contentType == .json }
  }

  /// Headers that win over the client's, the endpoint type's and the library's, in any letter case.
  public var headers: [String: String]

  /// A body of your own. ``parameters`` then join a multipart form, or else go in the URL.
  public var body: Body?

  /// A model whose properties go in the URL, beside ``query``, which wins where both have a name.
  public var queryModel: (any Encodable & Sendable)?

  /// Writes an `.encodable` body and ``queryModel``; `nil` for the client's encoder.
  public var encoder: (any BodyEncoding)?

  /// Seconds without progress after which the request fails; `nil` for the client's setting.
  public var timeout: TimeInterval?

  /// Seconds for the whole call, from when it is made: all waiting, every try, and a streamed body.
  ///
  /// The call then fails with `.timedOut`. It is `nil` for the client's setting, and `.infinity` for none.
  /// Each delivery of a stored request has this long again, and at least a minute.
  public var deadline: TimeInterval?

  /// Whether the body is sent as gzip, which the server must accept; `nil` for the client's setting.
  ///
  /// An empty body is sent as it is. So is one whose headers describe its bytes, as `Content-Encoding`,
  /// `Content-Range` or a digest does. A compressed stream is sent in chunks, and any other body with its length.
  public var compressesBody: Bool?

  /// Whether `Content-Encoding` is undone. If `false`, you get the body's bytes as they came.
  public var decompresses: Bool = true

  /// Whether redirects are followed; `nil` for the client's setting. If not, you get the 3xx.
  public var followsRedirects: Bool?

  /// What becomes of the request when the server cannot be reached.
  public var storePolicy: StorePolicy

  /// How the request uses cached replies; `nil` for the client's setting.
  public var cachePolicy: CachePolicy?

  /// Stands in for the path and query in the cache. Other origins and accounts still have their own entries.
  public var cacheKey: String?

  /// Names a group of cached replies, all of which a successful write in the same group removes.
  public var cacheGroup: String?

  /// When the cached reply expires under the policies that the app controls; `nil` for the cache's setting.
  public var cacheExpiration: CacheExpiration?

  /// When the request is tried again; `nil` for the client's policy.
  ///
  /// It is not stored: it covers an `.offline` request's first try, and a replay uses the client's policy.
  public var retryPolicy: RetryPolicy?

  /// Checks that run after middleware. If one throws, nothing is sent or stored, and the caller gets its error.
  public var preconditions: [@Sendable (Request) throws -> Void] = []

  /// Checks on the response. If one throws, the caller gets its error. A streamed response has no `data` yet.
  public var validators: [any Validating] = []

  /// Values of your own for hooks, interceptors and `response.request`. They are never sent or stored.
  public var context = Context()

  /// Names the route in logs, errors, events and metrics, such as `books/{id}`. It is never sent.
  public var label: String?

  package var parameterTree: [String: Parameter]
  /// Parameters were given and each was `nil`, so there is a body with no members.
  package var hasOnlyNilParameters: Bool = false
  /// The content type is `.json` because the caller said so, and not by default.
  package var hasChosenJSON: Bool
  package var queryTree: [String: Parameter] = [:]
  /// The base URL under which the request was stored. It goes there even if the client's has changed.
  package var storedBaseUrl: String?
  /// Set if a server may have chosen ``resource``.
  package var link: Link?
  /// Boxed, since few requests have it and every request is copied several times.
  private var boxedDelivery: Boxed<Delivery>?

  /// The lane, dependencies, expiry and batch of a request that is stored.
  public var delivery: Delivery {
    get { boxedDelivery?.value ?? Delivery() }
    set { boxedDelivery = Boxed(newValue) }
  }

  /// Strings, numbers, Booleans, dates, `Data`, and arrays and dictionaries of them. A `nil` is left out.
  /// Any other value fails the request with an error that names its key.
  public var parameters: [String: Any] {
    get { parameterTree.mapValues(\.nativeValue) }
    set {
      parameterTree = Parameter.members(from: newValue)
      hasOnlyNilParameters = parameterTree.isEmpty && (hasOnlyNilParameters || !newValue.isEmpty)
    }
  }

  /// Parameters that go in the URL whatever the content type.
  public var query: [String: Any] {
    get { queryTree.mapValues(\.nativeValue) }
    set { queryTree = Parameter.members(from: newValue) }
  }

  /// Creates a request. `contentType` defaults to `.json` for POST, PUT and PATCH, and else to `.query`.
  public init(
    method: Method, resource: some URLStringConvertible, contentType: ContentType? = nil,
    parameters: [String: Any] = [:], headers: [String: String] = [:],
    storePolicy: StorePolicy = .unspecified, cachePolicy: CachePolicy? = nil
  ) {
    self.method = method
    self.resource = resource.urlString
    self.contentType = contentType ?? (method.expectsBody ? .json : .query)
    self.hasChosenJSON = contentType == .json
    self.parameterTree = Parameter.members(from: parameters)
    self.hasOnlyNilParameters = parameterTree.isEmpty && !parameters.isEmpty
    self.headers = headers
    self.storePolicy = storePolicy
    self.cachePolicy = cachePolicy
  }

  /// A copy with these parameters and headers, which replace any of the same name.
  public func adding(parameters: [String: Any] = [:], headers: [String: String] = [:]) -> Request {
    var copy = self
    copy.parameterTree.merge(Parameter.members(from: parameters)) { _, new in new }
    copy.hasOnlyNilParameters = copy.parameterTree.isEmpty && (hasOnlyNilParameters || !parameters.isEmpty)
    copy.headers = self.headers.filter { old in !headers.keys.contains { $0.equalsIgnoringCase(old.key) } }
    copy.headers.merge(headers) { _, new in new }
    return copy
  }

  package func checkPreconditions() throws { for check in preconditions { try check(self) } }

  package func validate(_ response: Response) throws {
    for validator in validators { try validator.validate(response) }
  }

  package func header(_ name: String) -> String? { headers.first { $0.key.equalsIgnoringCase(name) }?.value }
}
