/// A `Content-Type`, or one member of an `Accept` (RFC 9110 §8.3.1).
package struct MediaType: Sendable {
  package let type: String
  package let subtype: String
  private var parameters: String?

  package init?(_ text: String) {
    let (essence, parameters) = text.cut(at: ";")
    let (type, subtype) = essence.withoutBlanks.lowercased().cut(at: "/")
    // Old Java clients made a lone "*" common enough to read as "*/*".
    guard type.isToken, let subtype = subtype ?? (type == "*" ? "*" : nil), subtype.isToken else {
      return nil
    }
    self.type = type
    self.subtype = subtype
    self.parameters = parameters
  }

  package var isWildcard: Bool { type == "*" && subtype == "*" }
  package var isJSON: Bool { subtype == "json" || subtype.hasSuffix("+json") }

  package func parameter(_ name: String) -> String? {
    FieldSyntax.members(of: parameters ?? "", separatedBy: ";").lazy.map(FieldSyntax.parameter)
      .first { $0.name == name }?.value
  }

  /// Whether this media range matches `other`. Parameters, including `q`, are ignored.
  package func allows(_ other: MediaType?) -> Bool {
    guard !isWildcard else { return true }
    return type == other?.type && (subtype == "*" || subtype == other?.subtype)
  }

  /// Whether one is the other's general syntax, as `application/json` is that of `application/ld+json`
  /// (RFC 6839).
  package func sharesSyntax(with other: MediaType) -> Bool {
    type == other.type && (other.subtype.hasSuffix("+" + subtype) || subtype.hasSuffix("+" + other.subtype))
  }

  /// Reads a `Content-Type` that may be a list, as the Fetch standard's "extract a MIME type" does: the last
  /// type counts, and without a charset it takes that of the first in its run of equal types.
  package static func extracted(from field: String) -> MediaType? {
    var first: MediaType?
    var last: MediaType?
    for member in FieldSyntax.members(of: field) {
      guard var media = MediaType(member), !media.isWildcard else { continue }
      if media.type != first?.type || media.subtype != first?.subtype {
        first = media
      } else if media.parameter("charset") == nil, let charset = first?.parameter("charset") {
        media.parameters = "charset=\(FieldSyntax.quoted(charset));" + (media.parameters ?? "")
      }
      last = media
    }
    return last
  }
}

extension Headers {
  /// The `Content-Type` that a browser would use.
  package var mediaType: MediaType? { self["Content-Type"].flatMap(MediaType.extracted) }
}
