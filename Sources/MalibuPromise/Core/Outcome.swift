/// How a promise settled, with the type of its value hidden.
///
/// Generic code that is not specialised looks up type metadata at almost every step, which would be most of
/// the cost of a link. So only `Promise` itself knows the type, and everything beneath it handles this.
enum Outcome: Sendable {
  case success(any AnyObject & Sendable)
  case failure(any Error)

  private final class Box<Value: Sendable>: Sendable {
    let value: Value

    init(_ value: Value) { self.value = value }
  }

  static let cancelled: Outcome = .failure(CancellationError())

  init<Value: Sendable>(value: Value) {
    self = .success(Box(value))
  }

  var error: (any Error)? {
    if case .failure(let error) = self { error } else { nil }
  }

  var isCancellation: Bool {
    if case .failure(let error) = self { error is CancellationError } else { false }
  }

  /// Gives the value or throws the error. `type` must be the `Value` of the promise that this came from.
  func get<Value: Sendable>(as type: Value.Type) throws -> Value {
    switch self {
    case .success(let box): unsafeDowncast(box, to: Box<Value>.self).value
    case .failure(let error): throw error
    }
  }

  func result<Value: Sendable>(of type: Value.Type) -> Result<Value, any Error> {
    Result { try get(as: type) }
  }
}
