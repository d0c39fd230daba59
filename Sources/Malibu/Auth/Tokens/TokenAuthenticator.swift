import Foundation

/// Signs requests with a token, and renews it shortly before it expires or after a 401.
///
///     api.authenticator = TokenAuthenticator(token: token) { old in try await renew(old) }
///
/// Requests that need a new token together share one refresh. If it fails, they go with the old token while that
/// is valid, and otherwise fail with its error.
/// The refresh may use the same client: its requests go unsigned, and skip middleware and the queue.
public final class TokenAuthenticator: Authenticator {
  /// Gets a new token, given the old one, the steps below and the exchange that needs it.
  typealias Renewal = @Sendable (Token?, Next, Exchange) async throws -> Token

  private struct State {
    var token: Token? {
      didSet {
        signature = token.map { Signature(account: lineage, authorization: $0.authorization) }
        lineageSignIn = token == nil ? nil : SignIn(kind: "lineage", parts: lineage)
        signIn = token.flatMap { SignIn(jwt: $0.accessToken) } ?? lineageSignIn
      }
    }
    private(set) var signature: Signature?
    private(set) var signIn: SignIn?
    private(set) var lineageSignIn: SignIn?
    /// What was last read from the store or written to it. It is older than `token` after a failed save.
    var stored: Token?
    var isLoaded: Bool = false
    /// How long before its expiry the token is renewed.
    var leeway: TimeInterval = TokenAuthenticator.leeway
    /// The account of a token that is still to be fetched.
    var nextLineage: String = UUID.random().uuidString
    /// Counts changes of token and failed refreshes, so that a 401 for an older token starts no refresh.
    var epoch: Int = 0
    var lastFailure: (any Error)?
    /// Whether the last refresh was only for the token's near expiry, and failed.
    var failedToRenewEarly: Bool = false
    var refresh: (promise: Promise<Void>, scope: RefreshScope)?

    var lineage: String { token?.lineage ?? nextLineage }

    func outlivesFailure(at now: Date) -> Bool {
      guard failedToRenewEarly, let token else { return false }
      return !token.isExpired(at: now)
    }

    /// A refresh may turn an opaque token, or a placeholder, into a JWT, which is still the same user's.
    func isSignedIn(as other: SignIn) -> Bool { other == signIn || other == lineageSignIn }

    func needsRefresh(by clock: any TimeSource) -> Bool {
      token == nil || refresh != nil || (token?.expiresAt.map { $0 - leeway <= clock.now } ?? false)
    }
  }

  /// The token to go on with, and what the store holds.
  private typealias Holding = (token: Token?, stored: Token?)

  /// What a refresh ends with.
  private enum Outcome {
    /// A new token, for a store that held `replacing`.
    case renewed(Token, replacing: Token?)
    /// What another process has put in the store, by its own refresh or by `setToken`.
    case adopted(Token?)
  }

  private static let leeway: TimeInterval = 30

  private let store: any TokenStore
  private let renew: Renewal
  /// Whether requests go unsigned while there is no token, rather than fetch one.
  private let waitsForSignIn: Bool
  /// The sign-in of every token, under a client-credentials grant.
  private let grantSignIn: SignIn?
  private let state = Lock(State())
  /// Keeps the store and the state changing together, without holding up requests that only read the state.
  private let saving = Locked<Void>(())

  init(
    store: any TokenStore, waitsForSignIn: Bool = false, grantSignIn: SignIn? = nil, renew: @escaping Renewal
  ) {
    self.grantSignIn = grantSignIn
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
    self.init(store: store, grantSignIn: grant.signIn, renew: grant.token)
    if let lineage = grant.lineage { state.withLock { $0.nextLineage = lineage } }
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
      try store.withWriteLock { try store.save(token) }
      return state.withLock { state in
        let old = state
        state = State()
        state.stored = token
        state.token = token.map(Self.withLineage)
        state.isLoaded = true
        state.epoch = old.epoch + 1
        return old.refresh?.promise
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
    try await RefreshScope.includes(nil, self) ? next.send(request) : run(request, next: next)
  }

  /// Fetches a token unless there is one.
  @Sendable func signIn(for exchange: Exchange, next: Next) async throws {
    let seen = try loaded()
    guard seen.token == nil,
      try await refreshed(since: seen.epoch, for: exchange, next: next, wasSent: false).token == nil
    else { return }
    throw NetworkError(kind: .invalidRequest, reason: "the app signed out while it waited for a token")
  }

  /// Refreshes the token, or takes over the one that another process has saved.
  @Sendable func renewNow(for exchange: Exchange, next: Next) async throws {
    _ = try await refreshed(since: loaded().epoch, for: exchange, next: next, wasSent: false)
  }

  private static func withLineage(_ token: Token) -> Token {
    var token = token
    // Where an app starts from a refresh token alone, every user has the same placeholder for an access token.
    let mayBePlaceholder = token.accessToken.utf8.count < 20
    let secrets = token.accessToken + (mayBePlaceholder ? token.refreshToken.map { "\n" + $0 } ?? "" : "")
    token.lineage = token.lineage ?? SHA256.hex(of: secrets)
    return token
  }

  private func loaded() throws -> State {
    if case let current = state.value, current.isLoaded { return current }
    let stored = try store.load().map(Self.withLineage)
    return state.withLock { state in
      if !state.isLoaded {
        state.token = stored
        state.stored = stored
        state.isLoaded = true
      }
      return state
    }
  }

  /// The state after the first refresh that ends later than `epoch`, which may have ended already.
  ///
  /// `wasSent` says that the server has refused the token. If it has not, a valid one outlives a failed refresh.
  private func refreshed(since epoch: Int, for exchange: Exchange, next: Next, wasSent: Bool)
    async throws -> State
  {
    let (shared, isMine, old) = state.withLock { state in
      let isMine = state.refresh == nil && state.epoch == epoch
      // A `done` handler wants the outcome, so callers who give up do not cancel it for the rest.
      if isMine { state.refresh = (Promise().done { _ in }, RefreshScope(of: self)) }
      return (state.refresh, isMine, state)
    }
    shared?.scope.add(exchange.call.client)
    if isMine, let shared {
      Workers.startTask(inheritsTaskLocals: true) {
        await shared.scope.run {
          await self.refresh(
            from: old, isEarly: !wasSent, settling: shared.promise, for: exchange, next: next)
        }
      }
    }
    do {
      try await shared?.promise.transform { _ in }.value
      if shared == nil, let failure = old.lastFailure { throw failure }
      exchange.monitor?.send(CallEvent(.tokenRefreshed))
    } catch {
      if !Task.isCancelled {
        exchange.monitor?.send(CallEvent(.tokenRefreshed, result: .failure(error)))
        let current = state.value
        let client = exchange.call.client
        if !wasSent, current.outlivesFailure(at: client.clock.now) {
          client.log(error)
          return current
        }
      }
      exchange.call.lacksToken = true
      guard var failure = error.asNetworkError else { throw error }
      failure.wasSent = wasSent
      throw failure
    }
    return state.value
  }

  private func refresh(
    from old: State, isEarly: Bool, settling promise: Promise<Void>, for exchange: Exchange, next: Next
  ) async {
    var outcome: Outcome?
    var failure: (any Error)?
    var unlock: (@Sendable () -> Void)?
    do {
      unlock = try await store.lockForRefresh(timeout: exchange.request.timeout)
      // A `setToken` during the wait has erased the only sign that another process spent the refresh token.
      if state.withLock({ $0.epoch == old.epoch }) {
        outcome = try await renewed(from: old, for: exchange, next: next)
      }
    } catch {
      failure = error
    }
    let now = exchange.call.client.clock.now
    saving.withLock { _ in
      guard state.withLock({ $0.epoch == old.epoch }) else { return }
      var held: Holding = (old.token, old.stored)
      switch outcome {
      case .adopted(let adopted):
        held = (adopted, adopted)
      case .renewed(let renewed, let replaced):
        do {
          held = try save(renewed, replacing: replaced)
        } catch {
          // The server may have retired the old token, so the new one is kept in memory.
          held = (renewed, replaced)
          failure = error
        }
      case nil:
        break
      }
      let lifetime = held.token?.expiresAt?.timeIntervalSince(now) ?? .infinity
      state.withLock { state in
        state.token = held.token
        state.stored = held.stored
        // A token with less than the leeway left would otherwise be renewed for every request.
        state.leeway = min(Self.leeway, max(0, lifetime / 2))
        state.failedToRenewEarly = isEarly && outcome == nil
        state.epoch += 1
        state.lastFailure = failure
        state.refresh = nil
      }
    }
    unlock?()
    promise.settle(failure.map { .failure($0) } ?? .success(()))
  }

  private func renewed(from old: State, for exchange: Exchange, next: Next) async throws -> Outcome {
    var current = old.token
    var stored = old.stored
    // Another process may have signed out or in, or have renewed the token and used up this refresh token.
    if case .adopted(let other)? = change(since: stored, otherThan: current) {
      let needsRenewal =
        other?.isExpired(at: exchange.call.client.clock.now) ?? (grantSignIn != nil && !waitsForSignIn)
      guard needsRenewal else { return .adopted(other) }
      current = other
      stored = other
    }
    var token = try await renew(current, next, exchange)
    token.refreshToken = token.refreshToken ?? current?.refreshToken
    let users = [current, token].compactMap { $0.flatMap { SignIn(jwt: $0.accessToken) } }
    // An app's own refresh may come back with the token of whoever is signed in by now.
    token.lineage = Set(users).count > 1 ? nil : current?.lineage ?? old.lineage
    return .renewed(Self.withLineage(token), replacing: stored)
  }

  /// Saves a renewed token, unless another process has signed out or in during the refresh.
  private func save(_ token: Token, replacing replaced: Token?) throws -> Holding {
    try store.withWriteLock {
      if case .adopted(let other)? = change(since: replaced, otherThan: token),
        other?.lineage != token.lineage,
        other?.accessToken != token.accessToken
      {
        return (other, other)
      }
      try store.save(token)
      // An app's store may keep nothing, which must not be taken for a sign-out next time.
      return (token, (try? store.load()) == nil ? nil : token)
    }
  }

  /// What someone else has put in the store since it held `known`. A store that cannot be read shows nothing.
  private func change(since known: Token?, otherThan own: Token?) -> Outcome? {
    guard case .success(let loaded) = Result(catching: { try store.load() }) else { return nil }
    guard let found = loaded else {
      let wasDisplaced = (store as? any SharedTokenStore)?.holdsForeignToken ?? false
      return known == nil || wasDisplaced ? nil : .adopted(nil)
    }
    return found.hasSecrets(of: known) || found.hasSecrets(of: own) ? nil : .adopted(Self.withLineage(found))
  }
}

extension TokenAuthenticator: CustomStringConvertible, CustomReflectable {
  /// The type's name, and no secret.
  public var description: String { "TokenAuthenticator" }

  /// The token, which shows no secret either.
  public var customMirror: Mirror { Mirror(self, children: ["token": state.value.token as Any]) }
}

extension TokenAuthenticator: SignInSource {
  var signIn: SignIn? {
    if let grantSignIn, !waitsForSignIn { return grantSignIn }
    // A store that cannot be read fails the request when it is signed.
    return (try? loaded())?.signIn.map { grantSignIn ?? $0 }
  }

  /// What its sign-in was before a refresh turned an opaque token into a JWT.
  var lineageSignIn: SignIn? { state.withLock { $0.lineageSignIn } }

  var mayBlock: Bool { state.withLock { !$0.isLoaded } }

  func isSignedIn(as signIn: SignIn) -> Bool {
    guard grantSignIn == nil else { return signIn == self.signIn }
    return (try? loaded())?.isSignedIn(as: signIn) ?? false
  }

  /// Whether a request that began with `old` may go on with the token of `new`.
  private func continues(_ old: State, in new: State) -> Bool {
    guard new.token != nil else { return false }
    guard grantSignIn == nil, let signIn = old.signIn else { return true }
    return new.isSignedIn(as: signIn)
  }
}

extension TokenAuthenticator: Step {
  /// A refresh that is due runs the app's closure and its token store.
  func runsUserCode(for call: Call) -> Bool { state.withLock { $0.needsRefresh(by: call.client.clock) } }

  func handle(_ exchange: Exchange) -> Action {
    exchange.call.lacksToken = false
    let seen = state.value
    guard seen.isLoaded else {
      return .wait { [self] _ in
        _ = try loaded()
        return handle(exchange)
      }
    }
    if waitsForSignIn, seen.token == nil, seen.refresh == nil { return .proceed(exchange) }
    guard seen.needsRefresh(by: exchange.call.client.clock) else { return send(exchange, with: seen) }
    return .wait { [self] next in
      let fresh = try await refreshed(since: seen.epoch, for: exchange, next: next, wasSent: false)
      guard continues(seen, in: fresh) else { throw NetworkError.signInChanged }
      return send(exchange, with: fresh)
    }
  }

  private func send(_ exchange: Exchange, with seen: State) -> Action {
    .proceed(exchange.signed(seen.signature)) { [self] result, sent in
      let reply = try result.get()
      // After a redirect to another origin, the 401 is not about this token.
      guard reply.statusCode == 401,
        reply.request?.headers["Authorization"] != nil || reply.redirects.isEmpty,
        reply.request?.method ?? sent.request.method == sent.request.method
      else { return .reply(reply) }
      return .wait { [self] next in
        let fresh = try await refreshed(since: seen.epoch, for: sent, next: next, wasSent: true)
        // One account's request is never made in another's name.
        guard continues(seen, in: fresh) else { return .reply(reply) }
        reply.body.close()
        return .proceed(sent.signed(fresh.signature)) { result, _ in .finish(result.mapError(\.asSent)) }
      }
    }
  }
}
