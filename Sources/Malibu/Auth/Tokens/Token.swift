import Foundation

/// An access token, and what is needed to renew it. Printing it shows neither secret.
public struct Token: Sendable, Equatable, Codable {
  /// Users' token stores hold these names.
  enum CodingKeys: CodingKey {
    case accessToken, refreshToken, expiresAt, tokenType, lineage, audience
  }

  /// What requests are signed with.
  public var accessToken: String

  /// What a new access token is asked for with. A refresh that gives none keeps the old one.
  public var refreshToken: String?

  /// When the access token stops working, if that is known.
  public var expiresAt: Date?

  /// The scheme in `Authorization`.
  public var tokenType: String

  /// Passed from each token to the one that renews it, so that a refresh does not change the account.
  var lineage: String?

  /// Stands for the server environment that it is for, while it is in a service locator's store.
  var audience: String?

  /// Creates a token.
  public init(
    accessToken: String, refreshToken: String? = nil, expiresAt: Date? = nil, tokenType: String = "Bearer"
  ) {
    self.accessToken = accessToken
    self.refreshToken = refreshToken
    self.expiresAt = expiresAt
    self.tokenType = tokenType
  }

  var authorization: String { "\(tokenType) \(accessToken)" }

  func isExpired(at now: Date) -> Bool { expiresAt.map { $0 <= now } ?? false }

  /// Unlike `==` it leaves out the expiry, which a store may round.
  func hasSecrets(of other: Token?) -> Bool {
    accessToken == other?.accessToken && refreshToken == other?.refreshToken
  }

  /// Whether the two sign, renew and expire alike.
  public static func == (lhs: Token, rhs: Token) -> Bool {
    (lhs.accessToken, lhs.refreshToken, lhs.expiresAt, lhs.tokenType)
      == (rhs.accessToken, rhs.refreshToken, rhs.expiresAt, rhs.tokenType)
  }
}

extension Token: CustomStringConvertible, CustomReflectable {
  /// The token's type alone.
  public var description: String { "Token(\(tokenType))" }

  /// The type and the expiry.
  public var customMirror: Mirror {
    Mirror(self, children: ["tokenType": tokenType, "expiresAt": expiresAt as Any])
  }
}
