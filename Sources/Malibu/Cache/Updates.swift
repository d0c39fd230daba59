/// The values that a cache policy gives for one request. Each loop over it makes the request anew.
public struct Updates<Value: Sendable>: AsyncSequence, Sendable {
  /// A value, of which the last has `isFinal`.
  public typealias Element = TypedResponse<Value>

  let start: @Sendable (_ onInterim: @escaping @Sendable (Element) -> Void) -> Promise<Element>

  /// Makes the request.
  public func makeAsyncIterator() -> AsyncIterator {
    let (stream, feed):
      (AsyncThrowingStream<Element, any Error>, AsyncThrowingStream<Element, any Error>.Continuation) =
        AsyncThrowingStream.makeStream()
    let final = start { feed.yield($0) }.always { result in
      feed.yield(with: result)
      feed.finish()
    }
    feed.onTermination = { _ in final.cancel() }
    return AsyncIterator(values: stream.makeAsyncIterator())
  }

  /// Reads ``Updates``.
  public struct AsyncIterator: AsyncIteratorProtocol {
    var values: AsyncThrowingStream<Element, any Error>.AsyncIterator

    /// The next value, or `nil` after the final one.
    public mutating func next() async throws -> Element? {
      let value = try await values.next()
      // A cancelled stream merely ends, which would look like success.
      if value == nil { try Task.checkCancellation() }
      return value
    }
  }
}
