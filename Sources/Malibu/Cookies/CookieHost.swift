/// A host in its canonical spelling, and what the rules for cookies ask about it.
struct CookieHost {
  let name: String

  init(_ name: String) { self.name = name }

  /// No top-level domain is a number.
  var isAddress: Bool {
    if name.utf8.first == UInt8(ascii: "[") { return true }
    return name.utf8.last?.isDigit == true && name.utf8.reversed().prefix { $0 != "." }.allSatisfy(\.isDigit)
  }

  /// The host and each domain above it, longest first. An address is in no domain.
  var domains: [String] {
    isAddress ? [name] : Array(sequence(first: name) { $0.cut(at: ".").tail }.prefix { !$0.isEmpty })
  }

  /// RFC 6265bis §5.1.3.
  func isWithin(_ domain: String) -> Bool { name == domain || (name.hasSuffix("." + domain) && !isAddress) }
}
