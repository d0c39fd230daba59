import Foundation

/// One hop on the way to a response.
public struct Redirect: Sendable, Equatable {
  /// The URL that answered with a redirect.
  public let url: URL

  /// The status that it gave.
  public let statusCode: Int

  package init(url: URL, statusCode: Int) {
    self.url = url
    self.statusCode = statusCode
  }
}
