/// A user name and password. Printing it does not show the password.
public struct Credential: Sendable, Equatable, CustomStringConvertible, CustomReflectable {
  /// The user name.
  public let username: String

  /// The password.
  public let password: String

  /// Creates a credential.
  public init(username: String, password: String) {
    self.username = username
    self.password = password
  }

  /// The user name alone.
  public var description: String { "Credential(\(username))" }

  /// The user name alone.
  public var customMirror: Mirror { Mirror(self, children: ["username": username]) }
}
