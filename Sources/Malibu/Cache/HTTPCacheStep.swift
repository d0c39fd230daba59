import Foundation

/// The private cache of RFC 9111. The decisions are in Rules/; this carries them out.
final class HTTPCacheStep: Step {
  private let cache: ClientCache

  init(_ cache: ClientCache) { self.cache = cache }

  func runsUserCode(for call: Call) -> Bool { !cache.isBuiltIn }

  func handle(_ exchange: Exchange) -> Action {
    let request = exchange.request
    guard exchange.isCacheable else {
      guard !request.method.isSafe else { return .proceed(exchange) }
      return .proceed(exchange) { [self] result, sent in
        guard let head = (copy result).unreadReply, head.statusCode >= 300 else {
          return invalidate(by: try result.get(), to: sent)
        }
        // The redirect is followed without its body, often to the very URL that the write has outdated.
        return .wait { [self, result = copy result] next in
          _ = try await next.run(invalidate(by: head, to: sent))
          return .finish(result)
        }
      }
    }
    let control = CacheControl(ofRequest: request.headers)
    guard !control.has("no-store"), !Revalidation.isForOrigin(request.headers) else {
      return control.has("only-if-cached") ? Self.miss(request) : .proceed(exchange)
    }
    guard !cache.isKnownToLackEntry(for: exchange) else {
      return answer(exchange, asking: control, from: nil)
    }
    // A closure would cost a hit in memory an allocation.
    guard cache.mayBlock else { return lookUp(exchange, asking: control) }
    return .wait { [self] _ in lookUp(exchange, asking: control) }
  }

  private func lookUp(_ exchange: Exchange, asking control: CacheControl) -> Action {
    answer(exchange, asking: control, from: cache.entry(in: cache.lookup(for: exchange), among: [.http]))
  }

  private func answer(_ exchange: Exchange, asking control: CacheControl, from entry: CacheEntry?) -> Action {
    let request = exchange.request
    guard request.cachePolicy == .useProtocolCachePolicy else {
      return CacheFetch.send(exchange, replacing: entry, in: cache)
    }
    guard let entry else {
      return control.has("only-if-cached")
        ? Self.miss(request) : CacheFetch.send(exchange, replacing: nil, in: cache)
    }
    let freshness = Freshness(of: entry, at: cache.now)
    // A retry means that the caller has refused what is stored.
    let use =
      exchange.attempt > 1
      ? .afterValidation : freshness.use(for: control, isTrustworthy: request.address.origin.isTrustworthy)
    var stored: Action { .reply(exchange.noteCacheHit(entry.unvalidatedReply(to: request, with: freshness))) }
    if control.has("only-if-cached") { return use == .afterValidation ? Self.miss(request) : stored }
    switch use {
    case .asItIs:
      return stored
    case .whileRevalidating:
      return .wait { [cache, stored] next in
        let fetch = CacheFetch(cache: cache, lookup: cache.lookup(for: exchange), entry: entry)
        let cookies = cache.cookies.current(for: request.address)
        cache.refresh(fetch.lookup.key, for: exchange) { background in
          let reply = try await fetch.validate(background.askingForWholeBody, next: next)
          cache.cookies.receive(from: reply, to: exchange, ifStill: cookies)
          return reply
        }
        return stored
      }
    case .afterValidation:
      return .wait { [self] next in
        let fetch = CacheFetch(cache: cache, lookup: cache.lookup(for: exchange), entry: entry)
        do {
          let reply = try await fetch.validate(exchange, next: next)
          let isFailure = [500, 502, 503, 504].contains(reply.statusCode)
          let stale = isFailure ? staleIfError(for: request, in: fetch.lookup) : nil
          return .reply(exchange.noteCacheHit(stale ?? reply))
        } catch {
          let isTransient = exchange.call.failure(behind: error).asNetworkError?.isTransient ?? false
          guard isTransient || exchange.call.hasTimedOut(with: error),
            let reply = staleIfError(for: request, in: fetch.lookup)
          else { throw error }
          return .reply(exchange.noteCacheHit(reply))
        }
      }
    }
  }

  /// RFC 5861 §4. A failure can take long, so the entry may have aged or been invalidated since the look-up.
  private func staleIfError(for request: PreparedRequest, in lookup: CacheLookup) -> Reply? {
    guard let entry = cache.entry(in: lookup, among: [.http]), entry.statusCode < 500 else {
      return nil
    }
    let freshness = Freshness(of: entry, at: cache.now)
    guard freshness.mayStandInForError(of: CacheControl(ofRequest: request.headers)) else { return nil }
    return entry.unvalidatedReply(to: request, with: freshness)
  }

  /// §4.4.
  private func invalidate(by reply: Reply, to exchange: Exchange) -> Action {
    let request = exchange.request
    let outdated = Storability.invalidated(by: reply, to: request)
    guard !outdated.isEmpty, reply.source != .mock else { return .reply(reply) }
    let group = exchange.call.request.cacheGroup
    let storesReply =
      request.method == .post && request.cachePolicy == .useProtocolCachePolicy
      && Storability.allows(postReply: reply, to: request.address)
      && !CacheControl(ofRequest: request.headers).has("no-store")
    @Sendable func update() -> Action {
      for address in outdated { try? cache.invalidate(.resource(CacheLookup.resource(at: address))) }
      if exchange.cacheKey != nil { try? cache.invalidate(.resource(CacheLookup.resource(of: exchange))) }
      if let group { try? cache.invalidate(.group(group)) }
      if storesReply {
        CacheFetch(cache: cache, lookup: cache.lookup(for: exchange), entry: nil)
          .keep(reply, to: exchange, since: cache.checkpoint())
      }
      return .reply(reply)
    }
    return cache.isBuiltIn && group == nil && !storesReply ? update() : cache.perform(update)
  }

  /// §5.2.1.7.
  private static func miss(_ request: PreparedRequest) -> Action {
    var reply = Reply(statusCode: 504, source: .cache)
    reply.request = request
    return .reply(reply)
  }
}

extension Exchange {
  /// The plain GET that renews an entry, whatever part of it the caller wanted.
  fileprivate var askingForWholeBody: Exchange {
    var whole = self
    whole.request.method = .get
    for name in ["Range", "If-Range", "If-None-Match", "If-Modified-Since"] {
      whole.request.headers[name] = nil
    }
    return whole
  }
}
