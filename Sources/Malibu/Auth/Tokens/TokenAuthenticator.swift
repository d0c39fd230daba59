import Foundation

/// Signs requests with a token, and renews it shortly before it expires or after a 401.
///
///     api.authenticator = TokenAuthenticator(token: token) { old in try await renew(old) }
///
/// Requests that need a new token together share one refresh, and if it fails they all fail with its error.
/// The refresh may use the same client: its requests go unsigned, and skip middleware and the queue.
public final class TokenAuthenticator: Authenticator {
  /// Gets a new token, with the rest of the pipeline at hand and the request that needs it.
  typealias Renewal = @Sendable (Token?, any Transport, PreparedRequest) async throws -> Token

  private struct State {
    var token: Token?
    var isLoaded: Bool = false
    /// How long before its expiry the token is renewed.
    var leeway: TimeInterval = TokenAuthenticator.leeway
    /// The account of a token that is still to be fetched.
    var nextLineage: String = UUID().uuidString
    /// Counts changes of token and failed refreshes, which tells a 401 that is news from one that is late.
    var epoch: Int = 0
    var lastFailure: (any Error)?
    var refresh: Promise<Void>?

    var lineage: String { token?.lineage ?? nextLineage }
  }

  private static let leeway: TimeInterval = 30

  private let store: any TokenStore
  private let renew: Renewal
  /// Whether requests go unsigned while there is no token, rather than fetch one.
  private let waitsForSignIn: Bool
  private let state = Locked(State())
  /// Keeps the store and the state changing together, without holding up requests that only read the state.
  private let saving = Locked<Void>(())

  init(store: any TokenStore, waitsForSignIn: Bool = false, renew: @escaping Renewal) {
    self.waitsForSignIn = waitsForSignIn
    self.store = store
    self.renew = renew
  }

  /// Starts from `token`, and calls `refresh` with the old token for each new one.
  public convenience init(token: Token, refresh: @escaping @Sendable (Token) async throws -> Token) {
    self.init(store: MemoryTokenStore(token)) { old in
      guard let old else { throw NetworkError(kind: .invalidRequest, reason: "there is no token to refresh") }
      return try await refresh(old)
    }
  }

  /// Starts from the token in `store` and saves each new one there. `refresh` gets `nil` if there is none.
  public convenience init(store: any TokenStore, refresh: @escaping @Sendable (Token?) async throws -> Token)
  {
    self.init(store: store, renew: { old, _, _ in try await refresh(old) })
  }

  /// Gets tokens from an OAuth 2 server, with the client's own TLS and proxy settings.
  public convenience init(grant: OAuth2Grant, store: any TokenStore = MemoryTokenStore()) {
    self.init(store: store, renew: grant.token)
  }

  /// The current token, if there is one.
  public var token: Token? {
    get throws { try loaded().token }
  }

  /// Signs in as another account, or with `nil` forgets the token. A refresh in progress is ignored.
  public func setToken(_ token: Token?) throws {
    let overtaken = try saving.withLock { _ in
      var token = token
      token?.lineage = nil
      try store.save(token)
      return state.withLock { state in
        defer { state = State(token: token.map(Self.withLineage), isLoaded: true, epoch: state.epoch + 1) }
        return state.refresh
      }
    }
    overtaken?.resolve()
  }

  /// Stands for the first token and all that renewed it.
  public var account: String {
    let current = (try? loaded()) ?? state.value
    return waitsForSignIn && current.token == nil ? "" : current.lineage
  }

  /// Signs and sends `request`, and after a 401 does so once more with a new token.
  public func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    var seen = try loaded()
    if waitsForSignIn, seen.token == nil, seen.refresh == nil { return try await next.send(request) }
    let account = seen.lineage
    let isExpiring = seen.token?.expiresAt.map { $0 - seen.leeway <= request.now } ?? false
    if seen.token == nil || isExpiring || seen.refresh != nil {
      seen = try await refreshed(since: seen.epoch, for: request, next: next, wasSent: false)
      guard seen.lineage == account else {
        throw NetworkError(
          kind: .invalidRequest, reason: "the account changed while the request waited for a token")
      }
    }
    let reply = try await next.send(Self.sign(request, with: seen.token))
    // After a redirect to another origin, the 401 is not about this token.
    guard reply.statusCode == 401, reply.request?.headers["Authorization"] != nil || reply.redirects.isEmpty,
      reply.request?.method ?? request.method == request.method
    else { return reply }
    let fresh = try await refreshed(since: seen.epoch, for: request, next: next, wasSent: true)
    // One account's request is never made in another's name.
    guard fresh.lineage == account else { return reply }
    reply.body.close()
    do {
      return try await next.send(Self.sign(request, with: fresh.token))
    } catch {
      throw error.asSent
    }
  }

  /// Fetches a token unless there is one.
  func signIn(for request: PreparedRequest, next: any Transport) async throws {
    let seen = try loaded()
    guard seen.token == nil,
      try await refreshed(since: seen.epoch, for: request, next: next, wasSent: false).token == nil
    else { return }
    throw NetworkError(kind: .invalidRequest, reason: "the app signed out while it waited for a token")
  }

  static func sign(_ request: PreparedRequest, with token: Token?) -> PreparedRequest {
    var signed = request
    signed.headers["Authorization"] = token.map { "\($0.tokenType) \($0.accessToken)" }
    return signed
  }

  private static func withLineage(_ token: Token) -> Token {
    var token = token
    token.lineage = token.lineage ?? SHA256.hex(of: token.accessToken)
    return token
  }

  private func loaded() throws -> State {
    if case let current = state.value, current.isLoaded { return current }
    let stored = try store.load().map(Self.withLineage)
    return state.withLock { state in
      if !state.isLoaded { (state.token, state.isLoaded) = (stored, true) }
      return state
    }
  }

  /// The state after the first refresh that ends later than `epoch`, which may have ended already.
  private func refreshed(since epoch: Int, for request: PreparedRequest, next: any Transport, wasSent: Bool)
    async throws -> State
  {
    let (shared, isMine, old) = state.withLock { state in
      let isMine = state.refresh == nil && state.epoch == epoch
      // A `done` handler wants the outcome, so callers who give up do not cancel it for the rest.
      if isMine { state.refresh = Promise().done { _ in } }
      return (state.refresh, isMine, state)
    }
    if isMine, let shared {
      Workers.startTask { await self.refresh(from: old, settling: shared, for: request, next: next) }
    }
    do {
      try await shared?.then { _ in }.value
      if shared == nil, let failure = old.lastFailure { throw failure }
    } catch {
      RefreshWitness.current?.noteFailure()
      guard var failure = error.asNetworkError else { throw error }
      (failure.wasSent, failure.isFromRefresh) = (wasSent, true)
      throw failure
    }
    return state.value
  }

  private func refresh(
    from old: State, settling promise: Promise<Void>, for request: PreparedRequest, next: any Transport
  ) async {
    var token: Token?
    var failure: (any Error)?
    do {
      token = try await renewed(from: old, for: request, next: next)
    } catch {
      failure = error
    }
    let lifetime = token?.expiresAt?.timeIntervalSince(request.now) ?? .infinity
    saving.withLock { _ in
      guard state.withLock({ $0.epoch == old.epoch }) else { return }
      // The server may have retired the old token, so the new one is kept in memory even if saving fails.
      if let token, case .failure(let error) = Result(catching: { try store.save(token) }) { failure = error }
      state.withLock { state in
        // A token that lives for less than the leeway would otherwise be renewed for every request.
        if let token { (state.token, state.leeway) = (token, min(Self.leeway, max(0, lifetime / 2))) }
        (state.epoch, state.lastFailure, state.refresh) = (state.epoch + 1, failure, nil)
      }
    }
    promise.settle(failure.map { .failure($0) } ?? .success(()))
  }

  private func renewed(from old: State, for request: PreparedRequest, next: any Transport) async throws
    -> Token
  {
    var current = old.token
    // Another process that shares the store may have renewed the token, and used up this one's refresh token.
    if let stored = try? store.load(), stored.lineage == old.lineage,
      stored.accessToken != current?.accessToken,
      old.lastFailure == nil
    {
      if stored.expiresAt.map({ $0 > request.now }) ?? true { return stored }
      current = stored
    }
    var token = try await RefreshScope.run(for: self) { try await renew(current, next, request) }
    token.refreshToken = token.refreshToken ?? current?.refreshToken
    token.lineage = old.lineage
    return token
  }
}
