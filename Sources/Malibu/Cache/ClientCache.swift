import Foundation

/// A client's cache as its steps use it: it picks variants, and treats any failure of the storage as a miss.
final class ClientCache: Sendable {
  /// Which rules an entry was stored under. The policies that the app controls keep what RFC 9111 forbids.
  enum Partition: String {
    case http = "h"
    case app = "a"
    case appHead = "m"
  }

  private struct State {
    var removals: Int = 0
    /// The latest removals. A reply that one of them covers, and that was asked for before it, is out of date.
    var recent: [CacheSelection] = []
    var refreshing: Set<CacheKey> = []
  }

  private static let remembered: Int = 256
  /// A reply that varies on something ever-changing would otherwise make each look-up slower.
  private static let maxVariants: Int = 16

  let storage: any Cache
  let cookies: CacheCookies
  let accountHeaders: AccountHeaders
  /// Whether the storage is the library's, which runs no user code and removes one resource with no I/O.
  let isBuiltIn: Bool
  private let memory: MemoryCache?
  private let disk: DiskCache?
  private let scope: String
  private let followsRedirects: Bool
  private let clock: any TimeSource
  private let state = Lock(State())

  /// Gives `nil` if caching is off. `folder` is for the preset's disk cache.
  init?(configuration: SessionConfiguration, folder: URL?, jar: any CookieStoring) {
    let preset: () -> any Cache = {
      guard let folder, !configuration.isEphemeral else { return MemoryCache() }
      return DiskCache(in: folder, maxSize: configuration.presetDiskCacheSize)
    }
    guard let storage = configuration.usesPresetCache ? preset() : configuration.cache else { return nil }
    self.storage = storage
    memory = storage as? MemoryCache
    disk = storage as? DiskCache
    isBuiltIn = memory != nil || disk != nil
    // A certificate or a socket says who is asking, or who is asked, where no header or URL shows it.
    var scope = configuration.tls.clientCertificate?.file.path ?? ""
    if case .unixSocket(let socket) = configuration.proxy.route { scope += socket.path }
    // What a client with no address policy has fetched must not reach one that could not have fetched it.
    if let policy = configuration.addressPolicy { scope += "\npolicy \(policy.name) \(policy.allowsProxies)" }
    for (host, addresses) in configuration.resolve.sorted(by: { $0.key < $1.key }) {
      scope += "\nresolve \(host) \(addresses.joined(separator: ","))"
    }
    followsRedirects = configuration.followsRedirects
    self.scope = scope + configuration.cacheCookies.scope
    cookies = CacheCookies(policy: configuration.cacheCookies, jar: configuration.cookies.accepts ? jar : nil)
    accountHeaders = AccountHeaders(settings: configuration)
    clock = configuration.clock
  }

  var now: Date { clock.now }
  /// Whether using the storage may block.
  var mayBlock: Bool { memory == nil }

  /// Runs work that uses the storage: at once if that cannot block, and otherwise in the call's task.
  func perform(_ work: @escaping @Sendable () throws -> Action) rethrows -> Action {
    mayBlock ? .wait { _ in try work() } : try work()
  }

  /// Whether it is known, with no I/O, that there is no entry.
  func isKnownToLackEntry(for exchange: Exchange) -> Bool {
    memory?.isEmpty ?? disk?.isKnownToLack { CacheLookup.resource(of: exchange) } ?? false
  }

  func lookup(for exchange: Exchange) -> CacheLookup {
    // A cache policy keeps the end of a chain of redirects under its start.
    let isException = exchange.call.request.followsRedirects == !followsRedirects
    return CacheLookup(
      exchange, scope: isException ? scope + "\nredirects" : scope, cookies: cookies.policy,
      accountHeaders: accountHeaders)
  }

  func checkpoint() -> CacheCheckpoint {
    CacheCheckpoint(time: now.timeIntervalSinceReferenceDate, removals: state.withLock { $0.removals })
  }

  /// The entries in these partitions that suit the request. RFC 9111 §4.1 prefers the latest.
  func entry(
    in lookup: CacheLookup, among partitions: [Partition],
    where isUsable: (CacheEntry) -> Bool = { _ in true }
  )
    -> CacheEntry?
  {
    let found = ((try? storage.entries(for: lookup.key)) ?? []).filter { entry in
      partitions.contains { entry.variant == variant(of: lookup, partition: $0, varyingAs: entry.headers) }
        && isUsable(entry)
    }
    // Of two with the same time, the one that was stored last.
    return found.reversed().max { $0.received < $1.received }
  }

  func entry(
    for reply: Reply, to exchange: Exchange, since checkpoint: CacheCheckpoint, in lookup: CacheLookup,
    partition: Partition
  ) -> CacheEntry {
    let received = now
    let declared = exchange.call.request
    return CacheEntry(
      variant: variant(of: lookup, partition: partition, varyingAs: reply.headers),
      statusCode: reply.statusCode,
      headers: Storability.storedFields(of: reply.headers), data: reply.body.whole ?? Data(),
      requested: checkpoint.date,
      received: received,
      expires: (declared.cacheExpiration ?? storage.defaultExpiration).date(storedAt: received),
      group: declared.cacheGroup)
  }

  /// Stores the entry, unless a write has made it out of date while its request was on the way.
  func store(_ entry: CacheEntry, in lookup: CacheLookup, since checkpoint: CacheCheckpoint) {
    guard !isInvalidated(entry, lookup, since: checkpoint) else { return }
    if entry.variant.utf8.count > 1 {
      let others = ((try? storage.entries(for: lookup.key)) ?? []).sorted {
        $0.received > $1.received
      }
      for old in others.dropFirst(Self.maxVariants - 1) { discard(old, from: lookup) }
    }
    try? storage.store(entry, for: lookup.key)
    // The write may have come between the check and the storing.
    if isInvalidated(entry, lookup, since: checkpoint) { discard(entry, from: lookup) }
  }

  func discard(_ entry: CacheEntry, from lookup: CacheLookup) {
    try? storage.remove(.variant(entry.variant, of: lookup.key))
  }

  /// Removes entries, and keeps replies that are on their way from bringing them back.
  func invalidate(_ selection: CacheSelection) throws {
    state.withLock { state in
      state.removals += 1
      state.recent.append(selection)
      if state.recent.count == 2 * Self.remembered { state.recent.removeFirst(Self.remembered) }
    }
    try storage.remove(selection)
  }

  /// Runs `work` with nobody waiting for it, unless the key is being refreshed already.
  func refresh(
    _ key: CacheKey, for exchange: Exchange, _ work: @escaping @Sendable (Exchange) async throws -> Reply
  ) {
    guard state.withLock({ $0.refreshing.insert(key).inserted }) else { return }
    let background = exchange.withOwnMonitor()
    Workers.startTask(inheritsTaskLocals: true) {
      // The caller has its answer, and the next request will try again.
      _ = try? await background.observed {
        try await background.call.withinDeadline { try await work(background) }
      }
      _ = self.state.withLock { $0.refreshing.remove(key) }
    }
  }

  private func variant(of lookup: CacheLookup, partition: Partition, varyingAs reply: Headers) -> String {
    partition.rawValue + lookup.variantPrefix + Variants.name(of: lookup.headers, varyingAs: reply)
  }

  private func isInvalidated(_ entry: CacheEntry, _ lookup: CacheLookup, since checkpoint: CacheCheckpoint)
    -> Bool
  {
    state.withLock { state in
      let missed = state.removals - checkpoint.removals
      return missed > state.recent.count
        || state.recent.suffix(missed).contains { $0.includes(entry, for: lookup.key) }
    }
  }
}

extension Exchange {
  /// Whether the cache has anything to do with this request's reply. A streamed body never passes through it.
  var isCacheable: Bool {
    (request.method == .get || request.method == .head) && request.body == nil && call.bufferLimit != nil
      && request.cachePolicy != .networkOnlyNoCache && !isMocked && call.options.usesCache
  }
}
