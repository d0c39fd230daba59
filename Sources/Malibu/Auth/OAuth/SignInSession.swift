import Foundation

/// A way to get a first token with a user's help.
protocol SignInFlow: Sendable {
  func token(in session: SignInSession) async throws -> Token
}

extension Networking {
  /// Signs in with an OAuth 2 grant, and makes the result the client's ``authenticator``.
  ///
  /// The user is asked only if `store` has no token, or an expired one that the provider refuses to renew.
  /// Cancel the task to stop waiting for them.
  /// - Throws: `.signInRefused` if they decline, and `.timedOut` if a device code expires.
  @discardableResult
  public func signIn(with grant: OAuth2Grant, store: any TokenStore = MemoryTokenStore()) async throws
    -> TokenAuthenticator
  {
    try Task.checkCancellation()
    let tokens = TokenAuthenticator(grant: grant, store: store)
    let session = SignInSession(grant: grant, dispatcher: dispatcher)
    // The store and the app's prompt may block.
    let work = Promise<Void> {
      try await withTaskExecutorPreference(Workers.executor) { try await session.signIn(tokens) }
    }
    work.fail { session.log($0) }
    try await dispatcher.queue.track(work).value
    authenticator = tokens
    return tokens
  }
}

/// One sign-in on a client. Its requests start where a refresh does, so none waits for middleware or a slot.
struct SignInSession: Sendable {
  let grant: OAuth2Grant
  let dispatcher: Dispatcher

  var clock: any TimeSource { dispatcher.configuration.clock }

  func log(_ error: any Error) { dispatcher.pipeline.client.log(error) }

  func address(of url: String) throws -> HTTPURL {
    try OAuth2Grant.address(of: url, for: exchange(to: url))
  }

  /// Posts a form to `url`, which by default is the token endpoint.
  func post(_ form: [String: String], to url: String? = nil) async throws -> TokenReply {
    let url = url ?? grant.tokenUrl
    return try await withExchange(to: url) { try await grant.post(form, to: url, through: $1, for: $0) }
  }

  fileprivate func signIn(_ tokens: TokenAuthenticator) async throws {
    guard let flow = grant.flow else {
      return try await withExchange(to: grant.tokenUrl, tokens.signIn)
    }
    if try await resume(tokens) { return }
    // Otherwise a mistake in this URL would show only after the user has done their part.
    _ = try address(of: grant.tokenUrl)
    let token = try await flow.token(in: self)
    try Task.checkCancellation()
    try tokens.setToken(token)
  }

  /// Whether the stored token is still good, or may be once the provider can be reached.
  private func resume(_ tokens: TokenAuthenticator) async throws -> Bool {
    guard let stored = try undamagedToken(of: tokens) else { return false }
    guard stored.isExpired(at: clock.now) else { return true }
    guard stored.refreshToken != nil else { return false }
    do {
      try await withExchange(to: grant.tokenUrl, tokens.renewNow)
      // Another process may have signed out.
      return try tokens.token != nil
    } catch let error as NetworkError {
      let reply = error.response.map { TokenReply($0, asked: clock.now) }
      guard error.isTransient || reply?.isOutage ?? false else {
        if reply?.errorCode == nil { throw error }
        return false
      }
      log(error)
      return true
    }
  }

  /// Signing in is the cure for a damaged file, so that must not stand in its way.
  private func undamagedToken(of tokens: TokenAuthenticator) throws -> Token? {
    do {
      return try tokens.token
    } catch let error as NetworkError where error.underlyingError is DecodingError {
      log(error)
      return nil
    }
  }

  /// An exchange that is never sent, and from which a token request takes the client's settings.
  private func exchange(to url: String) throws -> Exchange {
    let call = dispatcher.makeCall(.post(url), mock: nil)
    return try dispatcher.encoder.encode(call, for: call.client)
  }

  /// The client's deadline holds for each request, and not for the time that the user takes.
  private func withExchange<Value: Sendable>(
    to url: String, _ work: @escaping @Sendable (Exchange, Next) async throws -> Value
  ) async throws -> Value {
    do {
      let exchange = try exchange(to: url)
      return try await exchange.call.withinDeadline {
        try await work(exchange, dispatcher.pipeline.belowAuth)
      }
    } catch {
      throw error.about(dispatcher.encoder.subject(of: .post(url)))
    }
  }
}
