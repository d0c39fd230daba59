import Foundation

/// Turns bytes into text, and refuses rather than guesses.
package enum TextDecoding {
  package struct Failure: Error {
    package let reason: String
  }

  /// What a body is known to hold.
  package enum Content {
    case anyText
    /// JSON or events, which start with an ASCII character and are UTF-8 unless their bytes show otherwise.
    case structured
  }

  /// UTF-32LE comes first because its mark starts with UTF-16LE's.
  private static let marks: [(bytes: [UInt8], charset: String)] = [
    ([0xEF, 0xBB, 0xBF], "utf-8"), ([0xFF, 0xFE, 0, 0], "utf-32le"), ([0, 0, 0xFE, 0xFF], "utf-32be"),
    ([0xFF, 0xFE], "utf-16le"), ([0xFE, 0xFF], "utf-16be"),
  ]

  /// Labels that servers use for a larger encoding than the one they name (WHATWG Encoding §4.2).
  private static let supersets: [String: String] = [
    "iso-8859-1": "windows-1252", "latin1": "windows-1252", "gb2312": "gb18030", "gbk": "gb18030",
    "shift_jis": "cp932", "x-sjis": "cp932", "euc-kr": "cp949", "ks_c_5601-1987": "cp949",
    "us-ascii": "utf-8", "ascii": "utf-8", "utf8": "utf-8",
  ]

  package static func text(of data: Data, charset: String?) throws(Failure) -> String {
    let (name, markLength) = encoding(of: data, label: charset, content: .anyText)
    return try decode(data.dropFirst(markLength), as: name)
  }

  /// JSON is UTF-8 by RFC 8259, so the label only counts for bytes that are not.
  package static func utf8(ofJSON data: Data, charset: @autoclosure () -> String?) throws(Failure) -> Data {
    let (name, markLength) = encoding(of: data, label: nil, content: .structured)
    guard name == "utf-8", markLength == 0 else {
      return Data(try decode(data.dropFirst(markLength), as: name).utf8)
    }
    return validUTF8(data) != nil ? data : Data(try text(of: data, charset: charset()).utf8)
  }

  /// The encoding of a body that starts with `data`: by its byte-order mark, its label or its zeros.
  static func encoding(of data: Data, label: String?, content: Content) -> (name: String, markLength: Int) {
    if let mark = marks.first(where: { data.starts(with: $0.bytes) }) {
      return (mark.charset, mark.bytes.count)
    }
    let order = data.first == 0 ? "be" : "le"
    let name = label?.trimmingCharacters(in: ["'", "\"", " "]).lowercased() ?? ""
    if content == .anyText, !name.isEmpty {
      return (name == "utf-16" || name == "utf-32" ? name + order : name, 0)
    }
    // The zeros around ASCII characters give a wide encoding away (RFC 4627 §3).
    switch data.prefix(4).map({ $0 == 0 }) {
    case [false, true, true, true], [true, true, true, false]: return ("utf-32" + order, 0)
    case [false, true, false, true], [true, false, true, false]: return ("utf-16" + order, 0)
    case let zeros:
      return (content == .structured && zeros.prefix(2).contains(true) ? "utf-16" + order : "utf-8", 0)
    }
  }

  /// Whether more bytes would not change what ``encoding(of:label:content:)`` makes of these.
  static func showsEncoding(_ data: Data) -> Bool {
    data.count >= 4 || (data.count >= 2 && data.prefix(2).allSatisfy { (1..<0xEF).contains($0) })
  }

  /// Whether the body has no text: no bytes, or a byte-order mark alone.
  static func isEmpty(_ data: Data) -> Bool {
    data.isEmpty || (data.count <= 4 && marks.contains { data.elementsEqual($0.bytes) })
  }

  /// The converters to try in turn. There are none for UTF-8, or for a label that is unknown.
  static func converters(from label: String) -> [CharsetConverter] {
    isUTF8(label) ? [] : [supersets[label], label].compactMap { $0.flatMap(CharsetConverter.init) }
  }

  private static func isUTF8(_ label: String) -> Bool { supersets[label] ?? label == "utf-8" }

  private static func decode(_ data: Data, as label: String) throws(Failure) -> String {
    let converters = converters(from: label)
    for converter in converters {
      if let text = converter.utf8(of: data).flatMap(validUTF8) { return text }
    }
    // Text in any other encoding is all but never valid UTF-8 by chance.
    if converters.isEmpty, let text = validUTF8(data) { return text }
    guard converters.isEmpty, !isUTF8(label) else { throw Failure(notValid: label) }
    throw Failure(reason: "the charset \(label) is unknown, and the body is not valid utf-8")
  }

  private static func validUTF8(_ data: Data) -> String? {
    data.withUnsafeBytes { String(validating: $0.bindMemory(to: UInt8.self), as: UTF8.self) }
  }
}

extension TextDecoding.Failure {
  init(notValid charset: String) { self.init(reason: "the body is not valid \(charset)") }
}
