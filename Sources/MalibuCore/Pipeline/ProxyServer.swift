/// A proxy's address, apart from its credential so that the address is safe to show.
package struct ProxyServer: Sendable, Equatable {
  private static let defaultPorts: [String: UInt16] = [
    "http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080,
  ]

  package let scheme: String
  /// `host:port`.
  package let authority: String
  package let credential: Credential?

  /// Reads `[scheme://][user:password@]host[:port]`. A `credential` wins over the one in the text.
  package init?(_ given: String, credential: Credential? = nil) {
    let text = HTTPURL.trimmed(given)
    let url = HTTPURL.isAbsolute(text) ? text : "http://" + text
    scheme = url.cut(at: ":").head.lowercased()
    // The last "@" ends the password, even one with a "/" that its owner forgot to escape.
    var pieces = String(decoding: url.utf8.dropFirst(scheme.utf8.count + 3), as: UTF8.self)
      .pieces(separatedBy: "@")
    let place = (pieces.popLast() ?? "").cut(at: "/").head
    guard let defaultPort = Self.defaultPorts[scheme],
      let origin = Origin(isSecure: false, authority: place)
    else { return nil }
    let hasPort = place.utf8.reversed().drop(while: \.isDigit).first == UInt8(ascii: ":")
    authority = "\(origin.host):\(hasPort ? origin.port : defaultPort)"
    let (user, password) = pieces.joined(separator: "@").cut(at: ":")
    let written = Credential(
      username: PercentEncoding.unescape(user), password: PercentEncoding.unescape(password ?? ""))
    self.credential = credential ?? (pieces.isEmpty ? nil : written)
  }
}
