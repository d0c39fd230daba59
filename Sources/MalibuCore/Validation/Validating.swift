/// Decides whether a response is acceptable.
public protocol Validating: Sendable {
  /// Throws if `response` is not acceptable. Your error reaches the caller as it is.
  func validate(_ response: Response) throws
}

/// Accepts some status codes.
package struct StatusValidator: Validating {
  private let accepts: @Sendable (Int) -> Bool

  package static let success = StatusValidator(accepting: \.isSuccessStatus)

  package init(accepting accepts: @escaping @Sendable (Int) -> Bool) { self.accepts = accepts }

  package func validate(_ response: Response) throws {
    guard !accepts(response.statusCode) else { return }
    throw NetworkError(
      kind: .unacceptableStatusCode, reason: "the status is \(response.statusCode)", response: response)
  }
}

/// Accepts some media types, and any empty body, since that has no type to be wrong about.
package struct ContentTypeValidator: Validating {
  private let ranges: [String]
  private let allowsSameSyntax: Bool

  package init(accepting ranges: [String], allowsSameSyntax: Bool = false) {
    self.ranges = ranges.flatMap { FieldSyntax.members(of: $0) }
    self.allowsSameSyntax = allowsSameSyntax
  }

  package func validate(_ response: Response) throws {
    guard !response.data.isEmpty else { return }
    let type = response.headers.mediaType
    for text in ranges {
      guard let range = MediaType(text) else { continue }
      if range.allows(type) || (allowsSameSyntax && type.map(range.sharesSyntax) == true) { return }
    }
    let found = response.headers["Content-Type"] ?? "missing"
    throw NetworkError(
      kind: .unacceptableContentType,
      reason: "the content type is \(found), not \(ranges.joined(separator: " or "))", response: response)
  }
}

/// Accepts a 2xx with a type that the request's `Accept` allows.
package struct DefaultValidator: Validating {
  package init() {}

  package func validate(_ response: Response) throws {
    try StatusValidator.success.validate(response)
    guard let accept = response.request.headers["Accept"], !accept.isEmpty else { return }
    try ContentTypeValidator(accepting: [accept], allowsSameSyntax: true).validate(response)
  }
}
