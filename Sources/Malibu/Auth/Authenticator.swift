/// Signs a client's requests. It sees those that go to the base URL's origin with no `Authorization` of their own.
public protocol Authenticator: Interceptor {
  /// Stands for whoever is signed in, and stays the same when a token is refreshed.
  ///
  /// The cache keeps replies apart by it. Only a digest of it is stored.
  var account: String { get }
}

struct FixedAuthorization: Authenticator {
  let account: String

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    var signed: PreparedRequest = request
    signed.headers["Authorization"] = account
    return try await next.send(signed)
  }
}

/// Keeps the authenticator to the requests that are its to sign.
struct AuthInterceptor: Interceptor {
  let authenticator: any Authenticator

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    guard request.wantsClientCredentials else { return try await next.send(request) }
    return try await authenticator.intercept(request, next: next)
  }
}
