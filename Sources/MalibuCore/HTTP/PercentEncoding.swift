/// Percent-encoding by RFC 3986 §2.
package enum PercentEncoding {
  /// Escapes all but the unreserved characters, so that the text has no meaning to a URL or a form.
  package static func escape(_ bytes: some Collection<UInt8>) -> String {
    escape(bytes) { isUnreserved(bytes[$0]) }
  }

  /// Escapes what a path or query cannot hold. Delimiters and existing escapes stay as they are.
  package static func repair(_ text: String) -> String {
    let bytes = text.utf8
    if bytes.allSatisfy(isLegal) { return text }
    return escape(bytes) { isLegal(bytes[$0]) || escapedByte(startOf: bytes[$0...]) != nil }
  }

  /// Replaces each valid escape by its byte.
  package static func unescape(_ text: String) -> String { String(decoding: bytes(of: text), as: UTF8.self) }

  /// The bytes that escaped text stands for, whatever their encoding.
  package static func bytes(of text: String) -> [UInt8] {
    var bytes: [UInt8] = []
    var rest = text.utf8[...]
    while let first = rest.first {
      let escaped = escapedByte(startOf: rest)
      bytes.append(escaped ?? first)
      rest = rest.dropFirst(escaped == nil ? 1 : 3)
    }
    return bytes
  }

  package static func isUnreserved(_ byte: UInt8) -> Bool {
    byte.isLetter || byte.isDigit || byte == "-" || byte == "." || byte == "_" || byte == "~"
  }

  private static func isLegal(_ byte: UInt8) -> Bool {
    isUnreserved(byte) || "/=&?:@!$'()*+,;".utf8.contains(byte)
  }

  private static func escapedByte(startOf bytes: Substring.UTF8View) -> UInt8? {
    guard bytes.first == UInt8(ascii: "%"),
      let high = bytes.dropFirst().first?.hexValue,
      let low = bytes.dropFirst(2).first?.hexValue
    else { return nil }
    return high << 4 | low
  }

  private static func escape<Bytes: Collection<UInt8>>(
    _ bytes: Bytes, keeping isKept: (Bytes.Index) -> Bool
  ) -> String {
    func digit(_ value: UInt8) -> UInt8 { value + (value < 10 ? 0x30 : 0x37) }
    var escaped: [UInt8] = []
    escaped.reserveCapacity(bytes.count)
    for index in bytes.indices {
      let byte = bytes[index]
      if isKept(index) {
        escaped.append(byte)
      } else {
        escaped += [UInt8(ascii: "%"), digit(byte >> 4), digit(byte & 15)]
      }
    }
    return String(decoding: escaped, as: UTF8.self)
  }
}
