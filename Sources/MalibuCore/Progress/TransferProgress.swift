/// How much of a body has moved.
public struct TransferProgress: Sendable, Equatable {
  /// Which of a request's two bodies.
  public enum Direction: Sendable {
    /// The request's body.
    case upload
    /// The reply's body.
    case download
  }

  /// Which body this is about.
  public let direction: Direction

  /// The bytes so far, as they are on the wire. It never passes ``total``.
  public let completed: Int64

  /// The bytes in all, or `nil` if that is not known.
  public let total: Int64?

  /// From 0 to 1, or `nil` if the total is not known.
  public var fraction: Double? { total.map { $0 > 0 ? Double(completed) / Double($0) : 1 } }

  package init(_ direction: Direction, completed: Int64, total: Int64?) {
    self.direction = direction
    self.completed = min(completed, total ?? .max)
    self.total = total
  }
}
