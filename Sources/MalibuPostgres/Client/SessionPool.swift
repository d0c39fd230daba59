import Foundation

/// A few connections, made when they are first needed.
final class SessionPool: Sendable {
  static let size: Int = 3
  private static let patience: TimeInterval = 30

  private struct State {
    var idle: [Session] = []
    /// After an attempt to connect that took long to fail, those who have queued behind it get its error.
    var outage: (error: any Error, end: Instant)?
  }

  private let url: String
  private let permits = DispatchSemaphore(value: SessionPool.size)
  private let state = Locked(State())

  init(url: String) { self.url = url }

  /// A connection that is not one of the pool's.
  func connect() throws -> Session {
    let start: Instant = .now
    if let outage = state.withLock({ $0.outage }), start < outage.end { throw outage.error }
    do {
      return try Session(url: url)
    } catch {
      if .now - start > 2 { state.withLock { $0.outage = (error, .now + 1) } }
      throw error
    }
  }

  /// Lends a connection to `body`, and rolls back a transaction that it leaves open.
  func withSession<Value>(_ body: (Session) throws -> Value) throws -> Value {
    guard permits.wait(timeout: .now() + Self.patience) == .success else {
      throw NetworkError.postgres("all \(Self.size) connections to PostgreSQL have been busy for too long")
    }
    defer { permits.signal() }
    let session = try state.withLock { $0.idle.popLast() } ?? connect()
    defer {
      if session.isInTransaction { _ = try? session.run([Query("ROLLBACK")]) }
      // What has ended one connection has usually ended the others too.
      state.withLock { $0.idle = session.isReusable ? $0.idle + [session] : [] }
    }
    return try body(session)
  }
}
