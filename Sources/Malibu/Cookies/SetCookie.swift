import Foundation

/// One `Set-Cookie` line (RFC 6265bis §5.6), and the cookie that its sender may set with it (§5.7).
struct SetCookie {
  private let name: String
  private let value: String
  private var expires: Date?
  private var maxAge: TimeInterval?
  private var domain: String = ""
  private var path: String?
  private var isSecure: Bool = false
  private var isHTTPOnly: Bool = false
  private var isSameSiteNone: Bool = false

  init?(_ line: String) {
    guard !line.utf8.contains(where: \.isControl) else { return nil }
    let pieces = line.pieces(separatedBy: ";")
    let (head, tail) = (pieces.first ?? "").cut(at: "=")
    name = tail == nil ? "" : head.withoutBlanks
    value = (tail ?? head).withoutBlanks
    for attribute in pieces.dropFirst() {
      let (name, value) = attribute.cut(at: "=")
      read(attribute: name.withoutBlanks.lowercased(), value: value?.withoutBlanks ?? "")
    }
  }

  /// The cookie, or `nil` if `address` may not set it. `suffixes` is read only for a `Domain`.
  func cookie(from address: HTTPURL, now: Date, suffixes: () -> PublicSuffixList?) -> Cookie? {
    guard isSecure ? address.origin.isTrustworthy : !isSameSiteNone,
      let scope = scope(for: CookieHost(address.origin.host), suffixes: suffixes)
    else { return nil }
    let end = maxAge.map { $0 > 0 ? now + $0 : .distantPast } ?? expires
    let cookie = Cookie(
      name: name, value: value, domain: scope == .host ? address.origin.host : domain,
      path: path.flatMap { $0.utf8.first == UInt8(ascii: "/") ? $0 : nil }
        ?? Self.defaultPath(for: address.path),
      expires: end.map { min($0, now + Cookie.maxLifetime) }, isHostOnly: scope == .host, isSecure: isSecure,
      isHTTPOnly: isHTTPOnly)
    if cookie.hasPrefix("__Host-") && (path == nil || !domain.isEmpty) { return nil }
    return cookie.rejectionReason == nil ? cookie : nil
  }

  private enum Scope {
    case host, domain
  }

  private func scope(for host: CookieHost, suffixes: () -> PublicSuffixList?) -> Scope? {
    if domain.isEmpty { return .host }
    guard domain.utf8.allSatisfy({ $0 < 0x80 }), host.isWithin(domain) else { return nil }
    guard !host.isAddress, let list = suffixes() else { return .host }
    // A public suffix between the host and the domain also separates owners, as s3.amazonaws.com does below
    // amazonaws.com.
    let crossesSuffix = host.domains.contains { $0.utf8.count >= domain.utf8.count && list.contains($0) }
    return !crossesSuffix ? .domain : domain == host.name ? .host : nil
  }

  private mutating func read(attribute: String, value: String) {
    guard value.utf8.count <= Cookie.attributeLimit else { return }
    switch attribute {
    case "expires": expires = CookieDate.parse(value) ?? expires
    case "max-age": maxAge = Self.seconds(value) ?? maxAge
    case "domain":
      // Lower-case only ASCII, so that no other letter (such as the Kelvin sign) can become an ASCII one.
      let bytes = value.utf8.dropFirst(value.hasPrefix(".") ? 1 : 0).map(\.lowercased)
      domain = String(decoding: bytes, as: UTF8.self)
    case "path": path = value
    case "secure": isSecure = true
    case "httponly": isHTTPOnly = true
    case "samesite": isSameSiteNone = value.equalsIgnoringCase("None")
    default: break
    }
  }

  private static func seconds(_ text: String) -> TimeInterval? {
    let digits = text.utf8.dropFirst(text.hasPrefix("-") ? 1 : 0)
    return !digits.isEmpty && digits.allSatisfy(\.isDigit) ? TimeInterval(text) : nil
  }

  private static func defaultPath(for path: String) -> String {
    "/" + path.pieces(separatedBy: "/").dropFirst().dropLast().joined(separator: "/")
  }
}

/// The lenient date parser of RFC 6265bis §5.1.1: it finds a time, a day, a month and a year in any order,
/// and skips other tokens.
private enum CookieDate {
  private typealias Token = ArraySlice<UInt8>

  static func parse(_ text: String) -> Date? {
    var time: [Int]?
    var day: Int?
    var month: Int?
    var year: Int?
    for token in Array(text.utf8).split(whereSeparator: isDelimiter) {
      if time == nil, let found = self.time(in: token) {
        time = found
      } else if day == nil, let found = number(starting: token, digits: 1...2) {
        day = found
      } else if month == nil, let found = HTTPDate.month(named: String(decoding: token, as: UTF8.self)) {
        month = found
      } else if year == nil, let found = number(starting: token, digits: 2...4) {
        year = found + (found < 70 ? 2000 : found < 100 ? 1900 : 0)
      }
    }
    guard let time, let day, let month, let year, year >= 1601, time[2] < 60 else { return nil }
    return HTTPDate.date(year: year, month: month, day: day, hour: time[0], minute: time[1], second: time[2])
  }

  private static func isDelimiter(_ byte: UInt8) -> Bool {
    byte == 0x09 || ((0x20...0x7E).contains(byte) && !byte.isLetter && !byte.isDigit && byte != ":")
  }

  private static func time(in token: Token) -> [Int]? {
    let fields = token.split(maxSplits: 2, omittingEmptySubsequences: false) { $0 == ":" }
    let numbers = fields.compactMap { number(starting: $0, digits: 1...2) }
    return numbers.count == 3 && fields.dropLast().joined().allSatisfy(\.isDigit) ? numbers : nil
  }

  private static func number(starting token: Token, digits: ClosedRange<Int>) -> Int? {
    let run = token.prefix(while: \.isDigit)
    return digits.contains(run.count) ? Int(String(decoding: run, as: UTF8.self)) : nil
  }
}
