/// Which version of HTTP a client speaks.
public struct HTTPVersionPolicy: Hashable, Sendable, CustomStringConvertible {
  /// The policy's name.
  public let description: String

  /// HTTP/1.1, because libcurl can report an HTTP/2 body that was cut short as whole.
  public static let automatic = HTTPVersionPolicy(description: "automatic")

  /// Always HTTP/1.1.
  public static let http1 = HTTPVersionPolicy(description: "http1")

  /// HTTP/2 where a server offers it over TLS. A body with no `Content-Length` may then be cut short unnoticed.
  public static let http2 = HTTPVersionPolicy(description: "http2")

  /// As ``http2``, and for `http` URLs too, with no negotiation, so their servers must speak it.
  public static let http2PriorKnowledge = HTTPVersionPolicy(description: "http2PriorKnowledge")

  /// HTTP/3 for `https` URLs where the server answers it, and otherwise as ``http2``, whose limits it shares.
  ///
  /// Requests fail with `.invalidRequest` if libcurl was built without HTTP/3.
  public static let http3 = HTTPVersionPolicy(description: "http3")
}
