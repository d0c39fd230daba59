/// Gives each hop its cookies, and takes those that its reply sets.
final class CookieStep: Step {
  private let jar: CookieJar
  private let policy: CookiePolicy

  /// Gives `nil` if cookies are off.
  init?(jar: CookieJar, policy: CookiePolicy) {
    guard policy.accepts || policy.sends else { return nil }
    self.jar = jar
    self.policy = policy
  }

  func handle(_ exchange: Exchange) -> Action {
    policy.sends && jar.status == .unread ? .wait { _ in self.send(exchange) } : send(exchange)
  }

  private func send(_ exchange: Exchange) -> Action {
    .proceed(addingCookies(to: exchange)) { [self] result, sent in
      let reply = try result.get()
      let lines = reply.headers.values(for: "Set-Cookie")
      guard !lines.isEmpty, policy.accepts, reply.source != .mock else { return .reply(reply) }
      return .wait { [jar] _ in
        do {
          try jar.receive(lines, from: sent.request.address)
        } catch {
          // A jar that cannot be written never fails a request.
          sent.call.client.log(error)
        }
        return .reply(reply)
      }
    }
  }

  /// `exchange` with one `Cookie` line: what it had, and then the jar's cookies of other names.
  func addingCookies(to exchange: Exchange) -> Exchange {
    let stored = cookies(for: exchange)
    let lines = exchange.request.headers.values(for: "Cookie")
    guard !stored.isEmpty || lines.count > 1 else { return exchange }
    let own = lines.flatMap { $0.pieces(separatedBy: ";") }.map(\.withoutBlanks).filter {
      !$0.isEmpty
    }
    let taken = Set(own.map(Self.name))
    let added = stored.map(\.pair).filter { taken.isEmpty || !taken.contains(Self.name(in: $0)) }
    var exchange = exchange
    exchange.request.headers["Cookie"] = (own + added).joined(separator: "; ")
    return exchange
  }

  private func cookies(for exchange: Exchange) -> [Cookie] {
    guard policy.sends, jar.status != .empty else { return [] }
    let cookies = jar.cookies(for: exchange.request.address)
    if let failure = jar.takeReadFailure() { exchange.call.client.log(failure) }
    return cookies
  }

  private static func name(in pair: String) -> String {
    let (head, tail) = pair.cut(at: "=")
    return tail == nil ? "" : head.withoutBlanks
  }
}
