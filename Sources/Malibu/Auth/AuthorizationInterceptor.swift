/// Signs requests that stay at the client's origin and have no `Authorization` of their own.
struct AuthorizationInterceptor: Interceptor {
  let value: String

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    guard request.isBoundForHome, request.headers["Authorization"] == nil else {
      return try await next.send(request)
    }
    var signed: PreparedRequest = request
    signed.headers["Authorization"] = value
    return try await next.send(signed)
  }
}
