import Foundation

extension Response {
  /// The body as a model, whatever the status, so it also reads the body of a ``NetworkError``'s response.
  /// - Parameters:
  ///   - type: The model. If it is optional an empty body gives `nil`, and otherwise `.emptyBody`.
  ///   - decoder: Replaces the client's decoder.
  ///   - rootKeys: The keys that lead from the top of the body down to the model.
  /// - Returns: The model.
  /// - Throws: A ``NetworkError`` that names the failing key.
  public func decode<Model: Decodable>(
    using type: Model.Type, decoder: (any BodyDecoding)? = nil, rootKeys: [String] = []
  ) throws -> Model {
    let decoder = decoder ?? client.decoder
    let isJSON = decoder is JSONDecoder || headers.mediaType?.isJSON == true
    if isJSON ? TextDecoder.isEmpty(data) : data.isEmpty {
      guard
        let absent = (Model.self as? any ExpressibleByNilLiteral.Type)?.init(nilLiteral: ()) as? Model
      else { throw emptyBodyError }
      return absent
    }
    // Another decoder may read a binary format that the server has mislabelled.
    let body = decoder is JSONDecoder ? try jsonData() : (isJSON ? try? jsonData() : nil) ?? data
    return try RootKey.$path.withValue(rootKeys) {
      try rootKeys.isEmpty
        ? decode(Model.self, reportedAs: Model.self, from: body, with: decoder)
        : decode(Envelope<Model>.self, reportedAs: Model.self, from: body, with: decoder).model
    }
  }

  private func decode<Root: Decodable>(
    _ root: Root.Type, reportedAs model: Any.Type, from body: Data, with decoder: any BodyDecoding
  ) throws -> Root {
    do {
      return try decoder.decode(root, from: body)
    } catch let error as DecodingError {
      let summary =
        UnrepresentableNumber<Root>.summary(of: error, in: body, decoder: decoder)
        ?? error.summary(ofJSON: decoder is JSONDecoder ? body : nil)
      throw decodingError("cannot decode \(model): \(summary)", cause: error)
    }
  }
}

private struct RootKey: CodingKey {
  /// Passed to `Envelope.init(from:)` as a task-local, because the decoder and its `userInfo` may be shared.
  @TaskLocal static var path: [String] = []

  let stringValue: String
  var intValue: Int? { nil }

  init(stringValue: String) { self.stringValue = stringValue }
  init?(intValue: Int) { nil }

  /// The container's key for `name`, which a decoder's key strategy may have converted from snake case.
  init(_ name: String, in container: KeyedDecodingContainer<RootKey>) {
    func letters(_ name: String) -> String { name.lowercased().filter { $0 != "_" } }
    func camelCase(_ key: RootKey) -> Bool { letters(key.stringValue) == letters(name) }
    self.init(stringValue: name)
    if name.contains("_"), !container.contains(self) {
      self = container.allKeys.first(where: camelCase) ?? self
    }
  }
}

/// Decodes the model that is nested under `RootKey.path`, without parsing the body twice.
private struct Envelope<Model: Decodable>: Decodable {
  let model: Model

  init(from decoder: any Decoder) throws {
    var container = try decoder.container(keyedBy: RootKey.self)
    for name in RootKey.path.dropLast() {
      container = try container.nestedContainer(keyedBy: RootKey.self, forKey: RootKey(name, in: container))
    }
    model = try container.decode(Model.self, forKey: RootKey(RootKey.path.last ?? "", in: container))
  }
}

extension DecodingError {
  /// What is wrong and where, with the path written as `data.authors[2].name`.
  package func summary(ofJSON json: Data?) -> String {
    // On Linux, JSONDecoder does not say where the syntax is wrong, and JSONSerialization does.
    guard case .dataCorrupted(let context) = self, context.codingPath.isEmpty,
      Self.detail(of: context.underlyingError).isEmpty,
      let json,
      case .failure(let error) = Result(catching: {
        try JSONSerialization.jsonObject(with: json, options: .fragmentsAllowed)
      })
    else { return summary }
    return summary + Self.detail(of: error)
  }

  private var summary: String {
    switch self {
    case .keyNotFound(let key, let context): "the key \(Self.path(context.codingPath + [key])) is missing"
    case .valueNotFound(let type, let context): "\(Self.path(context.codingPath)) is null, not \(type)"
    case .typeMismatch(_, let context), .dataCorrupted(let context):
      "at \(Self.path(context.codingPath)): \(context.debugDescription)"
        + Self.detail(of: context.underlyingError)
    @unknown default: "\(self)"
    }
  }

  private static func path(_ keys: [any CodingKey]) -> String {
    let steps = keys.map { key in key.intValue.map { "[\($0)]" } ?? ".\(key.stringValue)" }.joined()
    return keys.isEmpty ? "the top level" : String(steps.trimmingPrefix("."))
  }

  private static func detail(of error: (any Error)?) -> String {
    let cause = error.map { $0 as NSError }
    return (cause?.userInfo[NSDebugDescriptionErrorKey] as? String).map { " " + $0 } ?? ""
  }
}

/// Explains a decoding failure caused by a number that its property cannot hold, such as 1.5 for an `Int`.
///
/// `JSONDecoder` reports it as invalid JSON, with no path and no cause. The cause can be caught only from
/// inside the decoder, so a failed body is decoded once more, and the path is found by looking for the
/// number.
private struct UnrepresentableNumber<Root: Decodable>: Decodable {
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

  /// Names the first few paths in `json` that have the number, or gives `nil` for any other error.
  static func summary(of error: DecodingError, in json: Data, decoder: any BodyDecoding) -> String? {
    guard decoder is JSONDecoder, case .dataCorrupted(let context) = error, context.codingPath.isEmpty,
      let text = try? decoder.decode(Self.self, from: json).text, let number = Double(text)
    else { return nil }
    let fault = "the number \(text) does not fit its type"
    let tree = (try? JSONSerialization.jsonObject(with: json)).flatMap { Parameter($0) }
    let locations = paths(to: number, in: tree ?? .null, below: "").map { $0.trimmingPrefix(".") }
    guard !locations.isEmpty else { return fault }
    let rest = locations.count > 3 ? " or elsewhere" : ""
    return "at \(locations.prefix(3).joined(separator: " or "))\(rest): \(fault)"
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
