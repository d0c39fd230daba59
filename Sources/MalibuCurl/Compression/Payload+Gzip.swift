import Foundation
import MalibuCore

extension Payload {
  /// The most that is kept in memory of a compressed file or form.
  private static let maxKeptSize: Int64 = 1 << 20

  /// This body as gzip. It reads and compresses, so it needs a task that may block.
  ///
  /// Many servers refuse a body in chunks. So a large file is compressed now only to learn its length, and again as
  /// it is sent, which takes neither memory nor disk. A stream is not read ahead, since that may have effects.
  package func gzipped() async throws -> Payload {
    if case .stream = source { return gzippedWhileSent(length: nil) }
    let limit = data == nil ? Self.maxKeptSize : .max
    var kept = Data()
    var length: Int64 = 0
    for try await piece in try GzipReader.stream(of: self) {
      length += Int64(piece.count)
      if length <= limit { kept.append(piece) }
    }
    guard length <= limit else { return gzippedWhileSent(length: length) }
    return Payload(source: .data(kept), length: length, compressing: self)
  }

  /// This body with its bytes in memory, and also those that it was compressed from.
  package func inMemory() async throws -> Payload {
    guard data == nil || uncompressed.data == nil else { return self }
    let sent = try await open().collect(limit: .max)
    guard isCompressed else { return Payload(sent) }
    // The original may be a stream that cannot be read again.
    let inflater = Inflater()
    inflater.add(sent)
    var plain = Data()
    while let piece = try inflater.next() { plain.append(piece) }
    return Payload(source: .data(sent), length: Int64(sent.count), compressing: Payload(plain))
  }

  private func gzippedWhileSent(length: Int64?) -> Payload {
    let body = StreamedBody(length: length, name: "a file changed while it was sent, so the compressed body")
    {
      try GzipReader.stream(of: self)
    }
    return Payload(source: .stream(body), length: length, compressing: self)
  }
}

extension PreparedRequest {
  /// Removes the label that compression gave `earlier`, if user code has put a body that is not gzip in its place.
  package mutating func dropStaleContentEncoding(after earlier: PreparedRequest) {
    guard earlier.body?.isCompressed ?? false, headers["Content-Encoding"] == "gzip" else { return }
    let isGzip = body.map { $0.isCompressed || $0.data?.starts(with: Inflater.gzipMark) ?? false } ?? false
    if !isGzip { headers["Content-Encoding"] = nil }
  }
}

/// Compresses a body a bounded piece at a time. It is unchecked because a body has one reader, who awaits each
/// chunk before asking for the next.
private final class GzipReader: @unchecked Sendable {
  private static let pieceSize: Int = 256 << 10

  private var chunks: ByteStream.AsyncIterator
  private var unread = Data()
  /// `nil` once the end has been written.
  private var deflater: Deflater?
  /// A stream's next chunk may be long in coming, and the server should not wait for it to get this one.
  private let flushesChunks: Bool

  private init(_ body: Payload) throws {
    chunks = try body.open().makeAsyncIterator()
    deflater = try Deflater()
    flushesChunks = if case .stream = body.source { true } else { false }
  }

  static func stream(of body: Payload) throws -> ByteStream {
    let reader = try GzipReader(body)
    return ByteStream { try await reader.next() }
  }

  /// The piece may be empty.
  private func next() async throws -> Data? {
    guard let deflater else { return nil }
    try Task.checkCancellation()
    if unread.isEmpty {
      guard let chunk = try await chunks.next() else {
        // A cancelled sequence may end as though it were whole.
        try Task.checkCancellation()
        self.deflater = nil
        return try deflater.compress(Data(), flush: .finish)
      }
      unread = chunk
    }
    let piece = unread.prefix(Self.pieceSize)
    unread = unread.dropFirst(piece.count)
    return try deflater.compress(piece, flush: flushesChunks && unread.isEmpty ? .sync : .none)
  }
}
