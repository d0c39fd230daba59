import Foundation

extension CacheEntry {
  /// The whole entry as an answer to `request`.
  func reply(to request: PreparedRequest, from source: Response.Source) -> Reply {
    let body = ByteStream(request.method == .head ? Data() : data)
    var reply = Reply(statusCode: statusCode, headers: headers, body: body, source: source)
    reply.request = request
    return reply
  }

  /// The answer that the origin would give: a 304 to a condition that holds, and a 206 to a range.
  func negotiatedReply(to request: PreparedRequest, from source: Response.Source) -> Reply {
    var reply = reply(to: request, from: source)
    if Revalidation.isUnmodified(self, for: request.headers) {
      (reply.statusCode, reply.body) = (304, ByteStream())
    } else if let range = range(askedBy: request) {
      reply.statusCode = range.isEmpty ? 416 : 206
      reply.body = ByteStream(Data(data.dropFirst(range.lowerBound).prefix(range.count)))
      (reply.headers["Content-Digest"], reply.headers["Content-MD5"]) = (nil, nil)
      reply.headers["Content-Length"] = String(range.count)
      reply.headers["Content-Range"] =
        "bytes \(range.isEmpty ? "*" : "\(range.lowerBound)-\(range.upperBound - 1)")/\(data.count)"
    }
    return reply
  }

  /// RFC 9111 §4: the answer when the server has not confirmed it, which must state its age.
  func unvalidatedReply(to request: PreparedRequest, with freshness: Freshness) -> Reply {
    var reply = negotiatedReply(to: request, from: freshness.isFresh ? .cache : .expiredCache)
    reply.headers["Age"] = String(Int(freshness.age))
    return reply
  }

  /// RFC 9110 §14.2: the one range to serve, empty if it is past the end. Anything else gets the whole body.
  private func range(askedBy request: PreparedRequest) -> Range<Int>? {
    // A range of a compressed reply counts bytes that the cache does not have.
    guard let field = request.headers["Range"]?.lowercased(), field.hasPrefix("bytes="),
      request.method == .get,
      statusCode == 200, !data.isEmpty, headers["Content-Encoding"] == nil,
      satisfies(ifRange: request.headers["If-Range"]),
      case (let first, let last?) = String(field.dropFirst("bytes=".count)).withoutBlanks.cut(at: "-"),
      (first + last).utf8.allSatisfy(\.isDigit), !(first + last).isEmpty
    else { return nil }
    let (start, end) = (Int(first) ?? .max, Int(last) ?? .max)
    if first.isEmpty { return max(0, data.count - end)..<data.count }
    guard start <= end else { return nil }
    return min(start, data.count)..<min(end, data.count - 1) + 1
  }

  /// RFC 9110 §13.1.5.
  private func satisfies(ifRange validator: String?) -> Bool {
    guard let validator else { return true }
    return !validator.hasPrefix("W/")
      && (validator == headers["ETag"] || validator == headers["Last-Modified"])
  }
}
