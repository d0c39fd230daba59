import Foundation

/// How a GET or HEAD request uses cached replies.
///
/// All but the first go by a ``CacheExpiration`` whatever the server's headers say, and store only a 2xx.
public enum CachePolicy: String, Sendable {
  /// As the headers of the request and the reply direct (RFC 9111).
  case useProtocolCachePolicy

  /// The same as ``networkOnlyUpdateCache``, under Foundation's name.
  case reloadIgnoringLocalCacheData

  /// Asks the server, and stores the reply.
  case networkOnlyUpdateCache

  /// Asks the server, and leaves the cache alone.
  case networkOnlyNoCache

  /// Gives the entry, even an expired one, or fails with `.cacheMiss`.
  case cacheOnly

  /// Gives a fresh entry. Otherwise it asks the server, and `updates` gives an expired entry meanwhile.
  case cacheFirstNetworkIfNotFoundOrExpired

  /// Asks the server, and `updates` gives any entry meanwhile.
  case cacheFirstNetworkAlways

  /// Gives any entry, and refreshes it silently for next time. With none, it asks the server.
  case cacheFirstNetworkRefresh

  /// Asks the server, and gives any entry after a transport failure or a 5xx.
  case networkFirstCacheIfFailed
}

/// When a cached reply counts as expired under the policies that the app controls.
public enum CacheExpiration: Sendable, Equatable {
  /// This long after it was stored.
  case seconds(TimeInterval)

  /// At this date.
  case date(Date)

  /// Not at all.
  case never

  package func date(storedAt stored: Date) -> Date? {
    switch self {
    case .seconds(let seconds): seconds > 0 ? stored + min(seconds, 1e12) : stored
    case .date(let date): date
    case .never: nil
    }
  }
}
