import Foundation
import MalibuCore

extension RequestArchive {
  /// A parameter as an object whose one key is its type; a null has no key.
  ///
  /// Fractions are text, so that no JSON library rounds them.
  struct Value: Codable {
    private var bool: Bool?
    private var int: Int64?
    private var uint: UInt64?
    private var double: String?
    private var decimal: String?
    private var string: String?
    private var data: Data?
    private var array: [Value]?
    private var object: [String: Value]?

    /// An invalid parameter never gets here: its request is refused before it is stored.
    init(_ parameter: Parameter) {
      switch parameter {
      case .null, .invalid: break
      case .bool(let value): bool = value
      case .integer(let value): int = value
      case .unsigned(let value): uint = value
      case .double: double = parameter.text
      case .decimal: decimal = parameter.text
      case .string(let value): string = value
      case .data(let value): data = value
      case .array(let elements): array = elements.map(Value.init)
      case .object(let members): object = members.mapValues(Value.init)
      }
    }

    func parameter() throws -> Parameter {
      if let array { return .array(try array.map { try $0.parameter() }) }
      if let object { return .object(try object.mapValues { try $0.parameter() }) }
      if let double {
        guard let number = Double(double), number.isFinite else { throw Unreadable() }
        return .double(number)
      }
      if let decimal {
        guard let number = Decimal(string: decimal) else { throw Unreadable() }
        return .decimal(number)
      }
      if let string { return .string(string) }
      if let data { return .data(data) }
      if let bool { return .bool(bool) }
      return int.map(Parameter.integer) ?? uint.map(Parameter.unsigned) ?? .null
    }
  }
}
