import Foundation
import MalibuPromise

/// A caller's async sequence as a request body. It can be read once, and is held to its stated length.
package final class OneShotBody: Sendable {
  /// An iterator need not be `Sendable`. This one is unchecked because a body has one reader, who awaits
  /// each chunk before asking for the next.
  private final class Reader<Source: AsyncSequence>: Sendable where Source.Element == Data {
    nonisolated(unsafe) private var iterator: Source.AsyncIterator
    nonisolated(unsafe) private var count: Int64 = 0
    private let length: Int64?

    init(_ source: Source, length: Int64?) {
      iterator = source.makeAsyncIterator()
      self.length = length
    }

    func next() async throws -> Data? {
      let chunk = try await iterator.next()
      guard let length else { return chunk }
      count += Int64(chunk?.count ?? 0)
      // The last bytes are held back until the end is seen, or the server would take a cut body as whole.
      while count == length, chunk != nil, let extra = try await iterator.next() {
        count += Int64(extra.count)
      }
      guard count <= length, chunk != nil || count == length else {
        let how = count > length ? "is longer than" : "ended after \(count) of"
        throw NetworkError(
          kind: .invalidRequest, reason: "the streamed body \(how) its stated \(length) bytes")
      }
      return chunk
    }
  }

  package let length: Int64?
  private let opener: Locked<(@Sendable () -> ByteStream)?>

  init<Source: AsyncSequence & Sendable>(_ source: Source, length: Int64?) where Source.Element == Data {
    // A transport would not read a body that it is told is empty, and so not notice that it is not.
    self.length = length == 0 ? nil : length
    opener = Locked {
      let reader = Reader(source, length: length)
      return ByteStream { try await reader.next() }
    }
  }

  package var isSpent: Bool { opener.withLock { $0 == nil } }

  func open() throws -> ByteStream {
    guard let open = opener.withLock({ $0.take() }) else { throw Self.spentError }
    return open()
  }

  static var spentError: NetworkError {
    NetworkError(
      kind: .invalidRequest,
      reason: "the request has to be sent again, and its streamed body cannot be read twice",
      wasSent: true)
  }
}
