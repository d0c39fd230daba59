import Foundation
import MalibuPromise

/// The encoded body of a ``PreparedRequest``.
public struct Payload: Sendable {
  package enum Source: Sendable {
    case data(Data)
    /// `segments` describe what `open` reads.
    case segments([BodySegment], open: @Sendable () throws -> ByteStream)
    case stream(StreamedBody)
  }

  package let source: Source
  /// What the client has compressed to make this body, if it has.
  private let original: Boxed<Payload>?

  /// The number of bytes, if it is known before they are read.
  public let length: Int64?

  /// Creates a body from bytes in memory.
  public init(_ data: Data) { self.init(source: .data(data), length: Int64(data.count)) }

  package init(source: Source, length: Int64?, compressing original: Payload? = nil) {
    self.source = source
    self.length = length
    self.original = original.map(Boxed.init)
  }

  /// The body as it was before ``Request/compressesBody`` applied, or else this one.
  public var uncompressed: Payload { original?.value ?? self }

  package var isCompressed: Bool { original != nil }

  /// The bytes, if they are in memory.
  public var data: Data? {
    if case .data(let data) = source { data } else { nil }
  }

  /// Whether the body was a caller's async sequence that can be read once, and has been.
  package var isSpent: Bool {
    if case .stream(let body) = original?.value.source ?? source { body.isSpent } else { false }
  }

  /// Starts reading the body from its beginning.
  /// - Throws: `.invalidRequest` if it is an async sequence that can be read once, and has been.
  public func open() throws -> ByteStream {
    switch source {
    case .data(let data): ByteStream(data)
    case .segments(_, let open): try open()
    case .stream(let body): try body.open()
    }
  }
}
