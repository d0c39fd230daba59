import Foundation

/// A parameter with its type known, which `Any` cannot promise across threads or on disk.
package enum Parameter: Hashable, Sendable {
  case null
  case bool(Bool)
  case integer(Int64)
  case unsigned(UInt64)
  case double(Double)
  case decimal(Decimal)
  case string(String)
  case data(Data)
  case array([Parameter])
  case object([String: Parameter])
  /// Making a request cannot throw, so the reason waits here until the request is encoded.
  case invalid(reason: String)
  /// Stands for a whole value that is nested deeper than ``maxDepth``, and is refused as `invalid` is.
  case tooDeep(DeepValue)

  /// Deep enough for any real document, and shallow enough for the recursion on a small stack.
  package static let maxDepth: Int = 128

  /// The value as a plain Swift type.
  package var nativeValue: any Sendable {
    switch self {
    case .null: NSNull()
    case .bool(let value): value
    case .integer(let value): Int(exactly: value).map { $0 as any Sendable } ?? value
    case .unsigned(let value): value
    case .double(let value): value
    case .decimal(let value): value
    case .string(let value): value
    case .data(let value): value
    case .array(let elements): elements.map(\.nativeValue)
    case .object(let members): members.mapValues(\.nativeValue)
    case .invalid, .tooDeep: self
    }
  }

  /// The value's text, if it is a string, number or Boolean.
  package var text: String? {
    switch self {
    case .bool(let value): String(value)
    case .integer(let value): String(value)
    case .unsigned(let value): String(value)
    case .double(let value): String(value)
    case .decimal(let value): value.description
    case .string(let value): value
    case .null, .data, .array, .object, .invalid, .tooDeep: nil
    }
  }

  /// Throws for the first value that cannot be encoded, and names its key.
  package func check(key: @autoclosure () -> String = "") throws {
    guard !isValid else { return }
    switch self {
    case .invalid(let reason): throw Self.failure(key: key(), reason: reason)
    case .tooDeep(let value):
      throw Self.failure(key: key(), reason: "it is nested more than \(Self.maxDepth) deep", cause: value)
    case .array(let elements):
      for (index, element) in elements.enumerated() { try element.check(key: "\(key())[\(index)]") }
    case .object(let members):
      for (name, member) in members.sortedByName { try member.check(key: Self.key(name, in: key())) }
    default: break
    }
  }

  private var isValid: Bool {
    switch self {
    case .invalid, .tooDeep: false
    case .array(let elements): elements.allSatisfy(\.isValid)
    case .object(let members): members.values.allSatisfy(\.isValid)
    default: true
    }
  }

  static func key(_ name: String, in parent: String) -> String {
    parent.isEmpty ? name : "\(parent)[\(name)]"
  }

  static func failure(key: String, reason: String, cause: (any Error)? = nil) -> NetworkError {
    NetworkError(
      kind: .invalidRequest, reason: "the parameter \"\(key)\" cannot be encoded: \(reason)",
      underlyingError: cause)
  }
}

extension [String: Parameter] {
  package var sortedByName: [(key: String, value: Parameter)] { sorted { $0.key < $1.key } }
}
