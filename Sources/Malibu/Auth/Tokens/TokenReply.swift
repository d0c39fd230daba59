import Foundation

/// Reads what a token endpoint answers (RFC 6749 §5), in the forms that servers really use.
enum TokenReply {
  /// The token types that are also schemes of `Authorization`. Others, such as `bot`, only describe the token.
  private static let schemes: Set<String> = ["basic", "dpop", "jwt", "mac", "oauth", "pop", "token"]

  /// The token in `response`. Its lifetime counts from `asked`.
  static func token(in response: Response, asked: Date) throws -> Token {
    let parsed = Result { try fields(in: response) }
    func text(_ name: String) -> String? {
      ((try? parsed.get())?[name] as? String).flatMap { $0.isEmpty ? nil : $0 }
    }
    guard response.isSuccess, let accessToken = text("access_token") else {
      // Some servers send their errors with status 200, and some as an object.
      let object = (try? parsed.get())?["error"] as? [String: any Sendable]
      let code = text("error") ?? object.map { $0["message"] as? String ?? "an error" }
      guard response.isSuccess, code == nil else {
        throw NetworkError(
          kind: .unacceptableStatusCode,
          reason: "the token request got \(response.statusCode)" + (code.map { " (\($0))" } ?? ""),
          response: response)
      }
      _ = try parsed.get()
      throw NetworkError(kind: .decoding, reason: "the reply has no access_token", response: response)
    }
    // Some servers send the lifetime as a string.
    let lifetime = try parsed.get()["expires_in"].flatMap { TimeInterval("\($0)") }
    return Token(
      accessToken: accessToken, refreshToken: text("refresh_token"),
      expiresAt: lifetime.flatMap { $0.isFinite && $0 > 0 ? asked + $0 : nil },
      tokenType: text("token_type").flatMap { schemes.contains($0.lowercased()) ? $0 : nil } ?? "Bearer")
  }

  /// A form is known by its fields, since it often comes as `text/plain` or `text/html`.
  private static func fields(in response: Response) throws -> [String: any Sendable] {
    do {
      return try response.toJsonDictionary()
    } catch {
      let form = String(decoding: response.data, as: UTF8.self).trimmingCharacters(
        in: .whitespacesAndNewlines)
      // A page that merely has a link with such a field in it is not a form.
      guard !form.utf8.contains(where: { $0 == "<" || $0 == "{" }) else { throw error }
      var fields: [String: any Sendable] = [:]
      for pair in form.replacingOccurrences(of: "+", with: " ").pieces(separatedBy: "&") {
        let (name, value) = pair.cut(at: "=")
        fields[PercentEncoding.unescape(name)] = PercentEncoding.unescape(value ?? "")
      }
      guard fields["access_token"] != nil || fields["error"] != nil else { throw error }
      return fields
    }
  }
}
