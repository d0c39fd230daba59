import Foundation
import MalibuPromise

/// A request as it is sent: its URL is complete and its body is encoded.
public struct PreparedRequest: Sendable {
  @usableFromInline
  struct Fields: Sendable {
    @usableFromInline var method: Request.Method
    @usableFromInline var address: HTTPURL
    @usableFromInline var headers: Headers
    @usableFromInline var body: Payload?
    @usableFromInline var options: Options
  }

  /// How the pipeline treats the request, beyond what goes on the wire.
  @usableFromInline
  package struct Options: Sendable {
    @usableFromInline package var timeout: TimeInterval = 60
    package var cachePolicy: CachePolicy = .useProtocolCachePolicy
    /// The most that a transport may buffer, or `nil` if the caller reads the body as it arrives.
    package var bufferLimit: Int? = 256 << 20
    package var redirects: RedirectRule = .all
    /// Which of the retry policy's tries this is.
    package var attempt: Int = 1
    package var isRedirected: Bool = false
    /// Whether a mock is going to answer, so that the cache must not.
    package var isMocked: Bool = false
    package var signature: Signature?
    /// Set if `Authorization` is only for this part of its origin.
    package var signedArea: HTTPURL?
    package var call: Call?

    package init() {}

    /// The request's, until a redirect leads elsewhere.
    package var cacheKey: String? { isRedirected ? nil : call?.request.cacheKey }
  }

  /// Whose name the client's authenticator signed in, and the `Authorization` that it wrote.
  package struct Signature: Sendable {
    package let account: String
    package let authorization: String?

    package init(account: String, authorization: String?) {
      self.account = account
      self.authorization = authorization
    }
  }

  package enum RedirectRule: Sendable {
    case all
    /// For a replay, where only an answer to the write itself says what became of it.
    case sameRequestAndOrigin
    case none
  }

  @usableFromInline var box: Boxed<Fields>

  /// Creates a request.
  /// - Throws: `.invalidRequest` unless `url` is a valid http or https URL.
  public init(
    method: Request.Method = .get, url: some URLStringConvertible, headers: Headers = [:],
    body: Payload? = nil
  ) throws {
    let address = try HTTPURL(absolute: url.urlString)
    self.init(method: method, address: address, headers: headers, body: body, options: Options())
  }

  package init(method: Request.Method, address: HTTPURL, headers: Headers, body: Payload?, options: Options) {
    box = Boxed(Fields(method: method, address: address, headers: headers, body: body, options: options))
    moveUserInfoToHeaders()
  }

  /// The HTTP method.
  @inlinable
  public var method: Request.Method {
    get { box.value.method }
    set { box.value.method = newValue }
  }

  /// The header fields, apart from `Host` and the body's length, which the transport adds.
  @inlinable
  public var headers: Headers {
    get { box.value.headers }
    set { box.value.headers = newValue }
  }

  /// The body, if there is one.
  @inlinable
  public var body: Payload? {
    get { box.value.body }
    set { box.value.body = newValue }
  }

  /// Seconds without progress after which the transport gives up.
  @inlinable
  public var timeout: TimeInterval {
    get { box.value.options.timeout }
    set { box.value.options.timeout = newValue }
  }

  /// The URL, without user name, password or fragment.
  public var url: URL { address.url }

  /// Points the request at another URL. Its headers stay as they are.
  /// - Throws: `.invalidRequest` unless `url` is a valid http or https URL.
  public mutating func setURL(_ url: some URLStringConvertible) throws {
    address = try HTTPURL(absolute: url.urlString)
    moveUserInfoToHeaders()
  }

  @inlinable
  package var address: HTTPURL {
    get { box.value.address }
    set { box.value.address = newValue }
  }

  @inlinable
  package var options: Options {
    get { box.value.options }
    set { box.value.options = newValue }
  }

  /// Throws `.invalidRequest` for anything that would let a caller's text be read as HTTP's own syntax.
  package func check() throws {
    func invalid(_ reason: String) -> NetworkError { NetworkError(kind: .invalidRequest, reason: reason) }
    guard method.rawValue.isToken else { throw invalid("the method is not a valid token") }
    guard timeout > 0 else { throw invalid("the timeout is \(timeout), not a positive number of seconds") }
    guard method != .head || body == nil else { throw invalid("a HEAD request cannot have a body") }
    guard body?.length ?? 0 >= 0 else { throw invalid("the body's length is negative") }
    guard body?.isSpent != true else { throw OneShotBody.spentError }
    var size = address.path.utf8.count + (address.query?.utf8.count ?? 0)
    for (name, value) in headers {
      size += name.utf8.count + value.utf8.count + ": \r\n".utf8.count
      guard name.isToken else { throw invalid("\(name.debugDescription) is not a valid header name") }
      guard value.isFieldValue else { throw invalid("the value of \(name) has a line break or NUL") }
      if name.equalsIgnoringCase("Content-Length"), Int64(value) != (body.map(\.length) ?? 0) {
        throw invalid("Content-Length is set to \(value), which is not the length of the body")
      }
    }
    // Not far past this, libcurl fails with "out of memory".
    guard size <= 512 << 10 else { throw invalid("the URL and headers are larger than the limit of 512 KiB") }
  }

  private mutating func moveUserInfoToHeaders() {
    guard let userInfo = address.userInfo else { return }
    address.userInfo = nil
    let (user, password) = userInfo.cut(at: ":")
    if headers["Authorization"] == nil { headers["Authorization"] = .basic(user, password ?? "") }
  }
}

extension PreparedRequest: CustomStringConvertible {
  /// The method and URL, with secret-looking parameters hidden.
  public var description: String { "\(method) \(Redaction.standard.apply(toURL: address.string))" }
}

extension String {
  /// An `Authorization` value by RFC 7617.
  package static func basic(_ user: String, _ password: String) -> String {
    "Basic " + Data("\(user):\(password)".utf8).base64EncodedString()
  }
}
