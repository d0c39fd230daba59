import Foundation

/// Follows redirects (RFC 9110 §15.4). libcurl's own way keeps secret headers across hosts.
struct RedirectInterceptor: Interceptor {
  private static let limit: Int = 20

  /// Secrets hide under any name, so another origin gets only what is known to be harmless.
  private static let harmless: Set<String> = [
    "accept", "accept-charset", "accept-encoding", "accept-language", "cache-control", "content-encoding",
    "content-language", "content-length", "content-type", "idempotency-key", "if-modified-since",
    "if-none-match",
    "if-range", "last-event-id", "pragma", "range", "user-agent",
  ]

  let allowsInsecure: Bool
  /// Gives the request to send, or `nil` to hand the redirect to the caller.
  let approve: @Sendable (Response, PreparedRequest) async throws -> PreparedRequest?

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    let reply = try await next.send(request)
    guard (301...308).contains(reply.statusCode) else { return reply }
    do {
      return try await follow(reply, to: request, next: next)
    } catch {
      // A write whose confirmation page is unreachable has still been made.
      throw error.asSent
    }
  }

  private func follow(_ first: Reply, to original: PreparedRequest, next: any Transport) async throws -> Reply
  {
    var (request, reply) = (original, first)
    var hops: [Redirect] = []
    while true {
      reply.redirects = hops
      let response = Response(reply, request: request)
      guard let proposed = try self.request(following: response, to: request),
        let approved = try await approve(response, proposed)
      else { return reply }
      guard hops.count < Self.limit else {
        throw NetworkError(
          kind: .tooManyRedirects, reason: "there were more than \(Self.limit) redirects", response: response)
      }
      hops.append(Redirect(url: request.url, statusCode: reply.statusCode))
      reply.body.close()
      request = approved
      reply = try await next.send(request)
    }
  }

  private func request(following response: Response, to request: PreparedRequest) throws -> PreparedRequest? {
    let status = response.statusCode
    guard [301, 302, 303, 307, 308].contains(status),
      let location = response.headers.values(for: "Location").first
    else { return nil }
    let resolved = Result { try request.address.resolving(location) }
    switch request.options.redirects {
    case .all: break
    case .none: return nil
    case .sameRequestAndOrigin:
      guard status >= 307, (try? resolved.get())?.origin == request.address.origin else { return nil }
    }
    var following = request
    following.options.isRedirected = true
    following.address = try target(resolved, of: response)
    if status == 303 ? request.method != .head : status < 303 && request.method == .post {
      (following.method, following.body) = (.get, nil)
      following.headers.removeAll { Self.describesBody($0.name.lowercased()) }
    }
    if following.address.origin != request.address.origin {
      following.headers.removeAll { !Self.harmless.contains($0.name.lowercased()) }
    }
    if request.options.signedArea?.encloses(following.address) == false {
      following.headers["Authorization"] = nil
    }
    return following
  }

  private func target(_ resolved: Result<HTTPURL, any Error>, of response: Response) throws -> HTTPURL {
    func refusal(_ reason: String) -> NetworkError {
      NetworkError(kind: .invalidResponse, reason: "the redirect is refused: \(reason)", response: response)
    }
    var target = try resolved.mapError { refusal(($0 as? NetworkError)?.reason ?? "\($0)") }.get()
    guard allowsInsecure || target.origin.isSecure || !response.request.address.origin.isSecure else {
      throw refusal("it leads from https to http")
    }
    // A server does not get to choose the credentials that the client presents.
    target.userInfo = nil
    return target
  }

  private static func describesBody(_ name: String) -> Bool {
    name.hasPrefix("content-") || ["digest", "expect", "idempotency-key", "transfer-encoding"].contains(name)
  }
}
