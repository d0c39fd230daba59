import Foundation

/// A way to get tokens from an OAuth 2 server (RFC 6749), for ``TokenAuthenticator`` or ``Networking/signIn(with:store:)``.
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

  /// More fields for each form, such as `audience`. Those for a browser go in the authorization URL's query.
  public var parameters: [String: String] = [:]

  /// The scheme in `Authorization`, whatever the server's `token_type` is.
  ///
  /// By default it is `Bearer`, unless the type is `Basic`, `DPoP`, `JWT`, `MAC`, `OAuth`, `PoP` or `Token`.
  public var authorizationScheme: String?

  private let type: String
  let tokenUrl: String
  let clientID: String
  private let clientSecret: String?
  private let scopes: [String]
  /// How a user gets the first token. The later ones come from its refresh token.
  private(set) var flow: (any SignInFlow)?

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

  /// A user's access, which they approve on another device (RFC 8628). `show` tells them where, and returns.
  public static func deviceCode(
    deviceUrl: some URLStringConvertible, tokenUrl: some URLStringConvertible, clientID: String,
    clientSecret: String? = nil, scopes: [String] = [],
    show: @escaping @Sendable (DeviceCode) async throws -> Void
  ) -> OAuth2Grant {
    OAuth2Grant(
      type: DeviceFlow.grantType, tokenUrl: tokenUrl.urlString, clientID: clientID,
      clientSecret: clientSecret,
      scopes: scopes, flow: DeviceFlow(deviceUrl: deviceUrl.urlString, show: show))
  }

  /// A user's access, which they approve in a browser (§4.1, with PKCE).
  ///
  /// `authorize` sends the browser to the URL that it is given, and returns the one that the browser comes back to.
  public static func authorizationCode(
    authorizationUrl: some URLStringConvertible, tokenUrl: some URLStringConvertible,
    redirectUrl: some URLStringConvertible, clientID: String, clientSecret: String? = nil,
    scopes: [String] = [], authorize: @escaping @Sendable (URL) async throws -> URL
  ) -> OAuth2Grant {
    let flow = AuthorizationCodeFlow(
      authorizationUrl: authorizationUrl.urlString, redirectUrl: redirectUrl.urlString, authorize: authorize)
    return OAuth2Grant(
      type: AuthorizationCodeFlow.grantType, tokenUrl: tokenUrl.urlString, clientID: clientID,
      clientSecret: clientSecret, scopes: scopes, flow: flow)
  }

  var scope: String? { scopes.isEmpty ? nil : scopes.joined(separator: " ") }

  /// The sign-in of every token that the grant gets, if they are the application's own.
  var signIn: SignIn? {
    type == "client_credentials" ? SignIn(kind: "client", parts: tokenUrl, clientID) : nil
  }

  /// The same in every launch for an application's own tokens, since an app's authenticator that wraps a
  /// ``TokenAuthenticator`` is known by that one's `account`. Unlike ``signIn`` it covers all that a token depends on.
  var lineage: String? {
    guard let signIn else { return nil }
    let form = Self.encode(parameters)
    return SHA256.hex(
      of: ([signIn.id, clientSecret ?? "", form.base64EncodedString()] + scopes).joined(separator: "\n"))
  }

  @Sendable func token(after old: Token?, through next: Next, for waiting: Exchange) async throws -> Token {
    var form = ["grant_type": type]
    // A user may have granted fewer scopes than were asked for, and a refresh must not ask for more.
    if flow == nil { form["scope"] = scope }
    if type != "client_credentials" {
      guard let refreshToken = old?.refreshToken else {
        let remedy = flow == nil ? "sign in and call setToken" : "call signIn(with:store:)"
        throw NetworkError(kind: .invalidRequest, reason: "there is no refresh token; \(remedy)")
      }
      form["grant_type"] = "refresh_token"
      form["refresh_token"] = refreshToken
    }
    return try token(in: await post(form, to: tokenUrl, through: next, for: waiting))
  }

  func token(in reply: TokenReply) throws -> Token {
    var token = try reply.token()
    token.tokenType = authorizationScheme ?? token.tokenType
    return token
  }

  /// Posts `form` with the client's id and secret, and with the settings of the exchange that is `waiting`.
  func post(_ form: [String: String], to url: String, through next: Next, for waiting: Exchange) async throws
    -> TokenReply
  {
    let client = waiting.call.client
    let request = try request(posting: form, to: url, for: waiting)
    var options = Call.Options()
    options.isTokenRequest = true
    // A redirect would take the request's secrets along.
    options.redirects = .refused
    options.monitor = waiting.monitor?.makeAnother()
    options.trace = waiting.call.trace
    let call = Call(
      .post(request.url), destination: .memory(limit: 1 << 20), client: client, options: options,
      site: Call.Site(base: nil, credentialOrigin: waiting.call.credentialOrigin))
    let exchange = Exchange(request, in: call)
    let asked = client.clock.now
    let reply = try await AuthStep.$signingCall.withValue(call) {
      do {
        return try await exchange.observed { try await next.send(exchange) }
      } catch {
        // Whether to store a waiting write, or to poll again, depends on the network's own error.
        throw call.failure(behind: error)
      }
    }
    let response = Response(reply, data: try await reply.body.collect(), request: request)
    return TokenReply(response, asked: asked)
  }

  static func encode(_ form: [String: String]) -> Data {
    FormURLEncoder().encode(checked: form.mapValues(Parameter.string))
  }

  /// `url`, which may be relative to the client's base URL.
  static func address(of url: String, for exchange: Exchange) throws -> HTTPURL {
    guard !HTTPURL.isAbsolute(url), let base = exchange.call.site?.base else {
      return try HTTPURL(absolute: url)
    }
    return try base.appending(resource: url)
  }

  private func request(posting fields: [String: String], to url: String, for waiting: Exchange) throws
    -> PreparedRequest
  {
    var form = parameters.merging(fields) { _, own in own }
    var headers: Headers = [
      "Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded",
    ]
    headers["User-Agent"] = waiting.request.headers["User-Agent"]
    if let clientSecret, clientAuthentication == .basic {
      // §2.3.1 has both form-encoded before they are joined.
      headers["Authorization"] = .basic(
        PercentEncoding.escape(clientID.utf8), PercentEncoding.escape(clientSecret.utf8))
    } else {
      form["client_id"] = clientID
      form["client_secret"] = clientSecret
    }
    var request = PreparedRequest(
      method: .post, address: try Self.address(of: url, for: waiting), headers: headers,
      body: Payload(Self.encode(form)))
    request.timeout = waiting.request.timeout
    request.context = waiting.request.context
    return request
  }
}

extension OAuth2Grant: CustomStringConvertible, CustomReflectable {
  /// The grant's type and client id.
  public var description: String { "OAuth2Grant(\(type), \(clientID))" }

  /// Everything but the client secret, and the values of ``parameters`` and of the URL's secret parts.
  public var customMirror: Mirror {
    Mirror(
      self,
      children: [
        "type": type, "tokenUrl": Redaction.standard.apply(toURL: tokenUrl), "clientID": clientID,
        "scopes": scopes, "parameters": parameters.keys.sorted(),
      ])
  }
}
