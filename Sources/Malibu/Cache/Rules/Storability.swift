import Foundation

/// What a private cache may keep (RFC 9111 §3).
enum Storability {
  /// RFC 9110 §15.1.
  static let heuristicStatuses: Set<Int> = [200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501]

  /// These answer a range, a condition or one attempt at signing in, and not the URL. RFC 6585 forbids the last four.
  private static let neverStored: Set<Int> = [206, 304, 401, 407, 412, 416, 428, 429, 431, 511]

  /// The statuses that RFC 9110 defines, for `must-understand`.
  private static let understood: [ClosedRange<Int>] = [
    200...206, 300...305, 307...308, 400...417, 421...422, 426...426, 500...505,
  ]

  /// §3.1, and the fields that carry credentials.
  private static let unstoredFields: [String] = [
    "connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade",
    "proxy-authenticate",
    "proxy-authentication-info", "proxy-authorization", "authentication-info", "authorization", "set-cookie",
    "set-cookie2",
  ]

  /// §3.2: the stored bytes stay as they are, and so must what describes them.
  private static let fieldsOfTheBytes: [String] = [
    "content-length", "content-encoding", "content-range", "content-md5", "content-digest", "digest",
  ]

  /// §3. A reply that could be neither fresh nor validated is not worth its room.
  static func allows(status: Int, headers: Headers) -> Bool {
    let control = CacheControl(headers)
    // §5.2.2.3: a cache that understands the status ignores the no-store that comes with must-understand.
    let isForbidden =
      control.has("must-understand") ? !understood.contains { $0.contains(status) } : control.has("no-store")
    guard !isForbidden, status >= 200, !neverStored.contains(status),
      !headers.members(of: "Vary").contains("*")
    else { return false }
    if control.has("max-age") || headers["Expires"] != nil { return true }
    let isUseful =
      headers["ETag"] != nil || headers["Last-Modified"] != nil || control.has("stale-if-error")
      || control.has("stale-while-revalidate")
    return isUseful && allowsHeuristics(status: status, control: control)
  }

  /// §4.2.2.
  static func allowsHeuristics(status: Int, control: CacheControl) -> Bool {
    heuristicStatuses.contains(status) || control.has("public") || control.has("private")
  }

  /// RFC 9110 §9.3.3: a POST's reply can answer a later GET if it says that it is that resource, and for how long.
  static func allows(postReply reply: Reply, to address: HTTPURL) -> Bool {
    reply.statusCode == 200 && (CacheControl(reply.headers).has("max-age") || reply.headers["Expires"] != nil)
      && reply.headers["Content-Location"].flatMap { try? address.resolving($0) } == address
  }

  /// §3.1.
  static func storedFields(of headers: Headers) -> Headers {
    let named = headers.members(of: "Connection") + CacheControl(headers).uncachedFields
    var stored = headers
    stored.removeAll { field in
      named.contains(where: field.name.equalsIgnoringCase)
        || unstoredFields.contains(where: field.name.equalsIgnoringCase)
    }
    return stored
  }

  /// §3.2: the fields after a 304 or a HEAD.
  static func fields(_ stored: Headers, updatedBy newer: Headers) -> Headers {
    var changes = newer
    changes.removeAll { field in fieldsOfTheBytes.contains { $0.equalsIgnoringCase(field.name) } }
    // nginx weakens the tag of a body that it compresses, but not the tag in its 304.
    if stored["ETag"] != nil { changes["ETag"] = nil }
    var updated = stored
    // Both date the old message, and would make the new one look as old.
    (updated["Age"], updated["Date"]) = (nil, nil)
    updated.override(with: changes)
    return updated
  }

  /// §4.4: what a successful unsafe request makes out of date. Another origin has no say in that.
  static func invalidated(by reply: Reply, to request: PreparedRequest) -> [HTTPURL] {
    guard !request.method.isSafe, (200..<400).contains(reply.statusCode) else { return [] }
    let named = ["Location", "Content-Location"].compactMap { name in
      reply.headers[name].flatMap { try? request.address.resolving($0) }
    }
    return [request.address] + named.filter { $0.origin == request.address.origin }
  }
}
