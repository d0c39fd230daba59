/// Two caches, of which the first is asked first: usually a small quick one before a large lasting one.
///
/// A change that another process makes to the second is not seen while the first has the key.
public struct HybridCache: Cache {
  private let first: any Cache
  private let second: any Cache
  /// Keeps a removal from falling between reading the second cache and copying to the first.
  private let changing = Locked<Void>(())

  /// Creates a cache that writes to both.
  public init(_ first: some Cache, _ second: some Cache) {
    self.first = first
    self.second = second
  }

  /// The first cache's, or the second's if the first's is `.never`.
  public var defaultExpiration: CacheExpiration {
    first.defaultExpiration == .never ? second.defaultExpiration : first.defaultExpiration
  }

  /// The first cache's entries, or else the second's, which are then copied to the first.
  public func entries(for key: CacheKey) throws -> [CacheEntry] {
    if let found = try? first.entries(for: key), !found.isEmpty { return found }
    return try changing.withLock { _ in try promote(key) }
  }

  /// Adds the entry to both.
  public func store(_ entry: CacheEntry, for key: CacheKey) throws {
    try changing.withLock { _ in
      // Otherwise the new variant would hide those that only the second cache has.
      var known = (try? first.entries(for: key)) ?? []
      if known.isEmpty { known = (try? promote(key)) ?? [] }
      defer { keepInFirst(allOrNoneOf: known + [entry], for: key) }
      try inBoth { try $0.store(entry, for: key) }
    }
  }

  /// Removes entries from both.
  public func remove(_ selection: CacheSelection) throws {
    try changing.withLock { _ in try inBoth { try $0.remove(selection) } }
  }

  /// The larger of the two sizes, since one mostly repeats the other.
  public func size() throws -> Int { max(try first.size(), try second.size()) }

  private func promote(_ key: CacheKey) throws -> [CacheEntry] {
    let found = try second.entries(for: key)
    for entry in found { try? first.store(entry, for: key) }
    if found.count > 1 { keepInFirst(allOrNoneOf: found, for: key) }
    return found
  }

  /// A first cache that had room for only some of a key's variants would hide the rest.
  private func keepInFirst(allOrNoneOf wanted: [CacheEntry], for key: CacheKey) {
    let kept = ((try? first.entries(for: key)) ?? []).map(\.variant)
    guard wanted.contains(where: { !kept.contains($0.variant) }) else { return }
    for variant in kept { try? first.remove(.variant(variant, of: key)) }
  }

  private func inBoth(_ change: (any Cache) throws -> Void) throws {
    for result in [first, second].map({ cache in Result { try change(cache) } }) { try result.get() }
  }
}
