import Foundation

extension Parameter {
  /// Types each value, and leaves out those that are `nil`.
  package static func members(from values: [String: Any], depth: Int = 0) -> [String: Parameter] {
    values.isEmpty ? [:] : values.compactMapValues { Parameter($0, depth: depth + 1) }
  }

  /// Types `value`, or gives `nil` for an empty optional.
  package init?(_ value: Any, depth: Int = 0) {
    // Types are compared exactly, because casts bridge: an NSNumber of 1 casts to Bool, and true to Int.
    let type = Swift.type(of: value)
    if depth > Self.maxDepth {
      self = .invalid(reason: "it is nested more than \(Self.maxDepth) deep")
    } else if type == String.self, let text = value as? String {
      self = .string(text)
    } else if type == Int.self, let number = value as? Int {
      self = .integer(Int64(number))
    } else if type == Bool.self, let flag = value as? Bool {
      self = .bool(flag)
    } else if type == Double.self, let number = value as? Double {
      self.init(finite: number)
    } else if type == [String].self, depth < Self.maxDepth, let texts = value as? [String] {
      self = .array(texts.map(Parameter.string))
    } else if type == [String: Any].self, let values = value as? [String: Any] {
      self = .object(Self.members(from: values, depth: depth))
    } else if type is any OptionalValue.Type {
      guard let wrapped = (value as? any OptionalValue)?.wrapped else { return nil }
      self.init(wrapped, depth: depth)
    } else if type == AnyHashable.self, let boxed = value as? AnyHashable {
      self.init(boxed.base, depth: depth + 1)
    } else {
      self = Self.scalar(value, of: type) ?? Self.container(value, depth: depth) ?? Self.unsupported(type)
    }
  }

  private init(finite number: Double) {
    self = number.isFinite ? .double(number) : .invalid(reason: "\(number) is not a finite number")
  }

  private init(integer: some BinaryInteger) {
    self =
      Int64(exactly: integer).map(Self.integer) ?? UInt64(exactly: integer).map(Self.unsigned)
      ?? .invalid(reason: "it does not fit in 64 bits")
  }

  private init(number: NSNumber) {
    if number === NSNumber(value: true) || number === NSNumber(value: false) {
      self = .bool(number.boolValue)
    } else if let decimal = number as? NSDecimalNumber {
      self.init(decimal: decimal.decimalValue)
    } else {
      switch UInt8(bitPattern: Int8(truncatingIfNeeded: number.objCType.pointee)) {
      case UInt8(ascii: "d"): self.init(finite: number.doubleValue)
      case UInt8(ascii: "f"): self.init(float: number.floatValue)
      case UInt8(ascii: "Q"): self.init(integer: number.uint64Value)
      default: self = .integer(number.int64Value)
      }
    }
  }

  /// Going by the text keeps 0.1 from widening to 0.10000000149011612.
  private init(float: some BinaryFloatingPoint) { self.init(finite: Double("\(float)") ?? .nan) }

  private init(decimal: Decimal) {
    self = decimal.isFinite ? .decimal(decimal) : .invalid(reason: "nan is not a finite number")
  }

  private static func scalar(_ value: Any, of type: Any.Type) -> Parameter? {
    if type is NSNumber.Type, let number = value as? NSNumber { return Parameter(number: number) }
    switch value {
    case let integer as any BinaryInteger: return Parameter(integer: integer)
    case let float as any BinaryFloatingPoint: return Parameter(float: float)
    case let text as String: return .string(text)
    case let text as Substring: return .string(String(text))
    case let character as Character: return .string(String(character))
    case let decimal as Decimal: return Parameter(decimal: decimal)
    case let data as Data: return .data(data)
    case let url as URL: return .string(url.absoluteString)
    case let uuid as UUID: return .string(uuid.uuidString)
    case is NSNull: return .null
    case let typed as Parameter: return typed
    default: return nil
    }
  }

  private static func container(_ value: Any, depth: Int) -> Parameter? {
    // In an array a nil keeps its place, since the positions of the others may matter.
    func element(_ value: Any) -> Parameter { Parameter(value, depth: depth + 1) ?? .null }
    switch value {
    case let values as [String: Any]: return .object(members(from: values, depth: depth))
    case let values as [Any]: return .array(values.map(element))
    case let set as any SetValue:
      return .array(set.members.map(element).sorted { $0.text ?? "" < $1.text ?? "" })
    case let named as any RawRepresentable: return element(named.rawValue)
    default: return nil
    }
  }

  private static func unsupported(_ type: Any.Type) -> Parameter {
    let advice =
      type == Date.self
      ? "format the date as the server expects"
      : "use strings, numbers, Booleans, arrays and dictionaries, or an .encodable body"
    return .invalid(reason: "it is a \(type); \(advice)")
  }
}

private protocol OptionalValue {
  var wrapped: Any? { get }
}

extension Optional: OptionalValue {
  fileprivate var wrapped: Any? { map { $0 } }
}

private protocol SetValue {
  var members: [Any] { get }
}

extension Set: SetValue {
  fileprivate var members: [Any] { map { $0 } }
}
