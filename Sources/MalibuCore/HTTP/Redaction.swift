import Foundation

/// Decides which headers and parameters look secret, and hides their values.
///
/// It goes by names: `Authorization`, `Cookie`, `X-Api-Key`, `password`, `access_token` and the like. In a
/// URL's path it goes by looks: a segment of 24 or more characters that mixes both cases is taken for a token.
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
    "assertion", "verifier", "cardnumber", "devicecode",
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

  /// The names that it hides although they do not look secret, in lower case.
  package var addedNames: Set<String> { names?.subtracting(shown) ?? [] }

  /// This redaction hiding these lower-case names too, unless it is ``off``.
  package func alsoHiding(_ added: Set<String>) -> Redaction {
    var extended = self
    extended.names?.formUnion(added)
    extended.shown.subtract(added)
    return extended
  }

  /// Whether the value of a header or parameter with this name is hidden.
  package func hides(_ name: String) -> Bool {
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
    Headers(headers.map { ($0.name, apply(to: $0.value, ofHeader: $0.name)) })
  }

  /// The URL, or any text with one in it, without its password, secret parameters and tokens in its path.
  public func apply(toURL text: String) -> String {
    let shown = hidingNamedSecrets(in: text)
    let end = shown.unicodeScalars.firstIndex { $0 == "?" || $0 == "#" } ?? shown.endIndex
    return apply(toPath: String(shown.unicodeScalars[..<end])) + String(shown.unicodeScalars[end...])
  }

  /// Whether this segment of a path, as it is written in a URL, looks like a token.
  package func hides(segment: String) -> Bool {
    guard names != nil, segment.utf8.count >= 24, !shown.contains(segment.lowercased()) else { return false }
    let scalars = PercentEncoding.unescape(segment).unicodeScalars
    return scalars.count >= 24 && scalars.contains { $0.isASCII && $0.properties.isLowercase }
      && scalars.contains { $0.isASCII && $0.properties.isUppercase }
  }

  /// Whether a WebSocket's subprotocols seem to carry a token, as `bearer.…` and `access_token, …` do.
  package func hides(subprotocols: [String]) -> Bool {
    subprotocols.contains { hides($0) || hides(segment: $0) }
  }

  /// A sentence with the secrets in its URLs hidden. The paths of files and the names of types stay.
  package func apply(toText text: String) -> String {
    text.pieces(separatedBy: " ").map { word in
      if word.contains("://") || word.hasPrefix("</") { return apply(toURL: word) }
      return word.utf8.contains(UInt8(ascii: "=")) ? hidingNamedSecrets(in: word) : word
    }.joined(separator: " ")
  }

  private func apply(to value: String, ofHeader name: String) -> String {
    if hides(name) { return Self.mask }
    switch name.lowercased() {
    case "location", "content-location": return apply(toURL: value)
    case "sec-websocket-protocol":
      return hides(subprotocols: FieldSyntax.members(of: value)) ? Self.mask : value
    default: return apply(toText: value)
    }
  }

  /// The path may have a scheme and host before it, and text around it.
  private func apply(toPath path: String) -> String {
    var result = ""
    var segment = ""
    func endSegment() {
      let isHost = result.hasSuffix("://")
      result += !isHost && hides(segment: segment) ? Self.mask : segment
      segment = ""
    }
    for scalar in path.unicodeScalars {
      if "/<>\" ".unicodeScalars.contains(scalar) {
        endSegment()
        result.unicodeScalars.append(scalar)
      } else {
        segment.unicodeScalars.append(scalar)
      }
    }
    endSegment()
    return result
  }

  private func hidingNamedSecrets(in text: String) -> String {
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
