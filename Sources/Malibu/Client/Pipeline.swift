import Foundation

/// The steps between a request's slot and the wire, in their order. A step that is off is not in the list.
final class Pipeline: Sendable {
  let hooks: Hooks
  private let encoder: RequestEncoder
  private let chain: any Transport
  private let recipient: Recipient
  private let hasUserCode: Bool

  init(
    configuration: SessionConfiguration, hooks: Hooks, encoder: RequestEncoder, jar: CookieJar,
    transport: any Transport
  ) {
    let cookies: CookieInterceptor? = CookieInterceptor(jar: jar, policy: configuration.cookies) {
      hooks.logger.log($0)
    }
    let builtIn: [(any Interceptor)?] = [
      RetryInterceptor(policy: configuration.retryPolicy, clock: configuration.clock),
      hooks.authenticator.map(AuthInterceptor.init),
      hooks.preProcessRequest.map(PreProcessInterceptor.init),
      configuration.followsRedirects
        ? RedirectInterceptor(
          allowsInsecure: configuration.allowsInsecureRedirects, approve: hooks.delegate.request) : nil,
      hooks.delegate.value == nil ? nil : ChallengeInterceptor(ask: hooks.delegate.credential),
      cookies,
    ]
    let wire: Wire = Wire(
      transport: transport, logger: hooks.logger, delegate: hooks.delegate, clock: configuration.clock)
    self.hooks = hooks
    self.encoder = encoder
    chain = wire.behind(configuration.interceptors + builtIn.compactMap { $0 })
    recipient = Recipient(decoder: configuration.decoder, logger: hooks.logger)
    hasUserCode =
      hooks.beforeEach != nil || hooks.preProcessRequest != nil || !configuration.interceptors.isEmpty
      || !(transport is CurlTransport) || !(hooks.authenticator is FixedAuthorization?)
  }

  /// Whether the way to the wire has only the library's own code on it, and no files.
  func runsNoUserCode(for order: Order) -> Bool {
    let request: Request = order.request
    guard !hasUserCode, order.mock == nil, !order.isStreamed, request.body == nil, request.queryModel == nil,
      request.storePolicy == .unspecified
    else {
      return false
    }
    return request.parameterTree.isEmpty
      || encoder.parameterEncoder(for: request.contentType) is any TreeEncoding
  }

  func response(to order: Order) async throws -> Response {
    let request: PreparedRequest = try prepare(order)
    let reply: Reply = try await chain.send(request)
    let data: Data = try await reply.body.collect(limit: request.options.bufferLimit ?? .max)
    order.progress?.reportIfSilent(.download, size: Int64(data.count))
    return Response(reply, data: data, request: request)
  }

  func stream(_ order: Order) async throws -> TypedResponse<ByteStream> {
    guard order.request.storePolicy == .unspecified else {
      throw NetworkError(kind: .invalidRequest, reason: "a download or a stream cannot have a store policy")
    }
    let request: PreparedRequest = try prepare(order)
    let reply: Reply = try await chain.send(request)
    return TypedResponse(
      body: reply.body, response: Response(reply, data: Data(), request: request))
  }

  func report(_ error: any Error) { recipient.report(error) }

  private func prepare(_ order: Order) throws -> PreparedRequest {
    var changed: Order = order
    changed.request = hooks.beforeEach?(order.request) ?? order.request
    if order.request.storePolicy != .unspecified, let key: String = order.request.idempotencyKey {
      // A hook that makes up a key for every request must not give each attempt its own.
      changed.request.idempotencyKey = key
    }
    return try encoder.encode(changed, hasCredentials: hooks.authenticator != nil, recipient: recipient)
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

private struct PreProcessInterceptor: Interceptor {
  let hook: @Sendable (URLRequest) -> URLRequest

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    var request: PreparedRequest = request
    try request.check()
    let original: URLRequest = request.urlRequest
    try request.applyChanges(from: original, to: hook(original))
    return try await next.send(request)
  }
}
