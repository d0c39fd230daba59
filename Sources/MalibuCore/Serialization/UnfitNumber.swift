import Foundation

/// A number that its property cannot hold, such as 1.5 for an `Int`.
///
/// `JSONDecoder` reports it as invalid JSON, with no path and no cause. The cause can be caught only from
/// inside the decoder, so a failed body is decoded once more, and the path is found by looking for the number.
struct UnfitNumber<Root: Decodable>: Decodable {
  private var text: String?

  init(from decoder: any Decoder) {
    do {
      _ = try decoder.singleValueContainer().decode(Root.self)
    } catch {
      let cause = "\(error)"
      guard cause.hasPrefix("numberIsNotRepresentable") else { return }
      text = cause.pieces(separatedBy: "\"").dropFirst().first
    }
  }

  /// Names the first few places in `json` that have the number, or gives `nil` for any other error.
  static func summary(of error: DecodingError, in json: Data, decoder: any BodyDecoding) -> String? {
    guard decoder is JSONDecoder, case .dataCorrupted(let context) = error, context.codingPath.isEmpty,
      let text = try? decoder.decode(Self.self, from: json).text, let number = Double(text)
    else { return nil }
    let fault = "the number \(text) does not fit its type"
    let tree = (try? JSONSerialization.jsonObject(with: json)).flatMap { Parameter($0) }
    let places = paths(to: number, in: tree ?? .null, below: "").map { $0.trimmingPrefix(".") }
    guard !places.isEmpty else { return fault }
    return
      "at \(places.prefix(3).joined(separator: " or "))\(places.count > 3 ? " or elsewhere" : ""): \(fault)"
  }

  private static func paths(to number: Double, in node: Parameter, below path: String) -> [String] {
    switch node {
    case .array(let elements):
      elements.enumerated().flatMap { paths(to: number, in: $1, below: "\(path)[\($0)]") }
    case .object(let members):
      members.sortedByName.flatMap { paths(to: number, in: $0.value, below: "\(path).\($0.key)") }
    case .string: []
    default: node.text.flatMap { Double($0) } == number ? [path] : []
    }
  }
}
