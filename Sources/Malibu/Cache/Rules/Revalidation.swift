import Foundation

/// Conditional requests, those that the cache makes and those that it is given (RFC 9111 §4.3).
enum Revalidation {
  /// §4.3.2: conditions that only the origin can judge.
  static func isForOrigin(_ request: Headers) -> Bool {
    request["If-Match"] != nil || request["If-Unmodified-Since"] != nil
  }

  static func isConditional(_ request: Headers) -> Bool {
    request["If-None-Match"] != nil || request["If-Modified-Since"] != nil
  }

  /// §4.3.1.
  static func conditions(for entry: CacheEntry) -> Headers {
    var conditions: Headers = [:]
    conditions["If-None-Match"] = entry.headers.values(for: "ETag").first
    conditions["If-Modified-Since"] = entry.headers.values(for: "Last-Modified").first
    return conditions
  }

  /// §4.3.4: whether a 304 is about the stored reply. One with no validator is, if the cache asked.
  static func confirms(_ notModified: Headers, _ entry: CacheEntry, wasAsked: Bool) -> Bool {
    if let tag = notModified["ETag"], let stored = entry.headers["ETag"] {
      return opaque(tag) == opaque(stored)
    }
    return wasAsked || (notModified["Last-Modified"].map { $0 == entry.headers["Last-Modified"] } ?? false)
  }

  /// §4.3.5: whether the reply to a HEAD describes the stored body.
  static func describes(_ head: Headers, _ entry: CacheEntry) -> Bool {
    ["ETag", "Last-Modified", "Content-Length"].allSatisfy { name in
      head[name] == nil
        || head[name] == entry.headers[name] ?? (name == "Content-Length" ? String(entry.data.count) : nil)
    }
  }

  /// §4.3.2: whether the caller already has what is stored. `If-None-Match` outranks the date.
  static func isUnmodified(_ entry: CacheEntry, for request: Headers) -> Bool {
    guard (200..<300).contains(entry.statusCode) else { return false }
    if case let tags = request.members(of: "If-None-Match"), !tags.isEmpty {
      return tags.contains { $0 == "*" || opaque($0) == entry.headers["ETag"].map(opaque) }
    }
    guard let since = request["If-Modified-Since"].flatMap({ HTTPDate.parse($0, now: entry.received) })
    else { return false }
    return entry.lastModified ?? entry.date <= since
  }

  /// The weak comparison of RFC 9110 §8.8.3.2.
  private static func opaque(_ tag: String) -> Substring { tag.hasPrefix("W/") ? tag.dropFirst(2) : tag[...] }
}
