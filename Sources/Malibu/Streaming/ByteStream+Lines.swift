extension ByteStream {
  /// The body as lines of text, without their endings. Empty lines are kept.
  ///
  /// A line ends with LF, CRLF or CR. The encoding is found as `toString()` finds it. Bytes that are not
  /// valid become U+FFFD in UTF-8, and fail with `.decoding` in any other encoding.
  /// A line of more than 16 MiB fails with `.responseTooLarge`.
  public var lines: Lines { Lines(body: self) }

  /// The lines of a ``ByteStream``.
  public struct Lines: AsyncSequence, Sendable {
    fileprivate let body: ByteStream

    /// Starts reading.
    public func makeAsyncIterator() -> AsyncIterator {
      AsyncIterator(reader: LineReader(body, content: .anyText))
    }

    /// Reads ``ByteStream/Lines``.
    public struct AsyncIterator: AsyncIteratorProtocol, Sendable {
      fileprivate var reader: LineReader

      /// The next line, or `nil` at the end.
      public mutating func next() async throws -> String? {
        try await reader.next().map { String(decoding: $0, as: UTF8.self) }
      }
    }
  }
}
