import Foundation

/// A client's cache, by hand. Requests are looked up as the client would send them now, for the same account.
public struct ResponseCache: Sendable {
  let keeper: CacheKeeper?
  let prepare: @Sendable (Request) throws -> PreparedRequest

  /// What `.cacheOnly` would give for the request. Its `source` says whether it has expired.
  public func response(for request: some RequestConvertible) throws -> Response? {
    guard let keeper else { return nil }
    let prepared = try prepare(request.request)
    return CachePolicyInterceptor.stored(for: prepared, in: keeper.slot(for: prepared), of: keeper).map {
      Response($0, request: prepared)
    }
  }

  /// Stores a 200 for the request, for the policies that the app controls.
  public func store(_ data: Data, headers: Headers = [:], for request: some RequestConvertible) throws {
    guard let keeper else { throw NetworkError(kind: .storage, reason: "the client has no cache") }
    let prepared = try prepare(request.request)
    let slot = keeper.slot(for: prepared)
    let reply = Reply(statusCode: 200, headers: headers, body: ByteStream(data))
    let shelf = CachePolicyInterceptor.shelf(for: prepared)
    if let replaced = keeper.entry(in: slot, on: [.http]) { keeper.discard(replaced, from: slot) }
    try keeper.cache.store(
      keeper.entry(for: reply, to: prepared, since: keeper.depart(), in: slot, on: shelf), for: slot.key)
  }

  /// Removes the entries for the request's URL or `cacheKey`, of every account.
  public func remove(_ request: some RequestConvertible) throws {
    guard let keeper else { return }
    try keeper.invalidate(.resource(keeper.slot(for: prepare(request.request)).key.resource))
  }

  /// Removes the entries of a `cacheGroup`.
  public func remove(group: String) throws { try keeper?.invalidate(.group(group)) }

  /// Removes the entries that are past their ``CacheExpiration``.
  public func removeExpired() throws {
    if let keeper { try keeper.invalidate(.expired(by: keeper.now)) }
  }

  /// Removes every entry.
  public func removeAll() throws { try keeper?.invalidate(.all) }

  /// The bytes that the entries take.
  public func size() throws -> Int { try keeper?.cache.size() ?? 0 }
}
