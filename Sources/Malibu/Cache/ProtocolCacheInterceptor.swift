import Foundation

/// The private cache of RFC 9111. The decisions are in Rules/; this carries them out.
struct ProtocolCacheInterceptor: Interceptor {
  private enum Plan {
    case bypass
    case miss
    case fetch(CacheExchange)
    case consult(CacheExchange, CacheControl)
  }

  let keeper: CacheKeeper

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    guard request.isCacheable else {
      return invalidating(by: try await next.send(request), to: request, next: next)
    }
    switch plan(for: request, next: next) {
    case .bypass: return try await next.send(request)
    case .miss: return Self.miss(request)
    case .fetch(let exchange): return try await exchange.fetch(request)
    case .consult(let exchange, let control):
      return try await answer(request, asking: control, through: exchange)
    }
  }

  @inline(never)
  private func plan(for request: PreparedRequest, next: any Transport) -> Plan {
    let control = CacheControl(ofRequest: request.headers)
    guard !control.has("no-store"), !Revalidation.isForOrigin(request.headers) else {
      return control.has("only-if-cached") ? .miss : .bypass
    }
    let slot = keeper.slot(for: request)
    let entry = keeper.entry(in: slot, on: [.http])
    let exchange = CacheExchange(keeper: keeper, slot: slot, entry: entry, next: next)
    guard request.options.cachePolicy == .useProtocolCachePolicy else { return .fetch(exchange) }
    guard entry == nil else { return .consult(exchange, control) }
    return control.has("only-if-cached") ? .miss : .fetch(exchange)
  }

  private func answer(
    _ request: PreparedRequest, asking control: CacheControl, through exchange: CacheExchange
  )
    async throws -> Reply
  {
    guard let entry = exchange.entry else { return try await exchange.fetch(request) }
    let slot = exchange.slot
    let freshness = Freshness(of: entry, at: keeper.now)
    // A retry means that the caller has refused what is stored.
    let use =
      request.options.attempt > 1
      ? .afterValidation : freshness.use(for: control, isTrustworthy: request.address.origin.isTrustworthy)
    var stored: Reply { entry.unvalidatedReply(to: request, with: freshness) }
    if control.has("only-if-cached") { return use == .afterValidation ? Self.miss(request) : stored }
    switch use {
    case .asItIs:
      return stored
    case .whileRevalidating:
      keeper.refresh(slot.key) { _ = try await exchange.validate(request.askingForWholeBody) }
      return stored
    case .afterValidation:
      do {
        let reply = try await exchange.validate(request)
        guard [500, 502, 503, 504].contains(reply.statusCode) else { return reply }
        return standIn(for: request, in: slot) ?? reply
      } catch {
        guard error.asNetworkError?.isTransportFailure == true,
          let reply = standIn(for: request, in: slot)
        else { throw error }
        return reply
      }
    }
  }

  /// RFC 5861 §4. A failure can take long, so the entry may have aged or been invalidated since the look-up.
  private func standIn(for request: PreparedRequest, in slot: CacheSlot) -> Reply? {
    guard let entry = keeper.entry(in: slot, on: [.http]), entry.statusCode < 500 else {
      return nil
    }
    let freshness = Freshness(of: entry, at: keeper.now)
    guard freshness.mayStandInForError(of: CacheControl(ofRequest: request.headers)) else { return nil }
    return entry.unvalidatedReply(to: request, with: freshness)
  }

  /// §4.4.
  @inline(never)
  private func invalidating(by reply: Reply, to request: PreparedRequest, next: any Transport) -> Reply {
    let outdated = Storability.invalidated(by: reply, to: request)
    guard !outdated.isEmpty, reply.source != .mock else { return reply }
    for address in outdated { try? keeper.invalidate(.resource(CacheSlot.resource(at: address))) }
    if let key = request.options.cacheKey {
      try? keeper.invalidate(.resource(CacheSlot.resource(named: key, at: request.address.origin)))
    }
    if let group = request.options.call?.request.cacheGroup { try? keeper.invalidate(.group(group)) }
    if request.method == .post, request.options.cachePolicy == .useProtocolCachePolicy,
      Storability.allows(postReply: reply, to: request.address),
      !CacheControl(ofRequest: request.headers).has("no-store")
    {
      CacheExchange(keeper: keeper, slot: keeper.slot(for: request), entry: nil, next: next).keep(
        reply, to: request, since: keeper.depart())
    }
    return reply
  }

  /// §5.2.1.7.
  private static func miss(_ request: PreparedRequest) -> Reply {
    var reply = Reply(statusCode: 504, source: .cache)
    reply.request = request
    return reply
  }
}

extension PreparedRequest {
  /// The plain GET that renews an entry, whatever part of it the caller wanted.
  fileprivate var askingForWholeBody: PreparedRequest {
    var whole = self
    whole.method = .get
    for name in ["Range", "If-Range", "If-None-Match", "If-Modified-Since"] { whole.headers[name] = nil }
    return whole
  }
}
