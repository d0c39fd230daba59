import Foundation

/// One request to the server for the HTTP cache, and what its reply does to the stored entry.
struct CacheFetch: Sendable {
  let cache: ClientCache
  let lookup: CacheLookup
  let entry: CacheEntry?

  /// Sends the request as it is. Its key is worked out only if the reply matters to the cache, as most do not.
  static func send(_ exchange: Exchange, replacing entry: CacheEntry?, in cache: ClientCache) -> Action {
    var exchange = exchange
    exchange.cacheCheckpoint = cache.checkpoint()
    // A closure that holds one object needs no allocation.
    guard let entry else { return .proceed(exchange) { try receive($0, to: $1, replacing: nil, in: cache) } }
    return .proceed(exchange) { try receive($0, to: $1, replacing: entry, in: cache) }
  }

  private static func receive(
    _ result: Result<Reply, any Error>, to sent: Exchange, replacing entry: CacheEntry?, in cache: ClientCache
  ) throws -> Action {
    let reply = try result.get()
    guard entry != nil || Storability.allows(status: reply.statusCode, headers: reply.headers),
      let checkpoint = sent.cacheCheckpoint
    else { return .reply(reply) }
    return cache.perform {
      CacheFetch(cache: cache, lookup: cache.lookup(for: sent), entry: entry)
        .updateEntry(from: reply, to: sent, since: checkpoint)
      return .reply(reply)
    }
  }

  /// Asks whether the entry still holds (RFC 9111 §4.3). A caller's own conditions go on untouched.
  func validate(_ exchange: Exchange, next: Next) async throws -> Reply {
    guard let entry, !Revalidation.isConditional(exchange.request.headers),
      case let conditions = Revalidation.conditions(for: entry), !conditions.isEmpty
    else { return try await next.run(Self.send(exchange, replacing: entry, in: cache)) }
    var conditional = exchange
    conditional.request.headers.override(with: conditions)
    let checkpoint = cache.checkpoint()
    let reply = try await next.send(conditional)
    guard reply.statusCode == 304 else {
      updateEntry(from: reply, to: exchange, since: checkpoint)
      return reply
    }
    guard Revalidation.confirms(reply.headers, entry, wasAsked: true) else {
      // The 304 is for another version, and the caller, who sent no condition, needs a body.
      cache.discard(entry, from: lookup)
      return try await next.run(Self.send(exchange, replacing: entry, in: cache))
    }
    var answer = renew(entry, by: reply, to: exchange, since: checkpoint)
      .negotiatedReply(to: exchange.request, from: .revalidatedCache)
    answer.metrics = reply.metrics
    answer.isPrivate = reply.isPrivate
    return answer
  }

  /// Stores the reply if that is allowed. The entry is out of date in either case.
  func keep(_ reply: Reply, to exchange: Exchange, since checkpoint: CacheCheckpoint) {
    guard reply.source != .mock, !reply.isPrivate, reply.body.whole != nil else { return }
    // §4.3.3: a failure, even one that may be stored, must not displace what could stand in for it.
    if let entry, entry.statusCode < 500, reply.statusCode >= 500 { return }
    guard Storability.allows(status: reply.statusCode, headers: reply.headers) else {
      // A refusal of this attempt says nothing about the resource.
      if let entry, reply.statusCode < 400 || [404, 410].contains(reply.statusCode) {
        cache.discard(entry, from: lookup)
      }
      return
    }
    guard !isSuperseded(since: checkpoint), !cache.cookies.changesAccount(reply, to: exchange) else { return }
    var fresh = cache.entry(for: reply, to: exchange, since: checkpoint, in: lookup, partition: .http)
    fresh.group = fresh.group ?? entry?.group
    if let entry, entry.variant != fresh.variant { cache.discard(entry, from: lookup) }
    cache.store(fresh, in: lookup, since: checkpoint)
  }

  /// §4: whether a request that left later has been answered already. An entry from the future is not one.
  private func isSuperseded(since checkpoint: CacheCheckpoint) -> Bool {
    let now = cache.now
    return cache.entry(in: lookup, among: [.http]) { $0.requested > checkpoint.date && $0.requested <= now }
      != nil
  }

  private func updateEntry(from reply: Reply, to exchange: Exchange, since checkpoint: CacheCheckpoint) {
    guard exchange.request.method == .head || [206, 304].contains(reply.statusCode) else {
      return keep(reply, to: exchange, since: checkpoint)
    }
    guard let entry, reply.source != .mock else { return }
    switch reply.statusCode {
    case 304 where Revalidation.confirms(reply.headers, entry, wasAsked: false),
      200 where entry.statusCode == 200 && Revalidation.describes(reply.headers, entry):
      renew(entry, by: reply, to: exchange, since: checkpoint)
    case 206 where reply.headers["ETag"] != entry.headers["ETag"], 200, 404, 410:
      cache.discard(entry, from: lookup)
    default:
      break
    }
  }

  /// The entry as the caller should see it, with fields such as new cookies that are not stored.
  @discardableResult
  private func renew(
    _ entry: CacheEntry, by reply: Reply, to exchange: Exchange, since checkpoint: CacheCheckpoint
  ) -> CacheEntry {
    var renewed = entry
    renewed.headers = Storability.fields(entry.headers, updatedBy: reply.headers)
    var whole = Reply(
      statusCode: renewed.statusCode, headers: renewed.headers, body: ByteStream(renewed.data),
      source: reply.source)
    whole.isPrivate = reply.isPrivate
    keep(whole, to: exchange, since: checkpoint)
    return renewed
  }
}
