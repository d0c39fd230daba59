import Foundation

/// The steps between a request's slot and the wire, in their order. A step that is off is not in the list.
final class Pipeline: Sendable {
  /// What stays the same for a client's whole life.
  struct Parts: Sendable {
    let encoder: RequestEncoder
    let jar: CookieJar
    let cache: CacheKeeper?
    let transport: any Transport
  }

  let hooks: Hooks
  /// The steps that an authenticator's own requests go through.
  let belowAuth: any Transport
  private let encoder: RequestEncoder
  private let chain: any Transport
  private let recipient: Recipient
  /// What the steps that add credentials would make of a request.
  private let asSent: @Sendable (PreparedRequest) throws -> PreparedRequest
  private let hasUserCode: Bool

  init(_ parts: Parts, hooks: Hooks) {
    let configuration = parts.encoder.configuration
    let auth = hooks.authenticator.map(AuthInterceptor.init)
    let preProcess = hooks.preProcessRequest.map(PreProcessInterceptor.init)
    let cookies = CookieInterceptor(jar: parts.jar, policy: configuration.cookies) {
      hooks.logger.log($0)
    }
    asSent = { request in
      let signed = auth?.preview(request) ?? request
      let changed = try preProcess?.applied(to: signed) ?? signed
      return cookies?.adding(to: changed) ?? changed
    }
    let builtIn: [(any Interceptor)?] = [
      CachePolicyInterceptor(keeper: parts.cache, preview: asSent),
      RetryInterceptor(policy: configuration.retryPolicy, clock: configuration.clock),
      auth,
    ]
    let afterAuth: [(any Interceptor)?] = [
      preProcess,
      configuration.followsRedirects
        ? RedirectInterceptor(
          allowsInsecure: configuration.allowsInsecureRedirects, approve: hooks.delegate.request) : nil,
      hooks.delegate.value == nil ? nil : ChallengeInterceptor(ask: hooks.delegate.credential),
      cookies,
      parts.cache.map(ProtocolCacheInterceptor.init),
      configuration.mergesIdenticalRequests ? MergingInterceptor() : nil,
    ]
    let wire = Wire(
      transport: parts.transport, logger: hooks.logger, delegate: hooks.delegate, mocks: hooks.mocks)
    self.hooks = hooks
    encoder = parts.encoder
    belowAuth = wire.behind(afterAuth.compactMap { $0 })
    chain = belowAuth.behind(configuration.interceptors + builtIn.compactMap { $0 })
    recipient = Recipient(decoder: configuration.decoder, logger: hooks.logger)
    hasUserCode =
      hooks.beforeEach != nil || hooks.mocks != nil || hooks.preProcessRequest != nil
      || !configuration.interceptors.isEmpty
      || !(parts.transport is CurlTransport) || !(hooks.authenticator is FixedAuthorization?)
  }

  /// Whether the way to the wire has only the library's own code on it, and no files.
  func runsNoUserCode(for order: Order) -> Bool {
    let request = order.request
    guard !hasUserCode, !order.isStreamed, request.body == nil, request.validators.isEmpty,
      order.onInterim == nil, request.queryModel == nil,
      request.storePolicy == .unspecified
    else {
      return false
    }
    return request.parameterTree.isEmpty
      || encoder.parameterEncoder(for: request.contentType) is any TreeEncoding
  }

  func response(to order: Order) async throws -> Response {
    let request = try prepare(order)
    var reply = try await chain.send(request)
    if let limit = reply.limitToCollect(for: request) { reply = try await reply.collected(limit: limit) }
    let response = Response(reply, request: request)
    order.progress?.reportIfSilent(.download, size: Int64(response.data.count))
    return response
  }

  func stream(_ order: Order) async throws -> TypedResponse<ByteStream> {
    guard order.request.storePolicy == .unspecified else {
      throw NetworkError(kind: .invalidRequest, reason: "a download or a stream cannot have a store policy")
    }
    let request = try prepare(order)
    let reply = try await chain.send(request)
    return TypedResponse(
      body: reply.body, response: Response(reply, data: Data(), request: request))
  }

  func preview(_ order: Order) throws -> PreparedRequest { try asSent(prepare(order)) }

  func report(_ error: any Error) { recipient.report(error) }

  @inline(never)
  private func prepare(_ order: Order) throws -> PreparedRequest {
    var changed = order
    if let beforeEach = hooks.beforeEach {
      changed.request = beforeEach(order.request)
    }
    if order.request.storePolicy != .unspecified, let key = order.request.idempotencyKey {
      // A hook that makes up a key for every request must not give each attempt its own.
      changed.request.idempotencyKey = key
    }
    var prepared = try encoder.encode(
      changed, hasCredentials: hooks.authenticator != nil, recipient: recipient)
    if let mocks = hooks.mocks {
      let signed = hooks.authenticator.map(AuthInterceptor.init)?.preview(prepared) ?? prepared
      prepared.options.isMocked = (try? mocks.answer(to: signed) != nil) ?? true
    }
    return prepared
  }
}

private final class Recipient: ResponseRecipient {
  let decoder: any BodyDecoding
  private let logger: NetworkLogger

  init(decoder: any BodyDecoding, logger: NetworkLogger) {
    self.decoder = decoder
    self.logger = logger
  }

  func report(_ error: any Error) { logger.log(error) }
}
