/// Hears about a client's traffic. The client holds it weakly, and every method is optional.
public protocol SessionDelegate: AnyObject, Sendable {
  /// Called off the main thread for each reply, before the caller gets it.
  func didCollect(_ metrics: Metrics, for request: PreparedRequest)
}

extension SessionDelegate {
  /// Does nothing.
  public func didCollect(_ metrics: Metrics, for request: PreparedRequest) {}
}

struct WeakDelegate: Sendable {
  weak var value: (any SessionDelegate)?
}
