import Foundation

/// A way to get tokens from an OAuth 2 server (RFC 6749), for ``TokenAuthenticator``.
public struct OAuth2Grant: Sendable {
  /// Where the client's id and secret go.
  public enum ClientAuthentication: Sendable {
    /// In a Basic `Authorization` header, which every server must accept.
    case basic
    /// In the form.
    case form
  }

  /// Where the client's id and secret go. Without a secret, the id is always in the form.
  public var clientAuthentication: ClientAuthentication = .basic

  /// More fields for the form, such as `audience`.
  public var parameters: [String: String] = [:]

  private let type: String
  private let tokenUrl: String
  private let clientID: String
  private let clientSecret: String?
  private let scopes: [String]

  /// The application's own access (§4.4).
  public static func clientCredentials(
    tokenUrl: some URLStringConvertible, clientID: String, clientSecret: String, scopes: [String] = []
  ) -> OAuth2Grant {
    OAuth2Grant(
      type: "client_credentials", tokenUrl: tokenUrl.urlString, clientID: clientID,
      clientSecret: clientSecret, scopes: scopes)
  }

  /// A user's access, renewed with the refresh token that is in the store (§6).
  public static func refreshToken(
    tokenUrl: some URLStringConvertible, clientID: String, clientSecret: String? = nil, scopes: [String] = []
  ) -> OAuth2Grant {
    OAuth2Grant(
      type: "refresh_token", tokenUrl: tokenUrl.urlString, clientID: clientID, clientSecret: clientSecret,
      scopes: scopes)
  }

  @Sendable func token(after old: Token?, through next: Next, for waiting: Exchange) async throws -> Token {
    let client = waiting.call.client
    let request = try request(after: old, for: waiting)
    let call = Call(
      .post(request.url), purpose: .tokenRequest, destination: .memory(limit: 1 << 20), client: client)
    call.credentialOrigin = waiting.call.credentialOrigin
    let asked = client.clock.now
    let reply = try await AuthStep.$signingCall.withValue(call) {
      try await next.send(Exchange(request, in: call))
    }
    let response = Response(reply, data: try await reply.body.collect(), request: request)
    guard response.isSuccess else {
      let code =
        (try? response.json(as: [String: any Sendable].self, called: "an object"))?["error"] as? String
      throw NetworkError(
        kind: .unacceptableStatusCode,
        reason: "the token request got \(response.statusCode)" + (code.map { " (\($0))" } ?? ""),
        response: response)
    }
    let fields = try response.json(as: [String: any Sendable].self, called: "an object")
    guard let accessToken = fields["access_token"] as? String, !accessToken.isEmpty else {
      throw NetworkError(kind: .decoding, reason: "the reply has no access_token", response: response)
    }
    // Some servers send the lifetime as a string, and the type in lower case, which others then refuse.
    let lifetime = fields["expires_in"].flatMap { TimeInterval("\($0)") }
    let scheme = fields["token_type"] as? String ?? "Bearer"
    return Token(
      accessToken: accessToken, refreshToken: fields["refresh_token"] as? String,
      expiresAt: lifetime.flatMap { $0.isFinite && $0 > 0 ? asked + $0 : nil },
      tokenType: scheme.equalsIgnoringCase("Bearer") ? "Bearer" : scheme)
  }

  private func request(after old: Token?, for waiting: Exchange) throws -> PreparedRequest {
    var form = parameters
    var headers: Headers = [
      "Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded",
    ]
    headers["User-Agent"] = waiting.request.headers["User-Agent"]
    form["grant_type"] = type
    if !scopes.isEmpty { form["scope"] = scopes.joined(separator: " ") }
    if type == "refresh_token" {
      guard let refreshToken = old?.refreshToken else {
        throw NetworkError(
          kind: .invalidRequest, reason: "there is no refresh token; sign in and call setToken")
      }
      form["refresh_token"] = refreshToken
    }
    if let clientSecret, clientAuthentication == .basic {
      // §2.3.1 has both form-encoded before they are joined.
      headers["Authorization"] = .basic(
        PercentEncoding.escape(clientID.utf8), PercentEncoding.escape(clientSecret.utf8))
    } else {
      (form["client_id"], form["client_secret"]) = (clientID, clientSecret)
    }
    let address =
      try HTTPURL.isAbsolute(tokenUrl)
      ? HTTPURL(absolute: tokenUrl)
      : waiting.call.base?.appending(resource: tokenUrl) ?? HTTPURL(absolute: tokenUrl)
    let body = FormURLEncoder().encode(checked: form.mapValues(Parameter.string))
    var request = PreparedRequest(method: .post, address: address, headers: headers, body: Payload(body))
    (request.timeout, request.context) = (waiting.request.timeout, waiting.request.context)
    return request
  }
}
