import Foundation

/// The encoded body of a ``PreparedRequest``.
public struct Payload: Sendable {
  package enum Source: Sendable {
    case data(Data)
    /// `segments` describe what `open` reads.
    case segments([BodySegment], open: @Sendable () throws -> ByteStream)
    case oneShot(OneShotBody)
  }

  package let source: Source

  /// The number of bytes, if it is known before they are read.
  public let length: Int64?

  /// Creates a body from bytes in memory.
  public init(_ data: Data) { self.init(source: .data(data), length: Int64(data.count)) }

  package init(source: Source, length: Int64?) {
    self.source = source
    self.length = length
  }

  /// The bytes, if they are in memory.
  public var data: Data? {
    if case .data(let data) = source { data } else { nil }
  }

  /// Whether the body was a caller's async sequence, and has been read.
  package var isSpent: Bool {
    if case .oneShot(let body) = source { body.isSpent } else { false }
  }

  /// Starts reading the body from its beginning.
  /// - Throws: `.invalidRequest` if it is an async sequence that has been read before.
  public func open() throws -> ByteStream {
    switch source {
    case .data(let data): ByteStream(data)
    case .segments(_, let open): try open()
    case .oneShot(let body): try body.open()
    }
  }
}
