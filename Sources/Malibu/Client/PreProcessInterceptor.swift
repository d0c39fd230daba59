import Foundation

/// Lets `preProcessRequest` change each request as a `URLRequest`.
struct PreProcessInterceptor: Interceptor {
  let hook: @Sendable (URLRequest) -> URLRequest

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    try await next.send(applied(to: request))
  }

  func applied(to request: PreparedRequest) throws -> PreparedRequest {
    var request = request
    try request.check()
    let original = request.urlRequest
    try request.applyChanges(from: original, to: hook(original))
    return request
  }
}
