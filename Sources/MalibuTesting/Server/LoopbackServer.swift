import Foundation
import MalibuPromise

/// An HTTP/1.1 server on 127.0.0.1 that answers as a test tells it to, badly if need be.
///
/// ```swift
/// let server = try LoopbackServer { request in
///   request.path == "/books" ? .json("[]") : .status(404)
/// }
/// defer { server.stop() }
/// ```
///
/// Each connection has a thread of its own, so the server keeps answering when Dispatch and Swift concurrency
/// have none to spare. The server stops when it is released: keep it alive for as long as it is needed.
public final class LoopbackServer: Sendable {
  /// Chooses the reply to a request. It runs on the connection's thread; an error becomes a 500.
  public typealias Handler = @Sendable (Request) throws -> Reply

  /// The server's address, such as `http://127.0.0.1:40123`, with no final slash.
  public let url: URL
  /// The port that the server listens on.
  public let port: UInt16

  private let journal = Observed(Journal())
  private let listener: Listener

  /// Starts a server that asks `handler` for each reply.
  ///
  /// - Parameters:
  ///   - port: The port to listen on; by default, any free one. See also ``ReservedPort``.
  ///   - handler: Chooses each reply. It may be called on several threads at once.
  /// - Throws: ``Failure`` if the port cannot be listened on.
  public init(port: UInt16 = 0, handler: @escaping Handler) throws {
    listener = try Listener(port: port, journal: journal, handler: handler)
    self.port = listener.port
    url = listener.url
  }

  /// Starts a server that gives `replies` in order, one to a request, and a 500 to any request after that.
  public convenience init(port: UInt16 = 0, replies: [Reply]) throws {
    try self.init(port: port) { request in
      replies.dropFirst(request.number - 1).first ?? .text("The server has no replies left.", status: 500)
    }
  }

  deinit { stop() }

  /// Every request received in full so far, oldest first. Each is recorded before it is answered.
  public var requests: [Request] { journal.value.requests }

  /// How many connections have been accepted so far, closed ones included.
  public var connectionCount: Int { journal.value.connectionCount }

  /// Waits until at least `count` requests have arrived, and returns all that have.
  ///
  /// - Throws: ``Failure`` after `timeout` seconds.
  @discardableResult
  public func waitForRequests(_ count: Int, timeout: TimeInterval = 30) async throws -> [Request] {
    try await journal.wait(for: "\(count) request(s)", timeout: timeout) { $0.requests.count >= count }
    return requests
  }

  /// Waits until the client has closed at least `count` connections, be they idle or in mid-reply.
  ///
  /// - Throws: ``Failure`` after `timeout` seconds.
  public func waitForClientCloses(_ count: Int, timeout: TimeInterval = 30) async throws {
    try await journal.wait(for: "the client to close \(count) connection(s)", timeout: timeout) {
      $0.clientCloseCount >= count
    }
  }

  /// Closes the connections that are between requests, as a server does when its keep-alive time runs out.
  ///
  /// A connection whose reply the client has read in full counts as idle. The close has been sent by the time
  /// this returns.
  ///
  /// - Returns: How many connections were closed.
  @discardableResult
  public func closeIdleConnections() -> Int {
    journal.value.open.values.count { $0.hangUpIfIdle() }
  }

  /// Stops listening, closes every connection and ends the server's threads. A second call does nothing.
  ///
  /// It does not wait for a handler that is still running; that thread ends when the handler returns.
  public func stop() {
    listener.stop()
    let connections = Array(journal.value.open.values)
    for connection in connections { connection.hangUp() }
    for connection in connections { connection.join() }
  }
}

extension LoopbackServer {
  /// A system call that failed, or a wait that ran out of time.
  public struct Failure: Error, CustomStringConvertible {
    /// What went wrong.
    public let description: String
  }
}

/// What a server has seen so far.
struct Journal: Sendable {
  var requests: [LoopbackServer.Request] = []
  var open: [Int: Connection] = [:]
  var connectionCount: Int = 0
  var clientCloseCount: Int = 0
}
