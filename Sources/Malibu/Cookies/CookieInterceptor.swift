/// Gives each hop its cookies, and takes those that its reply sets.
struct CookieInterceptor: Interceptor {
  private let jar: CookieJar
  private let policy: CookiePolicy
  private let report: @Sendable (any Error) -> Void

  /// Gives `nil` if cookies are off. `report` hears of a failing store, which never fails a request.
  init?(jar: CookieJar, policy: CookiePolicy, report: @escaping @Sendable (any Error) -> Void) {
    guard policy.accepts || policy.sends else { return nil }
    self.jar = jar
    self.policy = policy
    self.report = report
  }

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    // The request may still be on the operation queue's thread, which must not wait for the disk.
    if jar.status == .unread { await Task.yield() }
    return taking(from: try await next.send(adding(to: request)), to: request)
  }

  @inline(never)
  private func taking(from reply: Reply, to request: PreparedRequest) -> Reply {
    let lines = reply.headers.values(for: "Set-Cookie")
    guard !lines.isEmpty, policy.accepts, reply.source != .mock else { return reply }
    do {
      try jar.receive(lines, from: request.address)
    } catch {
      report(error)
    }
    return reply
  }

  /// `request` with one `Cookie` line: what it had, and then the jar's cookies of other names.
  func adding(to request: PreparedRequest) -> PreparedRequest {
    let stored = cookies(for: request)
    let lines = request.headers.values(for: "Cookie")
    guard !stored.isEmpty || lines.count > 1 else { return request }
    let own = lines.flatMap { $0.pieces(separatedBy: ";") }.map(\.withoutBlanks).filter {
      !$0.isEmpty
    }
    let taken = Set(own.map(Self.name))
    let added = stored.map(\.pair).filter { taken.isEmpty || !taken.contains(Self.name(in: $0)) }
    var request = request
    request.headers["Cookie"] = (own + added).joined(separator: "; ")
    return request
  }

  private func cookies(for request: PreparedRequest) -> [Cookie] {
    guard policy.sends, jar.status != .empty else { return [] }
    let cookies = jar.cookies(for: request.address)
    if let failure = jar.takeReadFailure() { report(failure) }
    return cookies
  }

  private static func name(in pair: String) -> String {
    let (head, tail) = pair.cut(at: "=")
    return tail == nil ? "" : head.withoutBlanks
  }
}
