import Foundation

extension TypedResponse<ByteStream> {
  /// The body as one model for each line. Blank lines are skipped.
  ///
  /// A line that cannot be decoded ends the stream with a `.decoding` error that gives its number.
  /// - Parameters:
  ///   - type: The model on each line.
  ///   - decoder: By default, the client's.
  /// - Returns: The models, each read when it is asked for.
  public func jsonLines<Model: Decodable>(of type: Model.Type, decoder: (any BodyDecoding)? = nil)
    -> JSONLines<Model>
  {
    JSONLines(reply: self, decoder: decoder)
  }
}

/// The models in a body that has one JSON value on each line.
public struct JSONLines<Model: Decodable>: AsyncSequence, Sendable {
  fileprivate let reply: TypedResponse<ByteStream>
  fileprivate let decoder: (any BodyDecoding)?

  /// Starts reading.
  public func makeAsyncIterator() -> AsyncIterator {
    AsyncIterator(
      reader: LineReader(reply.body, content: .structured), response: reply.response, decoder: decoder)
  }

  /// Reads ``JSONLines``.
  public struct AsyncIterator: AsyncIteratorProtocol, Sendable {
    fileprivate var reader: LineReader
    fileprivate let response: Response
    fileprivate let decoder: (any BodyDecoding)?

    /// The next model, or `nil` at the end.
    public mutating func next() async throws -> Model? {
      while let line = try await reader.next() {
        if !line.allSatisfy(\.isBlank) { return try decode(line) }
      }
      return nil
    }

    private mutating func decode(_ line: [UInt8]) throws -> Model {
      do {
        return try response.with(data: Data(line)).model(Model.self, decoder: decoder, rootKeys: [])
      } catch {
        reader.close()
        guard let known = error as? NetworkError else { throw error }
        throw NetworkError(
          kind: known.kind, reason: "line \(reader.count): \(known.reason)", response: known.response,
          underlyingError: known.underlyingError)
      }
    }
  }
}
