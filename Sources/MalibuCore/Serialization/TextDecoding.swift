import Foundation

/// Turns bytes into text, and refuses rather than guesses.
package enum TextDecoding {
  package struct Failure: Error {
    package let reason: String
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
    if let mark: (bytes: [UInt8], charset: String) = marks.first(where: { data.starts(with: $0.bytes) }) {
      return try decode(data.dropFirst(mark.bytes.count), as: mark.charset)
    }
    var label: String = (charset ?? "").trimmingCharacters(in: ["'", "\"", " "]).lowercased()
    if label == "utf-16" || label == "utf-32" { label += data.first == 0 ? "be" : "le" }
    return try decode(data, as: label.isEmpty ? "utf-8" : label)
  }

  /// JSON is UTF-8 by RFC 8259, so the label only counts for bytes that are not.
  package static func utf8(ofJSON data: Data, charset: @autoclosure () -> String?) throws(Failure) -> Data {
    if marks.contains(where: { data.starts(with: $0.bytes) }) {
      return Data(try text(of: data, charset: nil).utf8)
    }
    // JSON starts with an ASCII character, so the zeros around it give a wide encoding away (RFC 4627 §3).
    let zeros: [Bool] = data.prefix(4).map { $0 == 0 }
    if zeros.prefix(2).contains(true) {
      let width: String = zeros.count(where: { $0 }) == 3 ? "utf-32" : "utf-16"
      return Data(try text(of: data, charset: width).utf8)
    }
    return validUTF8(data) != nil ? data : Data(try text(of: data, charset: charset()).utf8)
  }

  private static func decode(_ data: Data, as label: String) throws(Failure) -> String {
    let charsets: [String] = [supersets[label], label].compactMap { $0 }
    if charsets.first == "utf-8" {
      guard let text: String = validUTF8(data) else {
        throw Failure(reason: "the body is not valid \(label)")
      }
      return text
    }
    let converters: [CharsetConverter] = charsets.compactMap(CharsetConverter.init)
    for converter in converters {
      if let text: String = converter.utf8(of: data).flatMap(validUTF8) { return text }
    }
    guard converters.isEmpty else { throw Failure(reason: "the body is not valid \(label)") }
    // Text in any other encoding is all but never valid UTF-8 by chance.
    guard let text: String = validUTF8(data) else {
      throw Failure(reason: "the charset \(label) is unknown, and the body is not valid utf-8")
    }
    return text
  }

  private static func validUTF8(_ data: Data) -> String? {
    data.withUnsafeBytes { String(validating: $0.bindMemory(to: UInt8.self), as: UTF8.self) }
  }
}
