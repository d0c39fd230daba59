import Foundation

/// The authorization code grant (RFC 6749 §4.1), with PKCE (RFC 7636).
struct AuthorizationCodeFlow: SignInFlow {
  static let grantType: String = "authorization_code"

  let authorizationUrl: String
  /// Sent as it was written, since servers compare it with the registered one as text.
  let redirectUrl: String
  let authorize: @Sendable (URL) async throws -> URL

  func token(in session: SignInSession) async throws -> Token {
    let state = UUID.random().uuidString
    // One UUID is shorter than the 43 characters that a verifier must have.
    let verifier = UUID.random().uuidString + UUID.random().uuidString
    var query = [
      "response_type": "code", "client_id": session.grant.clientID, "redirect_uri": redirectUrl,
      "state": state,
      "code_challenge": SHA256.base64URL(of: verifier), "code_challenge_method": "S256",
    ]
    query["scope"] = session.grant.scope
    var page = try session.address(of: authorizationUrl)
    page.removeQueryPairs { query[$0.cut(at: "=").head] != nil }
    page.append(query: String(decoding: OAuth2Grant.encode(query), as: UTF8.self))
    let code = try Self.code(in: await authorize(page.url), expecting: state)
    let reply = try await session.post([
      "grant_type": Self.grantType, "code": code, "redirect_uri": redirectUrl, "code_verifier": verifier,
    ])
    return try session.grant.token(in: reply)
  }

  private static func code(in redirect: URL, expecting state: String) throws -> String {
    let fields = TokenReply.fields(inForm: redirect.query(percentEncoded: true) ?? "")
    // Some servers leave the state out of an error.
    if let error = fields["error"], fields["state", default: state] == state {
      let words = [error, fields["error_description"]].compactMap { $0 }.joined(separator: ": ")
      throw NetworkError(kind: .signInRefused, reason: Redaction.standard.quoting(words), wasSent: false)
    }
    guard fields["state"] == state else {
      throw NetworkError(
        kind: .invalidResponse, reason: "the redirect does not have this sign-in's state", wasSent: false)
    }
    guard let code = fields["code"], !code.isEmpty else {
      throw NetworkError(kind: .invalidResponse, reason: "the redirect has no code", wasSent: false)
    }
    return code
  }
}
