/// Names a value in a request's ``Request/Context``.
///
///     enum Tenant: RequestContextKey { typealias Value = String }
///     request.context[Tenant.self] = "acme"
public protocol RequestContextKey {
  /// The type of the value.
  associatedtype Value: Sendable
}

extension Request {
  /// Values of your own that go with a request to its hooks, interceptors and response. They are never sent
  /// or stored.
  public struct Context: Sendable {
    private(set) var values: [ObjectIdentifier: any Sendable] = [:]

    /// Creates an empty context.
    public init() {}

    /// The value for `key`, or `nil` if there is none.
    public subscript<Key: RequestContextKey>(key: Key.Type) -> Key.Value? {
      get { values[ObjectIdentifier(key)].flatMap { $0 as? Key.Value } }
      set { values[ObjectIdentifier(key)] = newValue.map { $0 } }
    }

    package var isEmpty: Bool { values.isEmpty }

    /// Adds the values of `other` for the keys that have none here.
    package mutating func inherit(from other: Context) { values.merge(other.values) { own, _ in own } }
  }
}
