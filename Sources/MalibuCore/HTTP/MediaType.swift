/// A `Content-Type`, or one member of an `Accept` (RFC 9110 §8.3.1).
package struct MediaType: Sendable {
  package let type: String
  package let subtype: String
  private let parameters: String?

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
}

extension Headers {
  /// The last `Content-Type` that parses, which is the one that browsers use.
  package var mediaType: MediaType? { values(for: "Content-Type").compactMap(MediaType.init).last }
}
