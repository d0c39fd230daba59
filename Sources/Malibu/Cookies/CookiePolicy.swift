/// Whether a client uses cookies, and where it keeps them.
public struct CookiePolicy: Hashable, Sendable {
  /// Cookies are accepted and sent. Those with an expiry are kept on disk, unless the client is ephemeral.
  public static let automatic = CookiePolicy()

  /// Cookies are accepted and sent, and none is written to disk.
  public static let inMemory = CookiePolicy(usesDisk: false)

  /// No cookie is accepted or sent. A `Cookie` header that you set goes as it is.
  public static let off = CookiePolicy(accepts: false, sends: false, usesDisk: false)

  var accepts: Bool = true
  var sends: Bool = true
  var usesDisk: Bool = true
}
