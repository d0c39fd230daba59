import Foundation

/// Runs the validators that are attached to a request.
struct ValidationInterceptor: Interceptor {
  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    let reply: Reply = try await next.send(request)
    guard let declared: Request = request.options.call?.request, !declared.validators.isEmpty else {
      return reply
    }
    try declared.validate(Response(reply, data: reply.body.whole ?? Data(), request: request, recipient: nil))
    return reply
  }
}
