/// A client's cookie jar, as steps outside `Cookies/` use it.
protocol CookieStoring: Sendable {
  /// The `Cookie` header for a request. It may read the jar's file.
  func header(for address: HTTPURL) -> String?

  /// Stores the cookies of a reply's `Set-Cookie` lines. It may write the jar's file.
  /// `latin1` has those of the lines that did not arrive as UTF-8.
  func receive(_ lines: [String], latin1: [String], from address: HTTPURL) throws

  /// An empty jar in memory, in which to see what some lines would do.
  static func empty(clock: any TimeSource) -> Self
}

extension CookieJar: CookieStoring {
  static func empty(clock: any TimeSource) -> CookieJar { CookieJar(in: nil, clock: clock) }
}
