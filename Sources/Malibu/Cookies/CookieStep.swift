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
    guard policy.sends, jar.needsAttention else { return send(exchange) }
    return .wait { [self] _ in
      let action = send(exchange)
      if let failure = jar.takeReadFailure() { exchange.call.client.log(failure) }
      return action
    }
  }

  private func send(_ exchange: Exchange) -> Action {
    .proceed(addingCookies(to: exchange)) { [self] result, sent in
      guard let reply = (try? (copy result).get()) ?? (copy result).unreadReply,
        case let lines = reply.headers.values(for: "Set-Cookie"),
        !lines.isEmpty, policy.accepts, reply.source != .mock
      else { return .finish(result) }
      return .wait { [jar, result = copy result] _ in
        do {
          try jar.receive(
            lines, latin1: reply.headers.latin1Values, from: (reply.request ?? sent.request).address)
        } catch {
          // A jar that cannot be written never fails a request.
          sent.call.client.log(error)
        }
        return .finish(result)
      }
    }
  }

  /// `exchange` with one `Cookie` line: what it had, and then the jar's cookies of other names.
  func addingCookies(to exchange: Exchange) -> Exchange {
    let stored = policy.sends && jar.status != .empty ? jar.header(for: exchange.request.address) : nil
    let lines = exchange.request.headers.values(for: "Cookie")
    guard stored != nil || lines.count > 1 else { return exchange }
    var exchange = exchange
    exchange.request.headers["Cookie"] = lines.isEmpty ? stored : Self.merge(lines, with: stored)
    return exchange
  }

  private static func merge(_ lines: [String], with stored: String?) -> String {
    func pairs(in line: String) -> [String] {
      line.pieces(separatedBy: ";").map(\.withoutBlanks).filter { !$0.isEmpty }
    }
    let own = lines.flatMap(pairs)
    let taken = Set(own.map(name))
    return (own + pairs(in: stored ?? "").filter { !taken.contains(name(in: $0)) }).joined(separator: "; ")
  }

  private static func name(in pair: String) -> String {
    let (head, tail) = pair.cut(at: "=")
    return tail == nil ? "" : head.withoutBlanks
  }
}
