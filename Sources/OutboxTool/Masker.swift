import Foundation
import Malibu

/// Masks the values whose names a `Redaction` hides, and remembers them so as to mask them where they recur.
struct Masker {
  /// A shorter secret is masked only under its name, since the same text could be anything elsewhere.
  private static let shortestKnownSecret: Int = 8

  let redaction: Redaction
  private var secrets: Set<String> = []

  init(_ redaction: Redaction) { self.redaction = redaction }

  mutating func mask(_ text: String?) -> Parameter {
    guard let text else { return .null }
    var scanner = SecretScanner(text, redaction: redaction)
    let masked = scanner.masked()
    for secret in scanner.secrets { remember(secret) }
    return .string(masked)
  }

  /// Values in a URL or a form may have blanks in them, where the scanner would take them to end.
  mutating func mask(url: String) -> Parameter {
    _ = mask(url)
    return mask(redaction.apply(toURL: url))
  }

  mutating func mask(form: String) -> Parameter {
    _ = mask(form)
    return mask(redaction.apply(toForm: form))
  }

  mutating func mask(_ value: Parameter) -> Parameter {
    switch value {
    case .string(let text): return mask(text)
    case .data(let data): return .string("(\(data.count) bytes)")
    case .array(let elements): return .array(elements.map { mask($0) })
    case .object(var members):
      for (name, member) in members { members[name] = redaction.hides(name) ? hide(member) : mask(member) }
      return .object(members)
    default: return value
    }
  }

  /// The mask for a value that is secret as a whole.
  mutating func hide(_ value: Parameter) -> Parameter {
    switch value {
    case .array(let elements): for element in elements { _ = hide(element) }
    case .object(let members): for member in members.values { _ = hide(member) }
    default: remember(value.text ?? "")
    }
    return .string(Redaction.mask)
  }

  /// Call it last, when every secret has been seen.
  func maskKnownSecrets(in value: Parameter) -> Parameter {
    // Longest first, so that none is left half masked.
    Self.replacing(secrets.sorted { ($0.utf8.count, $0) > ($1.utf8.count, $1) }, in: value)
  }

  private static func replacing(_ secrets: [String], in value: Parameter) -> Parameter {
    switch value {
    case .string(let text):
      .string(
        secrets.reduce(text) { text, secret in
          strstr(text, secret) == nil
            ? text : text.replacingOccurrences(of: secret, with: Redaction.mask, options: .literal)
        })
    case .array(let elements): .array(elements.map { replacing(secrets, in: $0) })
    case .object(let members): .object(members.mapValues { replacing(secrets, in: $0) })
    default: value
    }
  }

  /// A server quotes a token without its scheme, and a cookie without its name.
  private mutating func remember(_ secret: String) {
    let parts = secret.pieces(separatedBy: ";").flatMap { [$0.cut(at: " ").tail, $0.cut(at: "=").tail] }
    for spelling in [secret, PercentEncoding.unescape(secret)] + parts.compactMap(\.self)
    where spelling.utf8.count >= Self.shortestKnownSecret && spelling != Redaction.mask {
      secrets.insert(spelling)
    }
  }
}
