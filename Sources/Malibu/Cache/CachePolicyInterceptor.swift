import Foundation

/// The policies that the app controls. It stands above retry and signing, so that they work with no network.
struct CachePolicyInterceptor: OccasionalInterceptor {
  /// `nil` for a client with no cache.
  let keeper: CacheKeeper?
  /// The request as the steps below would send it, which is what tells whose it is.
  let preview: @Sendable (PreparedRequest) throws -> PreparedRequest

  func isNeeded(for request: PreparedRequest) -> Bool {
    request.options.cachePolicy != .useProtocolCachePolicy
  }

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    let policy = request.options.cachePolicy
    guard isNeeded(for: request) else { return try await next.send(request) }
    guard let keeper, request.isCacheable, request.headers["Range"] == nil else {
      let order = request.options.call?.order
      let isRead =
        (request.method == .get || request.method == .head) && !request.options.isMocked
        && order?.isReplay != true
      guard policy != .cacheOnly || !isRead else { throw Self.miss }
      return try await next.send(request)
    }
    let slot = keeper.slot(for: try preview(request))
    @Sendable func fetch() async throws -> Reply {
      try await self.fetch(request, into: slot, of: keeper, next: next)
    }
    var stored: Reply? { Self.stored(for: request, in: slot, of: keeper) }

    switch policy {
    case .useProtocolCachePolicy, .reloadIgnoringLocalCacheData, .networkOnlyUpdateCache, .networkOnlyNoCache:
      return try await fetch()
    case .cacheOnly:
      guard let stored else { throw Self.miss }
      return stored
    case .cacheFirstNetworkIfNotFoundOrExpired, .cacheFirstNetworkAlways:
      if let stored {
        if policy == .cacheFirstNetworkIfNotFoundOrExpired, stored.source == .cache { return stored }
        request.options.call?.order.onInterim?(Response(stored, request: request))
      }
      return try await fetch()
    case .cacheFirstNetworkRefresh:
      guard let stored else { return try await fetch() }
      keeper.refresh(slot.key) { _ = try await fetch() }
      return stored
    case .networkFirstCacheIfFailed:
      do {
        let reply = try await fetch()
        return (500..<600).contains(reply.statusCode) ? stored ?? reply : reply
      } catch {
        guard Self.isOutage(error), let stored else { throw error }
        return stored
      }
    }
  }

  static func shelf(for request: PreparedRequest) -> CacheKeeper.Shelf {
    request.method == .head ? .appHead : .app
  }

  /// The latest 2xx for the request, whichever policy stored it, unless the request's validators refuse it.
  static func stored(for request: PreparedRequest, in slot: CacheSlot, of keeper: CacheKeeper) -> Reply? {
    let shelves: [CacheKeeper.Shelf] = [.app, .http] + (request.method == .head ? [.appHead] : [])
    guard
      let entry = keeper.entry(in: slot, on: shelves, where: { (200..<300).contains($0.statusCode) })
    else { return nil }
    let declared = request.options.call?.request
    let expires = declared?.cacheExpiration.map { $0.date(storedAt: entry.received) } ?? entry.expires
    let reply: Reply = entry.reply(
      to: request, from: expires.map { $0 > keeper.now } ?? true ? .cache : .expiredCache)
    guard let declared, !declared.validators.isEmpty else { return reply }
    return (try? declared.validate(Response(reply, request: request))) == nil ? nil : reply
  }

  private func fetch(
    _ request: PreparedRequest, into slot: CacheSlot, of keeper: CacheKeeper, next: any Transport
  ) async throws -> Reply {
    let departure = keeper.depart()
    let reply = try await next.send(request)
    guard (200..<300).contains(reply.statusCode), reply.statusCode != 206, reply.source != .mock,
      wasSent(as: slot, reply, keeper: keeper)
    else { return reply }
    keeper.store(
      keeper.entry(for: reply, to: request, since: departure, in: slot, on: Self.shelf(for: request)),
      in: slot, since: departure)
    return reply
  }

  /// The account may have changed on the way, or a challenge may have been answered in some user's name.
  private func wasSent(as slot: CacheSlot, _ reply: Reply, keeper: CacheKeeper) -> Bool {
    guard let sent = reply.request else { return false }
    guard !reply.redirects.isEmpty else { return keeper.slot(for: sent).key == slot.key }
    // A later hop may have fewer credentials than the first, but no others.
    return keeper.slot(for: sent).headers.allSatisfy { name, value in
      !Redaction.standard.hides(name) || slot.headers.values(for: name).contains(value)
    }
  }

  /// A captive portal shows as a TLS failure, and a validator may have turned a 5xx into an error.
  private static func isOutage(_ error: any Error) -> Bool {
    guard let error = error.asNetworkError else { return false }
    return error.isTransportFailure || error.kind == .tls
      || (500..<600).contains(error.response?.statusCode ?? 0)
  }

  private static var miss: NetworkError {
    NetworkError(kind: .cacheMiss, reason: "the cache has no reply for it")
  }
}
