import Foundation

/// What can be changed on a client after it is created.
struct Hooks: Sendable {
  var mocks: (any MockProviding)?
  var delegate: WeakDelegate
  var beforeEach: (@Sendable (Request) -> Request)?
  var preProcessRequest: (@Sendable (URLRequest) -> URLRequest)?
  var middleware: (@Sendable (Promise<Void>) -> Void)?
  var authenticator: (any Authenticator)?
  var logger: NetworkLogger = Malibu.logger
}

/// The steps between a call's slot and the transport, in their order. One that the client never needs is left out.
///
/// It is immutable, and changing a hook builds a new one, so that a request takes no lock between steps.
final class Pipeline: Sendable {
  /// What stays the same for a client's whole life.
  struct Parts: Sendable {
    let id = UUID.random()
    let encoder: RequestEncoder
    let signIn: ClientSignIn
    let jar: CookieJar
    let cache: ClientCache?
    let transport: any Transport
    let retries: RetryCounter?
    let limiter: RateLimitStep?
    let breaker: CircuitBreakerStep?

    init(
      encoder: RequestEncoder, signIn: ClientSignIn, jar: CookieJar, cache: ClientCache?,
      transport: any Transport
    ) {
      self.encoder = encoder
      self.signIn = signIn
      self.jar = jar
      self.cache = cache
      self.transport = transport
      let settings = encoder.configuration
      let breaker = settings.circuitBreaker.map { CircuitBreakerStep($0, clock: settings.clock) }
      retries = settings.retryBudget.map(RetryCounter.init)
      limiter = settings.rateLimit.map { RateLimitStep($0, breaker: breaker, clock: settings.clock) }
      self.breaker = breaker
    }
  }

  let hooks: Hooks
  let client: ClientContext
  let chain: Chain
  private let encoder: RequestEncoder
  private let signIn: ClientSignIn
  /// The step of the authenticator in ``hooks``. Which one signs a try is up to ``SigningStep``.
  let auth: AuthStep?
  /// What the steps that add credentials would make of an exchange.
  private let withCredentials: @Sendable (Exchange) throws -> Exchange
  /// Whether the transport and the clock are the library's own, which need no task.
  private let hasBuiltInParts: Bool

  init(_ parts: Parts, hooks: Hooks) {
    let settings = parts.encoder.configuration
    let auth = hooks.authenticator.map(AuthStep.init)
    let signing = SigningStep(parts.signIn, auth: auth)
    let signInCheck = SignInCheckStep(parts.signIn)
    let preProcess = hooks.preProcessRequest.map(PreProcessStep.init)
    let cookies = CookieStep(jar: parts.jar, policy: settings.cookies)
    let delegate = hooks.delegate.value == nil ? nil : hooks.delegate
    withCredentials = { exchange in
      let signed = try signing.preview(exchange)
      let changed = try preProcess?.applied(to: signed) ?? signed
      return cookies?.preview(changed) ?? changed
    }

    var steps: [(any Step)?] = [
      DeliveryStep(),
      CompressionStep(settings: settings),
      RetryStep(settings: settings, counter: parts.retries, servesDownloads: true),
      TransferAdmissionStep(settings: settings),
      DownloadStep(maxSize: settings.maxDownloadSize, url: parts.encoder.url(of:)),
      ResumableUploadStep(encoder: parts.encoder, approve: delegate?.request),
      UpdatesStep(),
    ]
    steps += settings.interceptors.map(InterceptorStep.init)
    steps += [
      CachePolicyStep(cache: parts.cache, preview: withCredentials),
      RetryStep(settings: settings, counter: parts.retries, servesDownloads: false),
      signing,
      signInCheck,
      preProcess,
      RedirectStep(settings: settings, approve: delegate?.request),
      delegate.map { ChallengeStep(ask: $0.credential) },
      cookies,
      parts.cache.map(HTTPCacheStep.init),
      settings.mergesIdenticalRequests
        ? MergingStep(hasNetworkInterceptors: !settings.networkInterceptors.isEmpty) : nil,
      WebSocketStep(settings: settings.webSocket),
      parts.limiter,
      TraceStep(),
    ]
    steps += settings.networkInterceptors.map { NetworkInterceptorStep($0, settings: settings) }
    steps += [
      signInCheck,
      // Below the network interceptors, whose own failures say nothing about the origin.
      parts.breaker,
      ObserverStep(logger: hooks.logger, delegate: delegate),
      AttemptStep(isAboveCurl: hooks.mocks == nil && parts.transport is CurlTransport),
      hooks.mocks.map(MockStep.init),
      UnenforcedPolicyStep(policy: settings.addressPolicy, transport: parts.transport),
    ]

    chain = Chain(steps: steps.compactMap { $0 }, transport: parts.transport)
    client = ClientContext(
      id: parts.id, decoder: settings.decoder, clock: settings.clock,
      sensitiveHeaders: settings.sensitiveHeaders,
      namesHiddenInLogs: { [logger = hooks.logger] in logger.hiddenNames },
      log: { [logger = hooks.logger, names = settings.sensitiveHeaders] in logger.log($0, hiding: names) })
    self.hooks = hooks
    self.auth = auth
    encoder = parts.encoder
    signIn = parts.signIn
    hasBuiltInParts = parts.transport is CurlTransport && settings.clock is SystemClock
  }

  /// The steps that an authenticator's own requests go through.
  var belowAuth: Next {
    Next(chain: chain, position: chain.steps.lastIndex { $0 is SigningStep } ?? -1)
  }

  /// Whether user code or a file is on the call's way from its slot, which must run in a task with the caller's
  /// task-local values, and never on the thread that starts every request.
  func needsTask(for call: Call) -> Bool {
    !hasBuiltInParts || hooks.beforeEach != nil || !encoder.encodesWithoutUserCode(call.request)
      || chain.steps.contains { $0.runsUserCode(for: call) }
  }

  /// A call that has waited begins on the event loop, which neither an endpoint's code nor a large body may hold up.
  func needsTaskAfterWaiting(for call: Call) -> Bool {
    let writesBody = !call.request.parameterTree.isEmpty && call.request.contentType != .query
    return writesBody || encoder.endpoint.isUserCode || needsTask(for: call)
  }

  /// Applies `beforeEach` to the call's request, and encodes it as the call's first exchange.
  func prepare(_ call: Call) throws -> Exchange {
    guard call.request.storePolicy == .unspecified || call.bufferLimit != nil else {
      throw NetworkError(
        kind: .invalidRequest, reason: "a download, stream or socket cannot have a store policy")
    }
    let edited = try applyingHook(to: call)
    var exchange: Exchange
    do {
      exchange = try encoder.encode(
        edited, for: client, editedFrom: hooks.beforeEach == nil ? nil : call,
        hasAuthenticator: auth != nil || signIn.keepsAuthenticator(call))
    } catch {
      call.options.receipt?.record { $0.couldNotBeEncoded = true }
      throw error
    }
    if case .socket(let protocols) = call.destination, !protocols.isEmpty {
      // As a header from the start, they come under the rule for sensitive ones. Some servers take a token there.
      exchange.request.headers["Sec-WebSocket-Protocol"] = protocols.joined(separator: ", ")
    }
    if let mocks = hooks.mocks {
      // Only a forecast for the cache. `MockStep` asks with the request as the hooks leave it, and reports any error.
      exchange.isMocked = (try? mocks.answer(to: auth?.preview(exchange) ?? exchange) != nil) ?? true
    }
    return exchange
  }

  /// The call with the request that is to be encoded.
  private func applyingHook(to call: Call) throws -> Call {
    guard hooks.beforeEach != nil || call.opensSocket else { return call }
    let given = call.request
    var request = try hooks.beforeEach.map { try Self.settle($0(given), madeFrom: call) } ?? given
    if call.opensSocket { request.resource = HTTPURL.replacingWebSocketScheme(in: request.resource) }
    let uploadDestination = given.resumableFile == nil ? nil : try encoder.uploadDestination(of: given)
    let settings = encoder.configuration
    return call.revised(request: request) { options in
      options.uploadDestination = uploadDestination
      // `beforeEach` can give the rest of the call a shorter deadline.
      let seconds = settings.deadline(for: request)
      guard seconds != settings.deadline(for: given),
        let deadline = Deadline.after(seconds, on: settings.clock),
        deadline.remaining < call.deadline?.remaining ?? .infinity
      else { return }
      options.deadline = deadline
    }
  }

  /// `beforeEach` may build a new request, which must keep the context, label, link and store policy of the caller's.
  private static func settle(_ edited: Request, madeFrom call: Call) throws -> Request {
    let given = call.request
    guard
      call.options.ignoresNewStorePolicy || [.unspecified, given.storePolicy].contains(edited.storePolicy)
    else {
      throw NetworkError(
        kind: .invalidRequest,
        reason:
          "beforeEach cannot set storePolicy, since it runs after the decision to store; set it on the request"
      )
    }
    var request = edited
    request.context.inherit(from: given.context)
    request.label = edited.label ?? given.label
    request.link = given.link
    request.storePolicy = given.storePolicy
    // A hook may generate an idempotency key for every request, but all attempts of a stored one need the same.
    if given.storePolicy != .unspecified { request.idempotencyKey = given.idempotencyKey }
    return request
  }

  /// The call's exchange as the cache would see it.
  func preview(_ call: Call) throws -> Exchange { try withCredentials(prepare(call)) }
}

extension SessionConfiguration {
  /// The seconds for a call of `request`. Its own deadline wins over the client's, and a retry policy's shortens either.
  func deadline(for request: Request) -> TimeInterval? {
    let whole = request.deadline ?? deadline
    let policy = request.retryPolicy ?? (request.deadline == nil ? retryPolicy : nil)
    guard let limit = policy?.deadline else { return whole }
    return min(whole ?? limit, limit)
  }
}
