import Foundation
import Malibu

/// What tells one recorded request from another, whatever the order and spelling of its parameters.
struct RequestOutline: Sendable {
  let method: String
  let url: HTTPURL
  private let path: Parameter
  private let query: Parameter
  /// `nil` if it is not known, or differs each time, as a multipart form's boundary does.
  private let body: Parameter?

  init(method: String, url: HTTPURL, body: String?, type: String?) {
    self.method = method
    self.url = url
    path = .array(url.path.pieces(separatedBy: "/").map { .string(PercentEncoding.unescape($0)) })
    query = Self.fields(in: url.query ?? "")
    let type = type.flatMap(MediaType.init)
    self.body = body.flatMap { text in
      if type?.type == "multipart" { return nil }
      if type?.isForm == true { return Self.fields(in: text) }
      return (try? JSONSerialization.jsonObject(with: Data(text.utf8))).flatMap { Parameter($0) }
        ?? .string(text)
    }
  }

  /// The parts in which `sent` is not this recorded request, the most telling first.
  func differences(from sent: RequestOutline, comparingBodies: Bool) -> [String] {
    let parts: [(name: String, isSame: Bool)] = [
      ("path", Self.matches(path, sent.path)), ("method", method == sent.method),
      ("origin", url.origin == sent.url.origin), ("query", Self.matches(query, sent.query)),
      ("body", !comparingBodies || body.map { Self.matches($0, sent.body ?? .string("")) } ?? true),
    ]
    return parts.filter { !$0.isSame }.map(\.name)
  }

  /// A value that was masked stands for any.
  private static func matches(_ recorded: Parameter, _ sent: Parameter) -> Bool {
    switch (recorded, sent) {
    case (.string(let text), _) where text.contains(Redaction.mask): true
    case (.array(let left), .array(let right)): left.elementsEqual(right, by: matches)
    case (.object(let left), .object(let right)):
      left.count == right.count
        && left.allSatisfy { name, value in right[name].map { matches(value, $0) } ?? false }
    default: recorded == sent
    }
  }

  private static func fields(in form: String) -> Parameter {
    let pairs = HAR.Pair.pairs(in: form)
    return .object(Dictionary(grouping: pairs, by: \.name).mapValues { .array($0.map { .string($0.value) }) })
  }
}

extension HAR.Pair {
  static func pairs(in form: String) -> [HAR.Pair] {
    form.replacingOccurrences(of: "+", with: " ").pieces(separatedBy: "&").filter { !$0.isEmpty }.map {
      pair in
      let (name, value) = pair.cut(at: "=")
      return HAR.Pair(name: PercentEncoding.unescape(name), value: PercentEncoding.unescape(value ?? ""))
    }
  }
}
