import Foundation

/// Decides which headers and parameters look secret, and hides their values.
///
/// It goes by names: `Authorization`, `Cookie`, `X-Api-Key`, `password`, `access_token` and the like.
public struct Redaction: Sendable {
  /// Hides what looks secret.
  public static let standard = Redaction()

  /// Hides nothing.
  public static let off = Redaction(names: nil)

  /// What stands in for a hidden value.
  package static let mask: String = "REDACTED"

  private static let fragments: [String] = [
    "authoriz", "authoris", "authentication", "cookie", "token", "secret", "password", "passwd", "passphrase",
    "passcode", "apikey", "accesskey", "privatekey", "credential", "signature", "session", "bearer",
    "assertion", "verifier", "cardnumber",
  ]

  /// Too short to look for inside other words: `author`, `design` and `keyword` are harmless.
  private static let words: Set<String> = [
    "auth", "key", "pass", "pwd", "sig", "jwt", "otp", "pin", "sid", "cvv", "cvc", "ssn", "csrf", "xsrf",
  ]

  private var names: Set<String>?
  private var shown: Set<String>

  /// Hides what looks secret and `names` too, but never those in `shown`. Letter case does not count.
  public init(alsoHiding names: [String] = [], showing shown: [String] = []) {
    self.init(names: Set(names.map { $0.lowercased() }))
    self.shown.formUnion(shown.map { $0.lowercased() })
  }

  private init(names: Set<String>?) {
    self.names = names
    shown = Set(["idempotency-key"]).subtracting(names ?? [])
  }

  /// This redaction hiding these lower-case names too, unless it is ``off``.
  package func alsoHiding(_ added: Set<String>) -> Redaction {
    var extended = self
    extended.names?.formUnion(added)
    extended.shown.subtract(added)
    return extended
  }

  /// Whether the value of a header or parameter with this name is hidden.
  public func hides(_ name: String) -> Bool {
    let lowercased = name.lowercased()
    guard let names, !shown.contains(lowercased) else { return false }
    // OAuth's authorization code has no more telling name.
    if names.contains(lowercased) || lowercased == "code" { return true }
    let parts = Self.parts(of: name)
    return parts.contains(where: Self.words.contains)
      || parts.joined().withCString { joined in
        Self.fragments.contains { $0.withCString { strstr(joined, $0) != nil } }
      }
  }

  /// The headers with secret values hidden, also those in the URLs that some of them carry.
  public func apply(to headers: Headers) -> Headers {
    Headers(headers.map { ($0.name, hides($0.name) ? Self.mask : apply(toURL: $0.value)) })
  }

  /// The URL, or any text with one in it, without its password and secret parameters.
  public func apply(toURL text: String) -> String {
    guard names != nil else { return text }
    let (url, fragment) = Self.hidingUnescapedPassword(in: text).cut(at: "#")
    let (path, query) = url.cut(at: "?")
    return path.replacingOccurrences(of: "://[^/]*@", with: "://\(Self.mask)@", options: .regularExpression)
      + (query.map { "?" + apply(toForm: $0) } ?? "") + (fragment.map { "#" + apply(toForm: $0) } ?? "")
  }

  package func apply(toForm pairs: String) -> String {
    pairs.pieces(separatedBy: "&").map { pair in
      let (name, value) = pair.cut(at: "=")
      return value != nil && hides(PercentEncoding.unescape(name)) ? "\(name)=\(Self.mask)" : pair
    }.joined(separator: "&")
  }

  package func apply(to value: Parameter) -> Parameter {
    switch value {
    case .array(let elements): return .array(elements.map(apply))
    case .object(var members):
      for (name, member) in members { members[name] = hides(name) ? .string(Self.mask) : apply(to: member) }
      return .object(members)
    default: return value
    }
  }

  /// A password with a bare `/`, `?` or `#` makes its URL invalid, and so is quoted in an error.
  private static func hidingUnescapedPassword(in text: String) -> String {
    guard let last = text.unicodeScalars.lastIndex(of: "@") else { return text }
    // Past the last "@" every attempt to match would fail only at the end of the text.
    let head = String(text.unicodeScalars[...last])
    let colonWithoutPort = #"://[^/?#@:\[\s]*:(?!\d*[/?#])[^@]*@"#
    return head.replacingOccurrences(of: colonWithoutPort, with: "://\(mask)@", options: .regularExpression)
      + String(text.unicodeScalars[last...].dropFirst())
  }

  /// The lower-case words of `X-Api-Key`, `api_key`, `apiKey` or `user[pin]`.
  private static func parts(of name: String) -> [String] {
    var spaced = ""
    var previous: Character = " "
    for character in name {
      if character.isUppercase && previous.isLowercase { spaced.append(" ") }
      spaced.append(character)
      previous = character
    }
    return spaced.lowercased().split { !$0.isLetter }.map(String.init)
  }
}
