import Foundation

/// A client's way into its cache. No failure of the cache gets past it.
final class CacheKeeper: Sendable {
  /// Which rules an entry was stored under. The policies that the app controls keep what RFC 9111 forbids.
  enum Shelf: String {
    case http = "h"
    case app = "a"
    case appHead = "m"
  }

  /// When a request left, in time and in the sequence of removals.
  struct Departure: Sendable {
    let date: Date
    let removals: Int
  }

  private struct State {
    var removals: Int = 0
    /// The latest removals, by which a reply that was overtaken by a write is known.
    var recent: [CacheSelection] = []
    var refreshing: Set<CacheKey> = []
  }

  private static let remembered: Int = 256
  /// A reply that varies on something ever-changing would otherwise make each look-up slower.
  private static let maxVariants: Int = 16

  let cache: any Cache
  private let scope: String
  private let clock: any TimeSource
  private let state = Locked(State())

  init(cache: any Cache, scope: String, clock: any TimeSource) {
    self.cache = cache
    self.scope = scope
    self.clock = clock
  }

  var now: Date { clock.now }

  func slot(for request: PreparedRequest) -> CacheSlot { CacheSlot(request, scope: scope) }
  func depart() -> Departure { Departure(date: now, removals: state.withLock { $0.removals }) }

  /// The entries on these shelves that suit the request. RFC 9111 §4.1 prefers the latest.
  func entry(in slot: CacheSlot, on shelves: [Shelf], where isUsable: (CacheEntry) -> Bool = { _ in true })
    -> CacheEntry?
  {
    let found = ((try? cache.entries(for: slot.key)) ?? []).filter { entry in
      shelves.contains { entry.variant == variant(of: slot, on: $0, varyingAs: entry.headers) }
        && isUsable(entry)
    }
    // Of two with the same time, the one that was stored last.
    return found.reversed().max { $0.received < $1.received }
  }

  func entry(
    for reply: Reply, to request: PreparedRequest, since departure: Departure, in slot: CacheSlot,
    on shelf: Shelf
  ) -> CacheEntry {
    let (received, declared) = (now, request.options.call?.request)
    return CacheEntry(
      variant: variant(of: slot, on: shelf, varyingAs: reply.headers), statusCode: reply.statusCode,
      headers: Storability.storedFields(of: reply.headers), data: reply.body.whole ?? Data(),
      requested: departure.date,
      received: received,
      expires: (declared?.cacheExpiration ?? cache.defaultExpiration).date(storedAt: received),
      group: declared?.cacheGroup)
  }

  /// Stores the entry, unless a write has made it out of date while its request was on the way.
  func store(_ entry: CacheEntry, in slot: CacheSlot, since departure: Departure) {
    guard !isOvertaken(entry, slot, since: departure) else { return }
    if entry.variant.utf8.count > 1 {
      let others = ((try? cache.entries(for: slot.key)) ?? []).sorted {
        $0.received > $1.received
      }
      for old in others.dropFirst(Self.maxVariants - 1) { discard(old, from: slot) }
    }
    try? cache.store(entry, for: slot.key)
    // The write may have come between the check and the storing.
    if isOvertaken(entry, slot, since: departure) { discard(entry, from: slot) }
  }

  func discard(_ entry: CacheEntry, from slot: CacheSlot) {
    try? cache.remove(.variant(entry.variant, of: slot.key))
  }

  /// Removes entries, and keeps replies that are on their way from bringing them back.
  func invalidate(_ selection: CacheSelection) throws {
    state.withLock { state in
      state.removals += 1
      state.recent.append(selection)
      if state.recent.count == 2 * Self.remembered { state.recent.removeFirst(Self.remembered) }
    }
    try cache.remove(selection)
  }

  /// Runs `work` with nobody waiting for it, unless the key is being refreshed already.
  func refresh(_ key: CacheKey, _ work: @escaping @Sendable () async throws -> Void) {
    guard state.withLock({ $0.refreshing.insert(key).inserted }) else { return }
    Workers.startTask {
      // The caller has its answer, and the next request will try again.
      try? await work()
      _ = self.state.withLock { $0.refreshing.remove(key) }
    }
  }

  private func variant(of slot: CacheSlot, on shelf: Shelf, varyingAs reply: Headers) -> String {
    shelf.rawValue + slot.variantPrefix + Variants.name(of: slot.headers, varyingAs: reply)
  }

  private func isOvertaken(_ entry: CacheEntry, _ slot: CacheSlot, since departure: Departure) -> Bool {
    state.withLock { state in
      let missed = state.removals - departure.removals
      return missed > state.recent.count
        || state.recent.suffix(missed).contains { $0.includes(entry, for: slot.key) }
    }
  }
}

extension PreparedRequest {
  /// Whether the cache has anything to do with this request's reply. A streamed body never passes through it.
  var isCacheable: Bool {
    (method == .get || method == .head) && body == nil && options.bufferLimit != nil
      && options.cachePolicy != .networkOnlyNoCache && !options.isMocked
      && options.call?.order.isReplay != true
  }
}
