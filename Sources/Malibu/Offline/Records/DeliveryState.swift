import Foundation

/// What has happened to a stored request so far. It is on disk, so other processes and the next launch see it.
///
/// Times are in seconds since 1970.
struct DeliveryState: Codable, Equatable, Sendable {
  /// Membership in a batch that may have been sent, and must therefore be repeated as it was.
  struct Batch: Codable, Equatable, Sendable {
    /// The batch's idempotency key.
    var key: String
    var lastID: Int64
  }

  /// Set before each try, and taken back only if that try certainly sent nothing.
  var mayHaveArrived: Bool = false
  /// Names the try that is under way. A process that is killed leaves it behind.
  var tryID: String?
  var failure: FailureRecord?
  var delay: Delay?
  var batch: Batch?
  /// The most members of a batch that starts here, after a larger one was refused.
  var batchLimit: Int?
  /// Whether the server refused it for good, and would repeat that under the same idempotency key.
  var isRefused: Bool = false
  /// Whether a later entry has named this one in `after`.
  var hasChildren: Bool = false
  /// The parent whose failure moved it to the failed list, and whose retry brings it back.
  var failedParent: Int64?
  /// Whether a parent was removed, so that only retrying the entry itself brings it back.
  var hasLostParent: Bool = false
  /// When the app last retried it.
  var retryDate: TimeInterval?
  /// The highest offset that a try has moved a resumable upload to.
  var uploadOffset: Int64?
}

/// Why a try failed, or why an entry moved to the failed list.
struct FailureRecord: Codable, Equatable, Sendable {
  private static let maxReasonLength: Int = 1000

  var date: TimeInterval
  var kind: String
  var status: Int?
  var reason: String

  init(_ error: NetworkError, at date: TimeInterval) {
    self.date = date
    (kind, status) = (error.kind.description, error.response?.statusCode)
    reason = String(error.reason.unicodeScalars.prefix(Self.maxReasonLength))
  }

  var error: NetworkError { NetworkError(kind: NetworkError.Kind(kind), reason: reason, wasSent: false) }
}

/// The back-off after a failed try.
struct Delay: Codable, Equatable, Sendable {
  enum Cause: String, Codable, Sendable {
    /// The origin could not be reached, which holds all its lanes.
    case unreachable
    /// The server sent `Retry-After`, which holds all its lanes.
    case retryAfter
    /// The try used up one of the entry's attempts.
    case counted
    /// It used up none, as after a 401 or an error in middleware.
    case uncounted
  }

  var cause: Cause
  var failure: FailureRecord
  var end: TimeInterval
  /// How many back-off steps there have been in a row.
  var step: Int
  /// How many tries may still be made before ``end``, when something suggests that they would succeed.
  var earlyTries: Int

  var nextStep: Int { min(max(step, 0), 63) + 1 }
  var holdsOrigin: Bool { cause == .unreachable || cause == .retryAfter }

  /// A clock that has been set back ends it too, or it could last for years. A few seconds do not count, since
  /// one thread may read the clock just before another notes a failure.
  func isOver(at now: TimeInterval) -> Bool { !(now < end && now >= failure.date - 10) }
}
