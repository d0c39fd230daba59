import Foundation

extension Token {
  /// The names in a token endpoint's reply. A decoder that converts from snake case gives ``CodingKeys`` instead.
  private enum ReplyKeys: String, CodingKey {
    case accessToken = "access_token"
    case refreshToken = "refresh_token"
    case tokenType = "token_type"
    case expiresIn = "expires_in"
    case convertedExpiresIn = "expiresIn"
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
    if !own.contains(.accessToken), reply.contains(.accessToken) {
      let refreshToken = try reply.decodeIfPresent(String.self, forKey: .refreshToken)
      self.init(
        accessToken: try reply.decode(String.self, forKey: .accessToken),
        refreshToken: refreshToken == "" ? nil : refreshToken, expiresAt: expiry,
        tokenType: TokenReply.scheme(for: try reply.decodeIfPresent(String.self, forKey: .tokenType)))
      return
    }
    self.init(
      accessToken: try own.decode(String.self, forKey: .accessToken),
      refreshToken: try own.decodeIfPresent(String.self, forKey: .refreshToken),
      // Beside a lifetime, an `expires_at` is in the provider's format and by the provider's clock.
      expiresAt: try expiry ?? own.decodeIfPresent(Date.self, forKey: .expiresAt),
      tokenType: try own.decode(String.self, forKey: .tokenType))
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
