/// What the cache has to know about a client's cookies, and the cookies that its own requests receive.
struct CacheCookies: Sendable {
  let policy: CacheCookiePolicy
  /// `nil` if the client accepts no cookies.
  let jar: (any CookieStoring)?

  /// Whether the reply sets or removes a cookie that is part of its request's account, as a sign-in link does.
  ///
  /// Such a reply may be the new user's, and would be stored as the old one's. And since `Set-Cookie` is never
  /// stored, serving it again would leave the old user signed in.
  func changesAccount(_ reply: Reply, to exchange: Exchange) -> Bool {
    let lines = reply.headers.values(for: "Set-Cookie")
    guard !lines.isEmpty, policy.separatesAccounts, let jar else { return false }
    let (request, trial) = (exchange.request, type(of: jar).empty(clock: exchange.call.client.clock))
    try? trial.receive(lines, latin1: reply.headers.latin1Values, from: request.address)
    let sent = policy.countedPairs(in: request.headers.values(for: "Cookie"))
    let set = policy.countedPairs(in: [trial.header(for: request.address) ?? ""])
    let removed = Set(lines.map { CacheCookiePolicy.name(in: $0.cut(at: ";").head) })
      .subtracting(set.map(CacheCookiePolicy.name))
    return !Set(set).isSubset(of: sent) || !removed.isDisjoint(with: sent.map(CacheCookiePolicy.name))
  }

  /// The jar's cookies for `address` that are not ignored. It may read the jar's file.
  func current(for address: HTTPURL) -> [String] {
    policy.countedPairs(in: [jar?.header(for: address) ?? ""])
  }

  /// Takes the cookies of a background request's reply, which does not pass the cookie step.
  ///
  /// They are dropped if the jar no longer holds `before`, since they could undo a sign-out that came meanwhile.
  func receive(from reply: Reply, to exchange: Exchange, ifStill before: [String]) {
    let (lines, address) = (reply.headers.values(for: "Set-Cookie"), exchange.request.address)
    guard !lines.isEmpty, reply.source != .mock, current(for: address) == before else { return }
    do {
      try jar?.receive(
        lines, latin1: reply.headers.latin1Values, from: (reply.request ?? exchange.request).address)
    } catch {
      exchange.call.client.log(error)
    }
  }
}
