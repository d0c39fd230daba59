import Foundation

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
    var signed = request
    signed.headers["Authorization"] = account
    return try await next.send(signed)
  }
}

/// Keeps the authenticator to the requests that are its to sign.
struct AuthInterceptor: Interceptor {
  let authenticator: any Authenticator

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    guard request.wantsClientCredentials else { return try await next.send(request) }
    return try await authenticator.intercept(
      request, next: Witness(authenticator: authenticator, account: authenticator.account, next: next))
  }

  /// The request as the cache sees it once it is signed, without the wait for a token.
  func preview(_ request: PreparedRequest) -> PreparedRequest {
    guard request.wantsClientCredentials else { return request }
    var signed = request
    signed.headers["Authorization"] = "unsigned"
    signed.options.signature = PreparedRequest.Signature(
      account: authenticator.account, authorization: "unsigned")
    return signed
  }
}

/// Notes whose name each attempt was signed in.
private struct Witness: Transport {
  let authenticator: any Authenticator
  let account: String
  let next: any Transport

  func send(_ request: PreparedRequest) async throws -> Reply {
    var signed = request
    // If the account has changed meanwhile, nobody can say whose this is, and it gets one of its own.
    signed.options.signature = PreparedRequest.Signature(
      account: authenticator.account == account ? account : UUID().uuidString,
      authorization: request.headers["Authorization"])
    return try await next.send(signed)
  }
}
