import Foundation

/// What tells whether a server still has the file of which a part is on disk.
struct ResumePoint: Codable, Equatable {
  /// A strong entity tag, or else a date.
  let validator: String
  let total: Int64?

  /// Gives `nil` if nothing in the response could prove later that its bytes are the same (RFC 9110 §8.8).
  init?(_ response: Response, total: Int64?) {
    guard response.statusCode == 200, !response.isCompressed else { return nil }
    self.total = total
    if let tag = response.headers["ETag"] {
      guard !tag.hasPrefix("W/"), !tag.isEmpty else { return nil }
      validator = tag
    } else {
      // A file that changed in the second in which it was sent may change again under the same date.
      guard let modified = response.headers["Last-Modified"], modified != response.headers["Date"]
      else {
        return nil
      }
      validator = modified
    }
  }

  /// The file's size, if `response` is the rest of the same file from `offset`.
  ///
  /// Its own validator is compared too, since some servers honour `Range` and ignore `If-Range`.
  func total(ifContinuedBy response: Response, at offset: Int64) -> Int64? {
    let validators = response.headers.values(for: "ETag") + response.headers.values(for: "Last-Modified")
    guard response.statusCode == 206, !response.isCompressed,
      validators.isEmpty || validators.contains(validator),
      let field = response.headers["Content-Range"]?.lowercased(), field.hasPrefix("bytes ")
    else { return nil }
    let (range, size) = String(field.dropFirst("bytes ".count)).cut(at: "/")
    let (first, last) = range.cut(at: "-")
    guard Int64(first) == offset, let length = size == "*" ? total : size.flatMap({ Int64($0) }),
      length == total ?? length,
      length > offset, last.flatMap({ Int64($0) }) == length - 1
    else { return nil }
    return length
  }
}
