import Foundation

/// Describes an API, usually as an enum with a case for each call.
///
///     enum Library: RequestConvertible {
///       case books
///       static let baseUrl: URLStringConvertible? = "https://example.com/v1"
///       var request: Request { .get("books") }
///     }
public protocol RequestConvertible {
  /// What relative resources are appended to. Write the type out, or Swift will not see the property.
  static var baseUrl: (any URLStringConvertible)? { get }

  /// Headers for every request, unless the client or the request sets them.
  static var headers: [String: String] { get }

  /// The request for this call.
  var request: Request { get }
}

extension RequestConvertible {
  /// No base URL.
  public static var baseUrl: (any URLStringConvertible)? { nil }

  /// No headers.
  public static var headers: [String: String] { [:] }
}

extension Request: RequestConvertible {
  /// The request itself.
  public var request: Request { self }
}

/// A `String` or a `URL`, wherever either will do.
public protocol URLStringConvertible: Sendable {
  /// The URL as text.
  var urlString: String { get }
}

extension String: URLStringConvertible {
  /// The string itself.
  public var urlString: String { self }
}

extension URL: URLStringConvertible {
  /// The absolute string.
  public var urlString: String { absoluteString }
}
