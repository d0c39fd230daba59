import Foundation

/// A jar's cookies in memory, and the changes to them that its file has yet to hear of.
struct CookieTable {
  struct Entry {
    let cookie: Cookie
    /// Seconds since 1970, nudged so that no two are equal.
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

  private var domains: [String: [Entry]] = [:]
  private var count: Int = 0
  private var lastStamp: Double = -.greatestFiniteMagnitude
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
    let stamp = stamp(now)
    var found: [Entry] = []
    for domain in CookieHost(address.origin.host).domains {
      let places: [Int] = (domains[domain] ?? []).enumerated().compactMap { place, entry in
        let cookie = entry.cookie
        guard !cookie.isHostOnly || domain == address.origin.host, isSecure || !cookie.isSecure,
          cookie.covers(path: address.path), !cookie.isExpired(at: now)
        else { return nil }
        found.append(entry)
        return place
      }
      for place in places { domains[domain]?[place].lastUsed = stamp }
    }
    found.sort { ($1.cookie.path.utf8.count, $0.created) < ($0.cookie.path.utf8.count, $1.created) }
    return found.map(\.cookie)
  }

  /// Whether `cookie` would replace or hide a secure one, which plain HTTP must not be able to do.
  func hasSecureCookie(shadowedBy cookie: Cookie, at now: Date) -> Bool {
    domains.contains { domain, entries in
      (CookieHost(domain).isWithin(cookie.domain) || CookieHost(cookie.domain).isWithin(domain))
        && entries.lazy.map(\.cookie).contains {
          $0.isSecure && $0.name == cookie.name && $0.covers(path: cookie.path) && !$0.isExpired(at: now)
        }
    }
  }

  /// Adds or replaces a cookie. One that has expired deletes its namesake.
  mutating func set(_ cookie: Cookie, at now: Date) {
    guard !cookie.isExpired(at: now) else {
      remove(cookie.key)
      return
    }
    let old = take(cookie.key)
    let stamp = stamp(now)
    let created = old?.cookie.isExpired(at: now) == false ? old?.created : nil
    let entry = Entry(cookie: cookie, created: created ?? stamp, lastUsed: stamp)
    if cookie.expires != nil {
      unsaved?.rows[cookie.key] = .save(entry)
    } else if old?.cookie.expires != nil {
      unsaved?.rows[cookie.key] = .delete
    }
    insert(entry, at: now)
  }

  /// Takes in what the file holds, before any other use.
  mutating func load(_ entries: [Entry], at now: Date) {
    for entry in entries {
      lastStamp = max(lastStamp, entry.created)
      insert(entry, at: now)
    }
  }

  /// The file is told even if the cookie is unknown here, since another client may have stored it.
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

  /// Keeps changes that could not be written for the next try, behind any newer ones and within a bound.
  mutating func putBack(_ failed: Changes) {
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
    func worth(_ entry: Entry) -> (Int, Double, Double) {
      let rank = entry.cookie.isExpired(at: now) ? 0 : sparesSecure && entry.cookie.isSecure ? 2 : 1
      return (rank, entry.lastUsed, entry.created)
    }
    guard let victim = entries.min(by: { worth($0) < worth($1) })?.cookie else { return }
    _ = take(victim.key)
    // An expired row is left to the file's own sweep, since another client may have renewed it.
    if victim.expires != nil, !victim.isExpired(at: now) { unsaved?.rows[victim.key] = .delete }
  }

  private mutating func take(_ key: Cookie.Key) -> Entry? {
    guard let place = domains[key.domain]?.firstIndex(where: { $0.cookie.key == key }) else {
      return nil
    }
    let entry = domains[key.domain]?.remove(at: place)
    if domains[key.domain]?.isEmpty == true { domains[key.domain] = nil }
    count -= 1
    return entry
  }

  private mutating func stamp(_ now: Date) -> Double {
    lastStamp = max(lastStamp.nextUp, now.timeIntervalSince1970)
    return lastStamp
  }
}
