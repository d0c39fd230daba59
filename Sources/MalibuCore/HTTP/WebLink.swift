/// One link of a `Link` header (RFC 8288).
package struct WebLink: Equatable, Sendable {
  /// The URL reference, not yet resolved.
  package let target: String
  /// Keyed by lower-case name. If a parameter is repeated, the first value is kept.
  package let parameters: [String: String]

  /// Whether `rel` includes `relation`, given in lower case. A link with an `anchor` describes another
  /// resource than the response, so it never matches.
  package func hasRelation(_ relation: String) -> Bool {
    guard parameters["anchor", default: ""].isEmpty else { return false }
    return parameters["rel", default: ""].lowercased().split(whereSeparator: \.isWhitespace)
      .contains { $0 == relation }
  }

  /// The links in a field's value, up to the first that is malformed (appendix B).
  package static func links(in field: String) -> [WebLink] {
    var reader = LinkReader(rest: ArraySlice(field.utf8))
    var links: [WebLink] = []
    while let link = reader.link() { links.append(link) }
    return links
  }
}

private struct LinkReader {
  var rest: ArraySlice<UInt8>

  mutating func link() -> WebLink? {
    while take(",") {}
    guard take("<") else { return nil }
    let target = read(until: ">")
    guard take(">") else { return nil }
    var parameters: [String: String] = [:]
    while take(";") {
      let name = read(until: "=;, \t").lowercased()
      let value = take("=") ? value() : ""
      if parameters[name] == nil { parameters[name] = value }
    }
    return WebLink(target: target, parameters: parameters)
  }

  private mutating func value() -> String {
    guard take("\"") else { return read(until: ";,") }
    var bytes: [UInt8] = []
    while let byte = rest.popFirst(), byte != "\"" {
      bytes.append(byte == "\\" ? rest.popFirst() ?? byte : byte)
    }
    return String(decoding: bytes, as: UTF8.self)
  }

  /// Skips white space, and then `delimiter` if that is next.
  private mutating func take(_ delimiter: Unicode.Scalar) -> Bool {
    rest = rest.drop(while: \.isBlank)
    guard rest.first == UInt8(ascii: delimiter) else { return false }
    rest.removeFirst()
    return true
  }

  private mutating func read(until stops: String) -> String {
    rest = rest.drop(while: \.isBlank)
    let bytes = rest.prefix { !stops.utf8.contains($0) }
    rest.removeFirst(bytes.count)
    return String(decoding: bytes, as: UTF8.self)
  }
}
