import Foundation

/// A server's request for a user name and password.
public struct Challenge: Sendable {
  /// `Basic` or `Digest`.
  public let scheme: String

  /// The part of the server that the password is for, in the server's words.
  public let realm: String?

  /// The URL that asked. After a redirect it may be another host's, so check it before you answer.
  public let url: URL

  /// How many answers the server has already refused for this request.
  public let previousFailures: Int
}

/// One challenge of a `WWW-Authenticate` field (RFC 9110 §11.6.1).
struct AuthScheme {
  /// In lower case.
  let name: String
  var parameters: [String: String] = [:]

  /// Commas separate both challenges and their parameters; a member that starts with a bare word is a new one.
  static func all(in headers: Headers) -> [AuthScheme] {
    var schemes: [AuthScheme] = []
    for var member in headers.members(of: "WWW-Authenticate") {
      let (word, rest) = member.cut(at: " ")
      if word.isToken, rest?.withoutBlanks.hasPrefix("=") != true {
        schemes.append(AuthScheme(name: word.lowercased()))
        member = rest ?? ""
      }
      let (name, value) = FieldSyntax.parameter(member)
      if let value, !schemes.isEmpty { schemes[schemes.count - 1].parameters[name] = value }
    }
    return schemes
  }
}
