import Foundation

/// A jar's cookies in memory, and the changes to them that have not been written to its file yet.
struct CookieTable {
  struct Entry {
    let cookie: Cookie
    /// Seconds since 1970, made strictly increasing so that it gives a total order.
    let created: Double
    var lastUsed: Double
  }

  enum Change {
    case save(Entry)
    case delete
  }

  struct Changes {
    var clearsFirst: Bool = false
    var rows: [Cookie.Key: Change] = [:]

    var isEmpty: Bool { !clearsFirst && rows.isEmpty }
  }

  static let domainLimit: Int = 180
  static let totalLimit: Int = 3000

  /// The last result of ``header(for:at:)``. While the same requests follow each other their cookies are the most
  /// recently used already, so nothing has to be updated.
  private struct LastHeader {
    let origin: Origin
    /// `nil` if the origin has no cookie for only some paths.
    let path: String?
    let validity: Range<Date>
    let value: String?
  }

  private var domains: [String: [Entry]] = [:] {
    didSet { lastHeader = nil }
  }
  private var lastHeader: LastHeader?
  private var count: Int = 0
  private var lastTimestamp: Double = -.greatestFiniteMagnitude
  /// `nil` if there is no file.
  private var unsaved: Changes?

  init(tracksChanges: Bool) { unsaved = tracksChanges ? Changes() : nil }

  var isEmpty: Bool { count == 0 }

  /// Oldest first.
  func all(at now: Date) -> [Cookie] {
    domains.values.joined().sorted { $0.created < $1.created }.map(\.cookie).filter { !$0.isExpired(at: now) }
  }

  /// The cookies for a request, longest path first and then oldest first (RFC 6265bis §5.8.3).
  mutating func cookies(for address: HTTPURL, at now: Date) -> [Cookie] {
    let isSecure = address.origin.isTrustworthy
    let timestamp = nextTimestamp(now)
    var found: [Entry] = []
    for domain in CookieHost(address.origin.host).domains {
      let indices: [Int] = (domains[domain] ?? []).enumerated().compactMap { index, entry in
        let cookie = entry.cookie
        guard !cookie.isHostOnly || domain == address.origin.host, isSecure || !cookie.isSecure,
          cookie.matches(path: address.path), !cookie.isExpired(at: now)
        else { return nil }
        found.append(entry)
        return index
      }
      for index in indices { domains[domain]?[index].lastUsed = timestamp }
    }
    found.sort { ($1.cookie.path.utf8.count, $0.created) < ($0.cookie.path.utf8.count, $1.created) }
    return found.map(\.cookie)
  }

  /// The value of a request's `Cookie` header, or `nil` if it has no cookies.
  mutating func header(for address: HTTPURL, at now: Date) -> String? {
    if let last = lastHeader, last.origin == address.origin, last.path ?? address.path == address.path,
      last.validity.contains(now)
    {
      return last.value
    }
    let found = cookies(for: address, at: now)
    let value = found.isEmpty ? nil : found.map(\.pair).joined(separator: "; ")
    let suitsAllPaths = CookieHost(address.origin.host).domains.allSatisfy { domain in
      (domains[domain] ?? []).allSatisfy { $0.cookie.path == "/" }
    }
    let end = found.compactMap(\.expires).min() ?? .distantFuture
    if now < end {
      lastHeader = LastHeader(
        origin: address.origin, path: suitsAllPaths ? nil : address.path, validity: now..<end, value: value)
    }
    return value
  }

  /// Whether `cookie` would replace or hide a secure one, which plain HTTP must not be able to do.
  func hasSecureCookie(shadowedBy cookie: Cookie, at now: Date) -> Bool {
    domains.contains { domain, entries in
      (CookieHost(domain).isWithin(cookie.domain) || CookieHost(cookie.domain).isWithin(domain))
        && entries.lazy.map(\.cookie).contains {
          $0.isSecure && $0.name == cookie.name && $0.matches(path: cookie.path) && !$0.isExpired(at: now)
        }
    }
  }

  /// Adds or replaces a cookie. An expired one deletes the stored cookie with the same key.
  mutating func set(_ cookie: Cookie, at now: Date) {
    guard !cookie.isExpired(at: now) else {
      remove(cookie.key)
      return
    }
    let old = take(cookie.key)
    let timestamp = nextTimestamp(now)
    let created = old?.cookie.isExpired(at: now) == false ? old?.created : nil
    let entry = Entry(cookie: cookie, created: created ?? timestamp, lastUsed: timestamp)
    if cookie.expires != nil {
      unsaved?.rows[cookie.key] = .save(entry)
    } else if old?.cookie.expires != nil {
      unsaved?.rows[cookie.key] = .delete
    }
    insert(entry, at: now)
  }

  /// Adds the entries read from the file. Call it before any other method.
  mutating func load(_ entries: [Entry], at now: Date) {
    for entry in entries {
      lastTimestamp = max(lastTimestamp, entry.created)
      insert(entry, at: now)
    }
  }

  /// Records the deletion even if the cookie is not in memory, since another client may have stored it.
  @discardableResult
  mutating func remove(_ key: Cookie.Key) -> Cookie? {
    unsaved?.rows[key] = .delete
    return take(key)?.cookie
  }

  mutating func clear() {
    (domains, count) = ([:], 0)
    if unsaved != nil { unsaved = Changes(clearsFirst: true) }
  }

  mutating func takeChanges() -> Changes? {
    guard let changes = unsaved, !changes.isEmpty else { return nil }
    unsaved = Changes()
    return changes
  }

  /// Keeps changes whose write failed for the next attempt. Newer changes win, and a backlog of more than
  /// twice ``totalLimit`` rows is dropped.
  mutating func requeue(_ failed: Changes) {
    guard var merged = unsaved, !merged.clearsFirst else { return }
    merged.clearsFirst = failed.clearsFirst
    if failed.rows.count <= 2 * Self.totalLimit { merged.rows.merge(failed.rows) { newer, _ in newer } }
    unsaved = merged
  }

  private mutating func insert(_ entry: Entry, at now: Date) {
    let domain = entry.cookie.domain
    domains[domain, default: []].append(entry)
    count += 1
    if let siblings = domains[domain], siblings.count > Self.domainLimit {
      evictOne(of: siblings, at: now, sparesSecure: true)
    } else if count > Self.totalLimit {
      evictOne(of: domains.values.joined(), at: now, sparesSecure: false)
    }
  }

  private mutating func evictOne(of entries: some Sequence<Entry>, at now: Date, sparesSecure: Bool) {
    func priority(_ entry: Entry) -> (Int, Double, Double) {
      let rank = entry.cookie.isExpired(at: now) ? 0 : sparesSecure && entry.cookie.isSecure ? 2 : 1
      return (rank, entry.lastUsed, entry.created)
    }
    guard let victim = entries.min(by: { priority($0) < priority($1) })?.cookie else { return }
    _ = take(victim.key)
    // Do not delete an expired cookie by key, since another client may have renewed its row. Each write
    // purges the rows that really have expired.
    if victim.expires != nil, !victim.isExpired(at: now) { unsaved?.rows[victim.key] = .delete }
  }

  private mutating func take(_ key: Cookie.Key) -> Entry? {
    guard let index = domains[key.domain]?.firstIndex(where: { $0.cookie.key == key }) else { return nil }
    let entry = domains[key.domain]?.remove(at: index)
    if domains[key.domain]?.isEmpty == true { domains[key.domain] = nil }
    count -= 1
    return entry
  }

  private mutating func nextTimestamp(_ now: Date) -> Double {
    lastTimestamp = max(lastTimestamp.nextUp, now.timeIntervalSince1970)
    return lastTimestamp
  }
}
