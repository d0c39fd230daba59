import Foundation
import MalibuPromise

/// An async sequence as a request body, held to its stated length.
package final class StreamedBody: Sendable {
  /// An iterator need not be `Sendable`. This one is unchecked because a body has one reader, who awaits
  /// each chunk before asking for the next.
  private final class Reader<Source: AsyncSequence & Sendable>: Sendable where Source.Element == Data {
    nonisolated(unsafe) private var iterator: Source.AsyncIterator?
    nonisolated(unsafe) private var count: Int64 = 0
    private let makeSource: @Sendable () async throws -> Source
    private let length: Int64?
    private let name: String

    init(length: Int64?, name: String, makeSource: @escaping @Sendable () async throws -> Source) {
      self.makeSource = makeSource
      self.length = length
      self.name = name
    }

    func next() async throws -> Data? {
      if iterator == nil { iterator = try await makeSource().makeAsyncIterator() }
      let chunk = try await iterator?.next()
      guard let length else { return chunk }
      count += Int64(chunk?.count ?? 0)
      // The last bytes are held back until the end is seen, or the server would take a cut body as whole.
      while count == length, chunk != nil, let extra = try await iterator?.next() {
        count += Int64(extra.count)
      }
      guard count <= length, chunk != nil || count == length else {
        let how = count > length ? "is longer than" : "ended after \(count) of"
        throw NetworkError(kind: .invalidRequest, reason: "\(name) \(how) its stated \(length) bytes")
      }
      return chunk
    }
  }

  package let length: Int64?
  private let isOneShot: Bool
  private let opener: Locked<(@Sendable () -> ByteStream)?>

  /// `name` is what an error calls the body. One that `isOneShot` can be opened only once.
  package init<Source: AsyncSequence & Sendable>(
    length: Int64?, isOneShot: Bool = false, name: String = "the streamed body",
    makeSource: @escaping @Sendable () async throws -> Source
  ) where Source.Element == Data {
    // A transport would not read a body that it is told is empty, and so not notice that it is not.
    self.length = length == 0 ? nil : length
    self.isOneShot = isOneShot
    opener = Locked {
      let reader = Reader(length: length, name: name, makeSource: makeSource)
      return ByteStream { try await reader.next() }
    }
  }

  package var isSpent: Bool { opener.withLock { $0 == nil } }

  func open() throws -> ByteStream {
    guard let open = opener.withLock({ isOneShot ? $0.take() : $0 }) else { throw Self.spentError }
    return open()
  }

  static var spentError: NetworkError {
    NetworkError(
      kind: .invalidRequest,
      reason: "the request has to be sent again, and its streamed body cannot be read twice; "
        + "give .stream a closure that makes the chunks",
      wasSent: true)
  }
}
