import Foundation

/// Where a request's time went, in seconds, and what it moved. A step that did not happen is 0.
public struct Metrics: Sendable, Equatable {
  /// Waiting for middleware, a slot and a connection.
  public var queue: TimeInterval = 0

  /// Looking up the host.
  public var dns: TimeInterval = 0

  /// Opening the connection.
  public var connect: TimeInterval = 0

  /// The TLS handshake.
  public var tls: TimeInterval = 0

  /// From the end of the wait to the reply's first byte.
  public var firstByte: TimeInterval = 0

  /// From the end of the wait to the reply's last byte, or to its headers if it is streamed.
  public var total: TimeInterval = 0

  /// The size of the request's body.
  public var bytesSent: Int64 = 0

  /// The size of the reply's body before decompression.
  public var bytesReceived: Int64 = 0

  /// `HTTP/1.0`, `HTTP/1.1` or `HTTP/2`; `nil` if the reply did not come over a network.
  public var httpVersion: String?

  /// Whether the connection was already open.
  public var isReusedConnection: Bool = false

  /// How many tries the retry policy has made, this one included.
  public var attempts: Int = 1

  /// Creates metrics with everything at zero.
  public init() {}
}
