/// What a client knows about one call beyond the bytes that it sends.
package final class Call: Sendable {
  /// The request as it was encoded, after `beforeEach`.
  package let request: Request
  /// Where the client's credentials may go; `nil` if the client has no base URL.
  package let home: Origin?
  /// What the mock provider's closure made of the endpoint.
  package let mock: (any Sendable)?
  package let progress: ProgressReporter?

  package init(request: Request, home: Origin?, mock: (any Sendable)?, progress: ProgressReporter?) {
    self.progress = progress
    self.request = request
    self.home = home
    self.mock = mock
  }
}

extension PreparedRequest {
  /// Whether the client's credentials may be sent with this request.
  package var isBoundForHome: Bool { options.call?.home.map { $0 == address.origin } ?? true }
}
