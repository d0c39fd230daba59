import Foundation

/// Writes `name=value` pairs for a query or a form, escaped by RFC 3986 and sorted by name.
///
/// A nested dictionary becomes `a[b]=1`, and a null is left out.
public struct FormURLEncoder: ParameterEncoding, TreeEncoding {
  /// How an array is written.
  public enum ArrayStyle: Sendable {
    /// `a[]=1&a[]=2`. Arrays and dictionaries inside an array get an index, or they would run together.
    case brackets
    /// `a=1&a=2`.
    case repeated
    /// `a[0]=1&a[1]=2`.
    case indexed
  }

  /// How a Boolean is written.
  public enum BoolStyle: Sendable {
    /// `true` and `false`.
    case literal
    /// `1` and `0`.
    case numeric
  }

  private let arrayStyle: ArrayStyle
  private let boolStyle: BoolStyle

  /// Creates an encoder.
  public init(arrayStyle: ArrayStyle = .brackets, boolStyle: BoolStyle = .literal) {
    self.arrayStyle = arrayStyle
    self.boolStyle = boolStyle
  }

  /// The pairs, joined by `&`.
  public func encode(parameters: [String: Any]) throws -> Data? {
    try encode(tree: Parameter.members(from: parameters))
  }

  package func encode(checked members: [String: Parameter]) -> Data {
    let pairs = fields(of: members).map {
      PercentEncoding.escape($0.name.utf8) + "=" + PercentEncoding.escape($0.value)
    }
    return Data(pairs.joined(separator: "&").utf8)
  }

  /// A flat list of names and unescaped values.
  package func fields(of members: [String: Parameter]) -> [(name: String, value: Data)] {
    members.sortedByName.flatMap { fields(of: $0.value, named: $0.key) }
  }

  private func fields(of value: Parameter, named name: String) -> [(name: String, value: Data)] {
    switch value {
    case .object(let members):
      members.sortedByName.flatMap { fields(of: $0.value, named: "\(name)[\($0.key)]") }
    case .array(let elements):
      elements.enumerated().flatMap { fields(of: $1, named: name + suffix(for: $1, at: $0)) }
    case .data(let bytes): [(name, bytes)]
    case .bool(let flag) where boolStyle == .numeric: [(name, Data((flag ? "1" : "0").utf8))]
    default: value.text.map { [(name, Data($0.utf8))] } ?? []
    }
  }

  private func suffix(for element: Parameter, at index: Int) -> String {
    switch (element, arrayStyle) {
    case (.array, _), (.object, _), (_, .indexed): "[\(index)]"
    case (_, .brackets): "[]"
    case (_, .repeated): ""
    }
  }
}
