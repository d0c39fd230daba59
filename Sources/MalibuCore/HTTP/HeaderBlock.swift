/// A reply's header fields as the bytes that arrived.
package struct HeaderBlock: Sendable {
  private struct Span {
    let start: Int
    let colon: Int
    let end: Int
  }

  /// The lengths of a field's name and value.
  private typealias Prefix = (name: Int, value: Int)

  private static let prefixSize: Int = MemoryLayout<Prefix>.size

  /// Each field's prefix, name and value. One array for all three spares every reply an allocation.
  private var bytes: [UInt8] = []
  private var lastPrefix: Int = 0
  package private(set) var count: Int = 0

  package init() {}

  /// Adds a line without its line ending. One that starts with a blank continues the line before it
  /// (RFC 9112 §5.2), and one with no colon is not a field.
  package mutating func append(line: UnsafeBufferPointer<UInt8>) {
    guard !line.contains(UInt8(ascii: "\r")) else {
      // RFC 9112 §2.2: a bare CR counts as a space.
      let spaced = line.map { $0 == "\r" ? UInt8(ascii: " ") : $0 }
      return spaced.withUnsafeBufferPointer { append(line: $0) }
    }
    if count == 0 { bytes.reserveCapacity(720) }
    if line.first?.isBlank ?? false, count > 0 {
      bytes.append(UInt8(ascii: " "))
      bytes += line.withoutBlanks
      let last = span(at: lastPrefix)
      setLastPrefix((last.colon - last.start, bytes.count - last.colon))
    } else if let colon = line.firstIndex(of: UInt8(ascii: ":")) {
      let name = UnsafeBufferPointer(rebasing: line[..<colon].withoutBlanks)
      let value = UnsafeBufferPointer(rebasing: line[(colon + 1)...])
      lastPrefix = bytes.count
      withUnsafeBytes(of: (name.count, value.count) as Prefix) { bytes += $0 }
      bytes += name
      bytes += value
      count += 1
    }
  }

  private mutating func setLastPrefix(_ prefix: Prefix) {
    withUnsafeBytes(of: prefix) { bytes.replaceSubrange(lastPrefix..<lastPrefix + Self.prefixSize, with: $0) }
  }

  private func span(at offset: Int) -> Span {
    let prefix = bytes.withUnsafeBytes { $0.loadUnaligned(fromByteOffset: offset, as: Prefix.self) }
    let start = offset + Self.prefixSize
    return Span(start: start, colon: start + prefix.name, end: start + prefix.name + prefix.value)
  }

  private func forEachSpan(_ body: (Span) -> Void) {
    var offset = 0
    while offset < bytes.count {
      let span = span(at: offset)
      body(span)
      offset = span.end
    }
  }

  private func forEachSpan(named name: String, _ body: (Span) -> Void) {
    let length = name.utf8.count
    forEachSpan { span in
      guard span.colon - span.start == length else { return }
      if bytes.withUnsafeBufferPointer({ $0[span.start..<span.colon].equalsIgnoringCase(name.utf8) }) {
        body(span)
      }
    }
  }

  func forEachValue(for name: String, _ body: (String) -> Void) {
    forEachSpan(named: name) { body(value(in: $0)) }
  }

  func has(_ name: String, among values: [String]) -> Bool {
    var lines = 0
    var isAmong = false
    forEachSpan(named: name) { span in
      lines += 1
      isAmong = bytes.withUnsafeBufferPointer { bytes in
        let value = bytes[span.colon..<span.end].withoutBlanks
        return values.contains { $0.utf8.elementsEqual(value) }
      }
    }
    return lines == 1 && isAmong
  }

  var fields: [Headers.Element] {
    var fields: [Headers.Element] = []
    fields.reserveCapacity(count)
    forEachSpan { fields.append((text(in: $0.start..<$0.colon), value(in: $0))) }
    return fields
  }

  /// The values that are not UTF-8.
  var latin1Values: [String] {
    var values: [String] = []
    forEachSpan { if isLatin1($0) { values.append(value(in: $0)) } }
    return values
  }

  private func isLatin1(_ span: Span) -> Bool {
    let value = bytes[span.colon..<span.end]
    return value.contains { $0 >= 0x80 } && String(validating: value, as: UTF8.self) == nil
  }

  private func value(in span: Span) -> String {
    let value = text(in: span.colon..<span.end)
    guard value.utf8.contains(where: { $0 >= 0x80 }), isLatin1(span) else { return value }
    // These go back to the server, and as Latin-1 text they would do so in UTF-8. Escaped, they mean the same
    // wherever they are kept.
    let raw = bytes[span.colon..<span.end].withoutBlanks
    switch text(in: span.start..<span.colon).asciiLowercased {
    case "location", "content-location": return raw.map(Self.urlText).joined()
    case "link": return Self.linkText(raw)
    case "etag", "last-modified": return ByteEscapes.text(for: raw)
    default: return value
    }
  }

  private static func urlText(_ byte: UInt8) -> String {
    byte < 0x80 ? String(Unicode.Scalar(byte)) : PercentEncoding.escape([byte])
  }

  /// Only the targets are URLs. A title stays Latin-1.
  private static func linkText(_ raw: ArraySlice<UInt8>) -> String {
    var isInTarget = false
    var text = ""
    for byte in raw {
      if byte == "<" || byte == ">" { isInTarget = byte == "<" }
      text += isInTarget ? urlText(byte) : String(Unicode.Scalar(byte))
    }
    return text
  }

  private func text(in range: Range<Int>) -> String {
    bytes.withUnsafeBufferPointer {
      String(utf8OrLatin1: UnsafeBufferPointer(rebasing: $0[range].withoutBlanks))
    }
  }
}

extension String {
  /// Bytes that are not UTF-8 are read as Latin-1, HTTP's historical encoding, which loses none.
  package init(utf8OrLatin1 bytes: UnsafeBufferPointer<UInt8>) {
    self =
      bytes.allSatisfy { $0 < 0x80 }
      ? String(decoding: bytes, as: UTF8.self)
      : String(validating: bytes, as: UTF8.self) ?? String(UnicodeScalarView(bytes.map(Unicode.Scalar.init)))
  }
}
