import Foundation
import MalibuCore

extension RequestArchive {
  /// A parameter as a JSON object whose one key is its type; a null has no key.
  ///
  /// Fractions are stored as text, so that no JSON library rounds them. Scalars are coded in functions of their
  /// own, which keeps the recursive frames small enough for the deepest parameters on a small stack.
  struct Value: Codable {
    private enum Key: String, CodingKey {
      case bool, int, uint, double, decimal, string, data, array, object
    }

    let parameter: Parameter

    init(_ parameter: Parameter) { self.parameter = parameter }

    init(from decoder: any Decoder) throws {
      let container = try decoder.container(keyedBy: Key.self)
      if let elements = try container.decodeIfPresent([Value].self, forKey: .array) {
        parameter = .array(elements.map(\.parameter))
      } else if let members = try container.decodeIfPresent([String: Value].self, forKey: .object) {
        parameter = .object(members.mapValues(\.parameter))
      } else {
        parameter = try Self.scalar(in: container)
      }
    }

    func encode(to encoder: any Encoder) throws {
      var container = encoder.container(keyedBy: Key.self)
      switch parameter {
      case .array(let elements): try container.encode(elements.map(Value.init), forKey: .array)
      case .object(let members): try container.encode(members.mapValues(Value.init), forKey: .object)
      default: try encodeScalar(to: &container)
      }
    }

    private static func scalar(in container: KeyedDecodingContainer<Key>) throws -> Parameter {
      if let text = try container.decodeIfPresent(String.self, forKey: .double) {
        guard let number = Double(text), number.isFinite else { throw Unreadable() }
        return .double(number)
      }
      if let text = try container.decodeIfPresent(String.self, forKey: .decimal) {
        guard let number = Decimal(string: text) else { throw Unreadable() }
        return .decimal(number)
      }
      if let text = try container.decodeIfPresent(String.self, forKey: .string) { return .string(text) }
      if let data = try container.decodeIfPresent(Data.self, forKey: .data) { return .data(data) }
      if let flag = try container.decodeIfPresent(Bool.self, forKey: .bool) { return .bool(flag) }
      if let number = try container.decodeIfPresent(Int64.self, forKey: .int) { return .integer(number) }
      return try container.decodeIfPresent(UInt64.self, forKey: .uint).map(Parameter.unsigned) ?? .null
    }

    /// An invalid parameter never gets here, because its request is refused before it is stored.
    private func encodeScalar(to container: inout KeyedEncodingContainer<Key>) throws {
      switch parameter {
      case .bool(let value): try container.encode(value, forKey: .bool)
      case .integer(let value): try container.encode(value, forKey: .int)
      case .unsigned(let value): try container.encode(value, forKey: .uint)
      case .double: try container.encode(parameter.text, forKey: .double)
      case .decimal: try container.encode(parameter.text, forKey: .decimal)
      case .string(let value): try container.encode(value, forKey: .string)
      case .data(let value): try container.encode(value, forKey: .data)
      case .null, .array, .object, .invalid, .tooDeep: break
      }
    }
  }
}
