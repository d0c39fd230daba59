/// Takes part in a client's traffic. The client holds it weakly, and every method is optional.
///
/// Methods are called off the main thread. An error that one throws fails the request as it is.
public protocol SessionDelegate: AnyObject, Sendable {
  /// Answers a Basic or Digest challenge. With `nil` the caller gets the 401.
  func credential(for challenge: Challenge) async throws -> Credential?

  /// Gives the request to send after a redirect: `proposed`, a changed one, or `nil` to hand the caller `redirect`.
  ///
  /// It is also asked about a resumable upload's URL at another origin. There `nil` or a changed URL fails the upload.
  func request(following redirect: Response, proposed: PreparedRequest) async throws -> PreparedRequest?

  /// Hears about each reply, those to earlier attempts and hops included. A ``CallObserver`` hears of failures too.
  func didCollect(_ metrics: Metrics, for request: PreparedRequest)
}

extension SessionDelegate {
  /// Answers nothing.
  public func credential(for challenge: Challenge) async throws -> Credential? { nil }

  /// Follows the redirect.
  public func request(following redirect: Response, proposed: PreparedRequest) async throws
    -> PreparedRequest?
  { proposed }

  /// Does nothing.
  public func didCollect(_ metrics: Metrics, for request: PreparedRequest) {}
}

struct WeakDelegate: Sendable {
  weak var value: (any SessionDelegate)?

  @Sendable func credential(for challenge: Challenge) async throws -> Credential? {
    try await value?.credential(for: challenge)
  }

  @Sendable func request(following redirect: Response, proposed: PreparedRequest) async throws
    -> PreparedRequest?
  {
    guard let value else { return proposed }
    return try await value.request(following: redirect, proposed: proposed)
  }
}
