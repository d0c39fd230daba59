import Foundation

/// A server's events, across reconnections. Each loop over it has a connection of its own.
public struct EventStream: AsyncSequence, Sendable {
  let request: Request
  let clock: any TimeSource
  /// Sends a request, and needs a 2xx.
  let open: @Sendable (Request) -> Promise<TypedResponse<ByteStream>>
  /// Makes the promise that stands for one loop. Cancelling it ends the loop.
  let makeLifetime: @Sendable () -> Promise<Void>

  /// Prepares a loop. Nothing is sent until its first event is asked for.
  public func makeAsyncIterator() -> AsyncIterator { AsyncIterator(subscription: Subscription(to: self)) }

  /// Reads an ``EventStream``.
  public struct AsyncIterator: AsyncIteratorProtocol, Sendable {
    fileprivate var subscription: Subscription?

    /// The next event, or `nil` at the end.
    public mutating func next() async throws -> ServerSentEvent? {
      // It is put back only with an event, so the end or an error releases it and closes the transfer.
      guard var current = subscription.take(),
        let event = try await current.next()
      else { return nil }
      subscription = current
      return event
    }
  }
}
