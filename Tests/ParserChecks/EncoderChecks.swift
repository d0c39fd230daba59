import Foundation
import Malibu

/// Each encoder's output is read back by code that shares nothing with it.
extension ParserCheck {
  private static let texts = ["a b|1+1=2&c|é\"\\|\r\n--x\0%41|k|😀\u{2028}"]

  /// Names and values, taken in turn from between the bars.
  private static func fields(in data: Data) -> [String: String] {
    let pieces = data.text.pieces(separatedBy: "|")
    return Dictionary(
      stride(from: 1, to: pieces.count, by: 2).map { ("k" + pieces[$0 - 1], "v" + pieces[$0]) }
    ) { $1 }
  }

  static let json = ParserCheck("json", samples: texts) { data in
    struct Document: Codable, Equatable {
      let texts: [[String: String]]
      let whole: Int64
      let fraction: Double
    }
    let bits = data.reduce(UInt64(1)) { $0 &* 0x9E37_79B9_7F4A_7C15 &+ UInt64($1) }
    let document = Document(
      texts: [fields(in: data)], whole: Int64(bitPattern: bits), fraction: Double(bitPattern: bits))
    guard document.fraction.isNormal else { return false }
    let body = try JsonEncoder().encode(parameters: [
      "texts": document.texts, "whole": document.whole, "fraction": document.fraction,
    ])
    try require(
      try JSONDecoder().decode(Document.self, from: body ?? Data()) == document,
      "Foundation reads the same values")
    return true
  }

  static let forms = ParserCheck("forms", samples: texts) { data in
    let fields = fields(in: data)
    guard !fields.isEmpty, let form = try FormURLEncoder().encode(parameters: fields)?.text else {
      return false
    }
    let items = URLComponents(string: "?" + form.replacingOccurrences(of: "+", with: "%20"))?.queryItems ?? []
    try require(
      items.count == fields.count && items.allSatisfy { fields[$0.name] == $0.value },
      "Foundation reads the same values")
    return true
  }

  static let multipart = ParserCheck("multipart", samples: texts) { data in
    let fields = fields(in: data)
    guard !fields.isEmpty, let body = try MultipartFormEncoder().encode(parameters: fields) else {
      return false
    }
    let boundary = Data("\r\n".utf8) + body.prefix { $0 != 13 }
    var values: [Data] = []
    for part in Array(Data("\r\n".utf8) + body).split(separator: Array(boundary)).dropLast() {
      guard let gap = part.firstRange(of: Array("\r\n\r\n".utf8)) else { continue }
      let head = part[..<gap.lowerBound].dropFirst(2)
      try require(!head.contains(10) && head.count { $0 == 0x22 } == 2, "a name stays in its quotes")
      values.append(Data(part[gap.upperBound...]))
    }
    try require(
      values.count == fields.count && Set(values) == Set(fields.values.map { Data($0.utf8) }),
      "each value is a part")
    return true
  }
}
