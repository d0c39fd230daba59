/// Which version of HTTP a client speaks.
public struct HTTPVersionPolicy: Hashable, Sendable, CustomStringConvertible {
  /// The policy's name.
  public let description: String

  /// HTTP/2 where a server offers it over TLS, and otherwise HTTP/1.1.
  public static let automatic = HTTPVersionPolicy(description: "automatic")

  /// Always HTTP/1.1.
  public static let http1 = HTTPVersionPolicy(description: "http1")

  /// HTTP/2 for `http` URLs too, with no negotiation, so their servers must speak it. `https` is as in
  /// ``automatic``.
  public static let http2PriorKnowledge = HTTPVersionPolicy(description: "http2PriorKnowledge")
}
