import Foundation

extension LoopbackServer {
  /// An address at which a server is down.
  ///
  /// The port refuses connections, and the system hands it to nobody else for as long as this object lives.
  /// A server can be started on it, stopped, and started again:
  ///
  /// ```swift
  /// let address = try LoopbackServer.ReservedPort()
  /// // Requests to address.url are refused.
  /// let server = try LoopbackServer(port: address.port) { _ in .status(201) }
  /// ```
  public final class ReservedPort: Sendable {
    /// The address, such as `http://127.0.0.1:40123`, with no final slash.
    public let url: URL
    /// The port that is held.
    public let port: UInt16

    /// Bound, which holds the port, but not listening, which lets a listener share it.
    private let bound: BoundSocket

    /// Reserves a free port.
    public init() throws {
      bound = try BoundSocket(port: 0)
      url = bound.url
      port = bound.port
    }

    deinit { bound.socket.close() }

    /// Whether a server listens on the port. Binding tells without a connection that the server would see.
    package var hasListener: Bool {
      guard let probe = try? BoundSocket(port: port) else { return true }
      probe.socket.close()
      return false
    }
  }
}
