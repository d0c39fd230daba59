import Foundation

extension Token {
  /// The names in a token endpoint's reply. A decoder that converts from snake case gives ``CodingKeys`` instead.
  private enum ReplyKeys: String, CodingKey {
    case accessToken = "access_token"
    case refreshToken = "refresh_token"
    case tokenType = "token_type"
    case expiresIn = "expires_in"
    case convertedExpiresIn = "expiresIn"
    case scope
  }

  /// Reads an OAuth 2 token endpoint's response, in JSON or as a form. Its lifetime counts from the client's now.
  /// - Throws: `.unacceptableStatusCode` for an error, even in a 200, and `.decoding` if there is no token.
  public init(response: Response) throws {
    self = try TokenReply(response, asked: response.client.clock.now).token()
  }

  /// Reads an encoded token, or a token endpoint's reply, whose `expires_in` then counts from the system's now.
  public init(from decoder: any Decoder) throws {
    let own = try decoder.container(keyedBy: CodingKeys.self)
    let reply = try decoder.container(keyedBy: ReplyKeys.self)
    let lifetimeKey = [ReplyKeys.expiresIn, .convertedExpiresIn].first(where: reply.contains)
    let expiry = try lifetimeKey.flatMap { try Self.expiry(at: $0, in: reply) }
    let hasReplyNames = !own.contains(.accessToken) && reply.contains(.accessToken)
    func text(_ name: ReplyKeys, or ownName: CodingKeys) throws -> String? {
      guard hasReplyNames else { return try own.decodeIfPresent(String.self, forKey: ownName) }
      return try reply.decodeIfPresent(String.self, forKey: name)
    }
    let refreshToken = try text(.refreshToken, or: .refreshToken)
    let type = try text(.tokenType, or: .tokenType)
    // An encoded token always has a type, and never a lifetime or a scope.
    let isReply = hasReplyNames || type == nil || lifetimeKey != nil || reply.contains(.scope)
    self.init(
      accessToken: try hasReplyNames
        ? reply.decode(String.self, forKey: .accessToken) : own.decode(String.self, forKey: .accessToken),
      refreshToken: refreshToken == "" ? nil : refreshToken,
      // Beside a lifetime, an `expires_at` is in the provider's format and by the provider's clock.
      expiresAt: try expiry ?? (hasReplyNames ? nil : own.decodeIfPresent(Date.self, forKey: .expiresAt)),
      tokenType: isReply ? TokenReply.scheme(for: type) : type ?? "")
    lineage = try own.decodeIfPresent(String.self, forKey: .lineage)
    audience = try own.decodeIfPresent(String.self, forKey: .audience)
  }

  /// A lifetime of zero or less is how some servers say that the token does not expire.
  private static func expiry(at key: ReplyKeys, in reply: KeyedDecodingContainer<ReplyKeys>) throws -> Date? {
    guard try !reply.decodeNil(forKey: key) else { return nil }
    let number = try? reply.decode(TimeInterval.self, forKey: key)
    guard let seconds = try number ?? TimeInterval(reply.decode(String.self, forKey: key)), seconds.isFinite
    else {
      throw DecodingError.dataCorruptedError(
        forKey: key, in: reply, debugDescription: "The lifetime is not a number of seconds.")
    }
    return seconds > 0 ? Date() + seconds : nil
  }
}
