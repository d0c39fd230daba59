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
    @usableFromInline var timeout: TimeInterval?
    @usableFromInline var cachePolicy: CachePolicy?
    @usableFromInline var context = Request.Context()
    @usableFromInline var label: String?
    @usableFromInline var call: Call?
    var receipt: Receipt?
  }

  @usableFromInline var box: Boxed<Fields>

  /// Creates a request. One that an interceptor sends takes the timeout, context and label of its call, unless
  /// you set them.
  /// - Throws: `.invalidRequest` unless `url` is a valid http or https URL.
  public init(
    method: Request.Method = .get, url: some URLStringConvertible, headers: Headers = [:],
    body: Payload? = nil
  ) throws {
    self.init(method: method, address: try HTTPURL(absolute: url.urlString), headers: headers, body: body)
  }

  package init(method: Request.Method, address: HTTPURL, headers: Headers, body: Payload?) {
    box = Boxed(Fields(method: method, address: address, headers: headers, body: body))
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
    get { box.value.timeout ?? 60 }
    set { box.value.timeout = newValue }
  }

  /// Your own values from ``Request/context``. They are never sent.
  @inlinable
  public var context: Request.Context {
    get { box.value.context }
    set { box.value.context = newValue }
  }

  /// The route's name in logs and errors, from ``Request/label``.
  @inlinable
  public var label: String? {
    get { box.value.label }
    set { box.value.label = newValue }
  }

  /// Whether the transport is to undo the reply's `Content-Encoding`, from ``Request/decompresses``.
  public var decompresses: Bool { box.value.call?.request.decompresses ?? true }

  /// The `delivery.metadata` of the call's request. Unlike ``context``, a stored request still has it in a replay.
  public var deliveryMetadata: [String: String] { box.value.call?.request.delivery.metadata ?? [:] }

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
  package var cachePolicy: CachePolicy {
    get { box.value.cachePolicy ?? .useProtocolCachePolicy }
    set { box.value.cachePolicy = newValue }
  }

  /// The call, for transports, mocks and loggers, whose public methods get nothing but the request.
  ///
  /// The pipeline carries the call itself, and sets this anew on every request that user code hands back.
  @inlinable
  package var call: Call? {
    get { box.value.call }
    set { box.value.call = newValue }
  }

  /// The call's receipt, on a request that is certainly the call's own and is on its way to the transport.
  package var receipt: Receipt? {
    get { box.value.receipt }
    set { box.value.receipt = newValue }
  }

  /// The most that a transport may buffer, or `nil` if the caller reads the body as it arrives.
  package var bufferLimit: Int? { box.value.call.map(\.bufferLimit) ?? 256 << 20 }

  /// Whether the transport is to keep the connection after a 101.
  package var asksForUpgrade: Bool { (call?.opensSocket ?? false) && headers["Upgrade"] != nil }

  /// `redaction`, hiding the client's sensitive headers too.
  package func redaction(extending redaction: Redaction) -> Redaction {
    redaction.alsoHiding(call?.client.sensitiveHeaders ?? [])
  }

  /// The method, URL and label, for a log or an error.
  package func summary(hiding redaction: Redaction) -> String {
    "\(method) \(redaction.apply(toURL: address.string))" + (label.map { " [\($0)]" } ?? "")
  }

  /// Takes the place of `original` in its call, with those of its settings that this request leaves open.
  package mutating func inheritSettings(from original: PreparedRequest) {
    box.value.timeout = box.value.timeout ?? original.timeout
    box.value.cachePolicy = box.value.cachePolicy ?? original.cachePolicy
    context.inherit(from: original.context)
    label = label ?? original.label
    call = original.call
  }

  /// Throws `.invalidRequest` for anything that would let a caller's text be read as HTTP's own syntax.
  package func check() throws {
    func invalid(_ reason: String) -> NetworkError { NetworkError(kind: .invalidRequest, reason: reason) }
    guard method.rawValue.isToken else { throw invalid("the method is not a valid token") }
    guard timeout > 0 else { throw invalid("the timeout is \(timeout), not a positive number of seconds") }
    guard method != .head || body == nil else { throw invalid("a HEAD request cannot have a body") }
    guard body?.length ?? 0 >= 0 else { throw invalid("the body's length is negative") }
    if let body, body.isSpent { throw StreamedBody.spentError }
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
  /// The method, the URL with secret-looking parameters hidden, and any label.
  public var description: String { summary(hiding: .standard) }
}

extension String {
  /// An `Authorization` value by RFC 7617.
  package static func basic(_ user: String, _ password: String) -> String {
    "Basic " + Data("\(user):\(password)".utf8).base64EncodedString()
  }
}
