import Foundation

/// A failure that the server or libpq has reported.
struct PostgresError: Error, CustomStringConvertible {
  /// The SQLSTATEs for a connection that has failed, and for one that could not be made.
  static let lost: String = "08006"
  static let unreachable: String = "08001"

  let description: String
  /// The SQLSTATE.
  let code: String
  /// The position of the statement that failed, among those that were sent together.
  var position: Int = 0

  init(_ message: String, code: String) {
    description = message.split(whereSeparator: \.isWhitespace).joined(separator: " ")
    self.code = code
  }

  /// Whether libpq or a pooler made it up, so that it does not say how far the server came.
  var isAboutConnection: Bool { code.hasPrefix("08") }

  /// Whether the session has ended, as in a restart or after a transaction stood idle, has lost a deadlock, or
  /// is on a standby.
  var isWorthRepeating: Bool {
    (isAboutConnection && code != Self.unreachable) || isReadOnly
      || ["57P01", "57P02", "57P05", "25P03", "40P01"].contains(code)
  }

  /// Whether the server had ended the transaction before it read the statements.
  var isIdleTimeout: Bool { code == "25P03" }
  var isReadOnly: Bool { code == "25006" }
  var isLockTimeout: Bool { code == "55P03" }
  var isMissingObject: Bool { ["3F000", "42883", "42P01"].contains(code) }
  var isLackOfPrivilege: Bool { code == "42501" }
}

extension NetworkError {
  static func postgres(_ reason: String, cause: PostgresError? = nil) -> NetworkError {
    NetworkError(kind: .storage, reason: reason + (cause.map { ": \($0)" } ?? ""), wasSent: false)
  }

  static func unchanged(by cause: PostgresError) -> NetworkError {
    NetworkError(
      kind: .storage, reason: "PostgreSQL failed, and nothing has changed: \(cause)", underlyingError: cause,
      wasSent: false)
  }

  /// The cause of an error that ``unchanged(by:)`` has made. A commit whose fate is unknown has none.
  var failureOfQuery: PostgresError? { underlyingError as? PostgresError }
}
