/// Marks the code that a token refresh runs, through its tasks and its promise handlers.
///
/// Its requests skip middleware, the slot and the authenticator, all of which are waiting for it.
final class RefreshScope: Sendable {
  /// Cleared at the end, so that a task which the refresh left running is not exempt for ever.
  private let owner: Locked<ObjectIdentifier?>

  private init(owner: AnyObject) { self.owner = Locked(ObjectIdentifier(owner)) }

  static func run<Value>(for owner: AnyObject, _ body: () async throws -> Value) async rethrows -> Value {
    let scope = RefreshScope(owner: owner)
    defer { scope.owner.withLock { $0 = nil } }
    return try await Ambient.$context.withValue(scope, operation: body)
  }

  static func isActive(for authenticator: (any Authenticator)?) -> Bool {
    guard let scope = Ambient.context as? RefreshScope,
      let authenticator = authenticator as? TokenAuthenticator
    else { return false }
    return scope.owner.value == ObjectIdentifier(authenticator)
  }
}
