/// A host in its canonical spelling, and what the rules for cookies ask about it.
struct CookieHost {
  let name: String

  init(_ name: String) { self.name = name }

  /// No top-level domain is a number.
  var isAddress: Bool {
    if name.utf8.first == UInt8(ascii: "[") { return true }
    return name.utf8.last?.isDigit == true && name.utf8.reversed().prefix { $0 != "." }.allSatisfy(\.isDigit)
  }

  var isLoopback: Bool {
    if name == "localhost" || name == "[::1]" || name.hasSuffix(".localhost") { return true }
    return name.hasPrefix("127.") && name.utf8.allSatisfy { $0.isDigit || $0 == "." }
  }

  /// The host and each domain above it, longest first. An address is in no domain.
  var domains: [String] {
    isAddress ? [name] : Array(sequence(first: name) { $0.cut(at: ".").tail }.prefix { !$0.isEmpty })
  }

  /// RFC 6265bis §5.1.3.
  func isWithin(_ domain: String) -> Bool { name == domain || (name.hasSuffix("." + domain) && !isAddress) }
}

extension HTTPURL {
  /// Traffic to loopback never leaves the machine, so it is as safe for a cookie as HTTPS.
  var isSecureForCookies: Bool { origin.isSecure || CookieHost(origin.host).isLoopback }
}
