import MalibuCore

/// Bounds what libcurl remembers of a client that connects to very many origins.
///
/// libcurl 7.88 limits its DNS cache only by age, and keeps a record in the connection pool for each origin whose
/// connection it has evicted. It walks both for every transfer, so a crawl would get ever slower.
struct Crawl {
  private static let originsPerDNSCache: Int = 512
  private static let dnsCachesPerPool: Int = 4

  /// The pool to use in place of the usual one, once that has seen too many origins.
  ///
  /// The one before it closes its connections when its last transfer has ended.
  private(set) var pool: ConnectionPool?
  private var origins: Set<Origin> = []
  private var dnsCaches: Int = 0

  /// Counts a new connection, and tells whether the DNS cache should now be emptied.
  mutating func fillsDNSCache(with origin: Origin) -> Bool {
    guard origins.insert(origin).inserted, origins.count >= Self.originsPerDNSCache else { return false }
    origins.removeAll(keepingCapacity: true)
    dnsCaches += 1
    return true
  }

  /// Starts a new pool if one is due. It gives the old one, to be released outside this value, since closing its
  /// connections calls back into ``Sockets``.
  mutating func renewPool() -> ConnectionPool? {
    guard dnsCaches >= Self.dnsCachesPerPool, let new = try? ConnectionPool() else { return nil }
    dnsCaches = 0
    return exchange(&pool, with: new)
  }
}
