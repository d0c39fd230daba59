/// What becomes of a request when the server cannot be reached.
public enum StorePolicy: String, Sendable {
  /// The request fails.
  case unspecified

  /// It is sent at once, and stored for replay if nothing reached the server.
  case offline

  /// It is on disk before `request` returns, and then delivered in order, at least once.
  case durable
}
