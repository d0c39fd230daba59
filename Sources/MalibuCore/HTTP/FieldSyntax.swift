/// The lists, parameters and quoted strings that header fields share (RFC 9110 §5.6).
package enum FieldSyntax {
  /// Splits at each `separator` outside quotes, and drops blanks and empty members.
  package static func members(of value: String, separatedBy separator: Unicode.Scalar = ",") -> [String] {
    // Fast path: most values are a single token.
    if !value.isEmpty, value.utf8.allSatisfy({ $0 != separator && !$0.isBlank }) { return [value] }
    var isQuoted = false
    var isEscaped = false
    let pieces = value.utf8.split { byte in
      if isEscaped {
        isEscaped = false
      } else if byte == "\"" {
        isQuoted.toggle()
      } else if isQuoted {
        isEscaped = byte == "\\"
      } else {
        return byte == separator
      }
      return false
    }
    return pieces.map { String(decoding: $0.withoutBlanks, as: UTF8.self) }.filter { !$0.isEmpty }
  }

  /// Reads `name=value` as a lower-case name and an unquoted value.
  package static func parameter(_ member: String) -> (name: String, value: String?) {
    let (name, value) = member.cut(at: "=")
    return (name.withoutBlanks.asciiLowercased, value.map { unquoted($0.withoutBlanks) })
  }

  package static func quoted(_ text: String) -> String {
    let bytes = text.utf8.flatMap { $0 == "\"" || $0 == "\\" ? [UInt8(ascii: "\\"), $0] : [$0] }
    return "\"" + String(decoding: bytes, as: UTF8.self) + "\""
  }

  package static func unquoted(_ text: String) -> String {
    guard text.utf8.first == UInt8(ascii: "\"") else { return text }
    var bytes: [UInt8] = []
    var rest = text.utf8.dropFirst()
    while let byte = rest.popFirst(), byte != "\"" {
      bytes.append(byte == "\\" ? rest.popFirst() ?? byte : byte)
    }
    return String(decoding: bytes, as: UTF8.self)
  }
}
