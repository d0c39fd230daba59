import Foundation

/// Runs one of the `interceptors`.
final class InterceptorStep: Step {
  private let interceptor: any Interceptor
  private let encoder: RequestEncoder

  init(_ interceptor: any Interceptor, encoder: RequestEncoder) {
    self.interceptor = interceptor
    self.encoder = encoder
  }

  func handle(_ exchange: Exchange) -> Action {
    .wait { [self] next in
      let below = next.transport { self.exchange(for: $0, replacing: exchange) }
      return .reply(try await interceptor.intercept(exchange.request, next: below))
    }
  }

  /// The secrets among the client's own headers stay at their origin, even if the interceptor has copied them.
  private func exchange(for request: PreparedRequest, replacing exchange: Exchange) -> Exchange {
    var next = exchange.replacingRequestAboveRedirects(with: request)
    guard request.address.origin != exchange.request.address.origin, !next.isAtCredentialOrigin else {
      return next
    }
    var inherited = encoder.inheritedHeaders
    if let (user, password) = exchange.call.base?.userInfo?.cut(at: ":") {
      inherited.append(.basic(user, password ?? ""), for: "Authorization")
    }
    next.request.headers.removeAll {
      inherited.values(for: $0.name).contains($0.value) && exchange.call.client.secrets.hides($0.name)
    }
    return next
  }
}

/// Lets `preProcessRequest` change each request as a `URLRequest`.
final class PreProcessStep: Step {
  private let hook: @Sendable (URLRequest) -> URLRequest

  init(hook: @escaping @Sendable (URLRequest) -> URLRequest) { self.hook = hook }

  func handle(_ exchange: Exchange) -> Action { .wait { _ in .proceed(try self.applied(to: exchange)) } }

  func applied(to exchange: Exchange) throws -> Exchange {
    var request = exchange.request
    try request.check()
    let original = request.urlRequest
    try request.applyChanges(from: original, to: hook(original))
    return exchange.replacingRequestAboveRedirects(with: request)
  }
}

/// Runs one of the `networkInterceptors`.
///
/// They stand below redirects, merging and the cache, none of which sees what they add. So a secret that one
/// adds is removed here from a hop to another origin, and the reply to it is marked as private.
final class NetworkInterceptorStep: Step {
  private let interceptor: any Interceptor

  init(_ interceptor: any Interceptor) { self.interceptor = interceptor }

  func handle(_ exchange: Exchange) -> Action {
    .wait { [interceptor] next in
      let below = NetworkNext(exchange: exchange, next: next)
      var reply = try await interceptor.intercept(exchange.request, next: below)
      // The interceptor may have built a new reply, which knows nothing of the request.
      (reply.request, reply.signature) = (reply.request ?? exchange.request, exchange.signature)
      reply.isPrivate = below.isPrivate.value
      return .reply(reply)
    }
  }

  private final class NetworkNext: Transport {
    let isPrivate = Lock(false)
    private let exchange: Exchange
    private let next: Next

    init(exchange: Exchange, next: Next) {
      self.exchange = exchange
      self.next = next
    }

    func send(_ request: PreparedRequest) async throws -> Reply {
      let (old, secrets) = (exchange.request, exchange.call.client.secrets)
      var sent = exchange.replacingRequest(with: request)
      if !sent.isAtCredentialOrigin { sent.removeSecrets(addedSince: old) }
      let reply = try await next.send(sent)
      let variesOnChange = reply.headers.members(of: "Vary").contains {
        request.headers[$0] != old.headers[$0]
      }
      if reply.isPrivate || variesOnChange || request.address != old.address || request.method != old.method
        || sent.request.headers.contains(where: {
          request.adds(header: $0.name, to: old) && secrets.hides($0.name)
        })
      {
        isPrivate.withLock { $0 = true }
      }
      return reply
    }
  }
}
