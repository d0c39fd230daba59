/// Decides whether a response is acceptable.
public protocol Validating: Sendable {
  /// Throws if `response` is not acceptable. Your error reaches the caller as it is.
  func validate(_ response: Response) throws
}

/// Accepts some status codes, and throws `.unacceptableStatusCode` for the others.
public struct StatusCodeValidator: Validating {
  private let accepts: @Sendable (Int) -> Bool

  package static let success = StatusCodeValidator(accepting: \.isSuccessStatus)

  /// Accepts these statuses.
  public init(statusCodes: some Collection<Int> & Sendable) { self.init { statusCodes.contains($0) } }

  /// Accepts the statuses in an open-ended range, such as `..<400`.
  @_disfavoredOverload
  public init(statusCodes: some RangeExpression<Int> & Sendable) { self.init { statusCodes.contains($0) } }

  package init(accepting accepts: @escaping @Sendable (Int) -> Bool) { self.accepts = accepts }

  /// Throws unless the response has an accepted status.
  public func validate(_ response: Response) throws {
    guard !accepts(response.statusCode) else { return }
    let quote = response.explanation.map { ": " + $0 } ?? ""
    throw NetworkError(
      kind: .unacceptableStatusCode, reason: "the status is \(response.statusCode)" + quote,
      response: response)
  }
}

/// Accepts some media types, and any empty body, since that has no type to be wrong about.
public struct ContentTypeValidator: Validating {
  private let ranges: [String]
  private let allowsSameSyntax: Bool

  /// Accepts these media types, which may have wildcards. Case and parameters are ignored.
  public init(contentTypes: some Sequence<String>) {
    self.init(accepting: Array(contentTypes), allowsSameSyntax: false)
  }

  fileprivate init(accepting ranges: [String], allowsSameSyntax: Bool) {
    self.ranges = ranges.flatMap { FieldSyntax.members(of: $0) }
    self.allowsSameSyntax = allowsSameSyntax
  }

  /// Throws `.unacceptableContentType` unless the response has an accepted type or no body.
  public func validate(_ response: Response) throws {
    guard !response.data.isEmpty else { return }
    let type = response.headers.mediaType
    for text in ranges {
      guard let range = MediaType(text) else { continue }
      if range.allows(type) { return }
      if allowsSameSyntax, let type, range.sharesSyntax(with: type) { return }
    }
    let found = response.headers["Content-Type"] ?? "missing"
    throw NetworkError(
      kind: .unacceptableContentType,
      reason: "the content type is \(found), not \(ranges.joined(separator: " or "))", response: response)
  }
}

/// The check of `validate()`: a 2xx, with a media type that the request's `Accept` allows.
///
/// `application/json` allows a type such as `application/vnd.api+json`, and the reverse.
public struct DefaultValidator: Validating {
  private static let plainJSON: [String] = ["application/json", "application/json; charset=utf-8"]

  /// Creates the validator.
  public init() {}

  /// Throws `.unacceptableStatusCode` or `.unacceptableContentType`. An empty body needs no type.
  public func validate(_ response: Response) throws {
    try StatusCodeValidator.success.validate(response)
    guard let accept = response.request.headers["Accept"], !accept.isEmpty else { return }
    // The commonest case is settled without parsing either header.
    if accept == "application/json", response.headers.has("Content-Type", among: Self.plainJSON) { return }
    try ContentTypeValidator(accepting: [accept], allowsSameSyntax: true).validate(response)
  }
}
