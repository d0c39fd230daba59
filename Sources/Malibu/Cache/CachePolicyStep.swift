import Foundation

/// The policies that the app controls. It stands above retry and signing, so that they work with no network.
final class CachePolicyStep: Step {
  /// `nil` for a client with no cache.
  private let cache: ClientCache?
  /// The exchange as the steps below would send it, with the credentials that its cache key depends on.
  private let preview: @Sendable (Exchange) throws -> Exchange

  init(cache: ClientCache?, preview: @escaping @Sendable (Exchange) throws -> Exchange) {
    self.cache = cache
    self.preview = preview
  }

  func isOn(for exchange: Exchange) -> Bool { exchange.request.cachePolicy != .useProtocolCachePolicy }

  func handle(_ exchange: Exchange) throws -> Action {
    let request = exchange.request
    guard let cache, exchange.isCacheable, request.headers["Range"] == nil else {
      let isRead =
        (request.method == .get || request.method == .head) && !exchange.isMocked
        && exchange.call.options.usesCache
      guard request.cachePolicy != .cacheOnly || !isRead else { throw Self.miss }
      return .proceed(exchange)
    }
    return .wait { next in
      .reply(exchange.noteCacheHit(try await self.answer(exchange, from: cache, next: next)))
    }
  }

  private func answer(_ exchange: Exchange, from cache: ClientCache, next: Next) async throws -> Reply {
    let policy = exchange.request.cachePolicy
    let lookup = cache.lookup(for: try preview(exchange))
    func fetch() async throws -> Reply {
      try await self.fetch(exchange, into: lookup, of: cache, next: next)
    }
    var stored: Reply? { Self.stored(for: exchange, in: lookup, of: cache) }

    switch policy {
    case .useProtocolCachePolicy, .reloadIgnoringLocalCacheData, .networkOnlyUpdateCache, .networkOnlyNoCache:
      return try await fetch()
    case .cacheOnly:
      guard let stored else { throw Self.miss }
      return stored
    case .cacheFirstNetworkIfNotFoundOrExpired, .cacheFirstNetworkAlways:
      guard let stored else { return try await fetch() }
      if policy == .cacheFirstNetworkIfNotFoundOrExpired, stored.source == .cache { return stored }
      guard exchange.call.options.onInterim != nil, exchange.kind == .original else {
        return try await fetch()
      }
      // `UpdatesStep` hands this to the caller, and then asks for the fresh reply.
      var interim = stored
      interim.isInterim = true
      return interim
    case .cacheFirstNetworkRefresh:
      guard let stored else { return try await fetch() }
      cache.refresh(lookup.key, for: exchange) {
        try await self.fetch($0, into: lookup, of: cache, next: next)
      }
      return stored
    case .networkFirstCacheIfFailed:
      do {
        let reply = try await fetch()
        return (500..<600).contains(reply.statusCode) ? stored ?? reply : reply
      } catch {
        let isOutage = Self.isOutage(exchange.call.failure(behind: error))
        guard isOutage || exchange.call.hasTimedOut(with: error), let stored else { throw error }
        return stored
      }
    }
  }

  static func partition(for request: PreparedRequest) -> ClientCache.Partition {
    request.method == .head ? .appHead : .app
  }

  /// The latest 2xx for the request, whichever policy stored it, unless the request's validators refuse it.
  static func stored(for exchange: Exchange, in lookup: CacheLookup, of cache: ClientCache) -> Reply? {
    let request = exchange.request
    let declared = exchange.call.request
    let partitions: [ClientCache.Partition] = [.app, .http] + (request.method == .head ? [.appHead] : [])
    guard let entry = cache.entry(in: lookup, among: partitions, where: \.statusCode.isSuccessStatus) else {
      return nil
    }
    let expires = declared.cacheExpiration.map { $0.date(storedAt: entry.received) } ?? entry.expires
    let reply = entry.reply(
      to: request, from: expires.map { $0 > cache.now } ?? true ? .cache : .expiredCache)
    let validated = reply.validated(for: exchange)
    return validated.rejection == nil ? validated : nil
  }

  private func fetch(_ exchange: Exchange, into lookup: CacheLookup, of cache: ClientCache, next: Next)
    async throws -> Reply
  {
    let checkpoint = cache.checkpoint()
    var accountCookies: [String] {
      cache.cookies.policy.separatesAccounts ? cache.cookies.current(for: exchange.request.address) : []
    }
    let cookiesBefore = accountCookies
    let received = CookieLog([])
    var logged = exchange
    logged.cookieLog = received
    let reply = try await next.send(logged)
    // Any hop may have signed the user in or out.
    guard accountCookies == cookiesBefore,
      !cache.cookies.changedCookie(in: received, awayFrom: exchange.request.address)
    else {
      return reply
    }
    guard reply.statusCode.isSuccessStatus, reply.statusCode != 206, reply.source != .mock, !reply.isPrivate,
      wasSent(as: lookup, reply, to: exchange, cache: cache)
    else { return reply }
    let partition = Self.partition(for: exchange.request)
    let entry = cache.entry(for: reply, to: exchange, since: checkpoint, in: lookup, partition: partition)
    cache.store(entry, in: lookup, since: checkpoint)
    return reply
  }

  /// The account may have changed on the way, or a challenge may have been answered in some user's name.
  private func wasSent(as lookup: CacheLookup, _ reply: Reply, to exchange: Exchange, cache: ClientCache)
    -> Bool
  {
    guard let request = reply.request else { return false }
    var sent = exchange
    sent.request = request
    sent.signature = reply.signature
    let last = cache.lookup(for: sent)
    let variesByCookie = reply.headers.members(of: "Vary").contains { $0.equalsIgnoringCase("Cookie") }
    let isByVary = !cache.cookies.policy.separatesAccounts
    if isByVary, variesByCookie, last.headers["Cookie"] != lookup.headers["Cookie"] { return false }
    guard !reply.redirects.isEmpty else { return last.key == lookup.key }
    // A later hop may have fewer credentials than the first, but no others.
    return last.headers.allSatisfy { name, value in
      !cache.accountHeaders.contains(name, for: exchange.call.client)
        || lookup.headers.values(for: name).contains(value)
    }
  }

  /// A captive portal shows as a TLS failure, and a validator may have turned a 5xx into an error.
  private static func isOutage(_ error: any Error) -> Bool {
    guard let error = error.asNetworkError else { return false }
    return error.isTransient || error.kind == .tls
      || (500..<600).contains(error.response?.statusCode ?? 0)
  }

  private static var miss: NetworkError {
    NetworkError(kind: .cacheMiss, reason: "the cache has no reply for it")
  }
}
