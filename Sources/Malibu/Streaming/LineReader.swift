import Foundation

/// Cuts a body into lines of UTF-8, looking at each byte once however the chunks fall.
struct LineReader: Sendable {
  /// The most bytes in one line or one event.
  static let limit: Int = 16 << 20

  private static let lineFeed: UInt8 = 0x0A
  private static let carriageReturn: UInt8 = 0x0D

  /// How many lines have been read.
  private(set) var count: Int = 0

  private let keepsUnendedLine: Bool
  /// Locked only so that the reader is `Sendable`.
  private let decoder: Locked<TextDecoder>
  private var hasReadAll: Bool = false
  private var chunks: ByteStream.AsyncIterator?
  private var chunk: [UInt8] = []
  private var position: Int = 0
  private var line: [UInt8] = []
  /// A CR ends its line at once, since the LF that may follow can be long in coming.
  private var isAfterCarriageReturn: Bool = false

  init(_ body: ByteStream, content: TextDecoder.Content, keepsUnendedLine: Bool = true) {
    // Events are UTF-8 whatever their label, and a line of JSON is checked against the label when it is decoded.
    decoder = Locked(TextDecoder(charset: content == .anyText ? body.charset : nil, content: content))
    chunks = body.makeAsyncIterator()
    self.keepsUnendedLine = keepsUnendedLine
  }

  /// The next line without its ending, or `nil` at the end and after an error.
  mutating func next() async throws -> [UInt8]? {
    guard chunks != nil else { return nil }
    do {
      try Task.checkCancellation()
      while try !fillLine() {
        guard let data = try await nextText() else {
          let last = takeLine()
          close()
          return keepsUnendedLine && !last.isEmpty ? last : nil
        }
        (chunk, position) = ([UInt8](data), 0)
      }
      return takeLine()
    } catch {
      close()
      throw error
    }
  }

  /// Ends the transfer.
  mutating func close() { (chunks, chunk, line) = (nil, [], []) }

  private mutating func nextText() async throws -> Data? {
    if let failure = decoder.withLock({ $0.failure }) {
      throw NetworkError(kind: .decoding, reason: "line \(count + 1): \(failure.reason)")
    }
    guard !hasReadAll else { return nil }
    let data = try await chunks?.next()
    hasReadAll = data == nil
    return decoder.withLock { $0.utf8(adding: data ?? Data(), isLast: data == nil) }
  }

  /// Moves bytes from the chunk to the line, and tells whether the line has ended.
  private mutating func fillLine() throws -> Bool {
    guard position < chunk.count else { return false }
    if isAfterCarriageReturn, chunk[position] == Self.lineFeed { position += 1 }
    let end = endOfLine()
    guard line.count + end - position <= Self.limit else {
      throw NetworkError(
        kind: .responseTooLarge, reason: "line \(count + 1) is longer than the limit of 16 MiB")
    }
    line += chunk[position..<end]
    let hasEnded = end < chunk.count
    isAfterCarriageReturn = hasEnded && chunk[end] == Self.carriageReturn
    position = end + 1
    return hasEnded
  }

  private func endOfLine() -> Int {
    chunk.withUnsafeBufferPointer { bytes in
      var end = position
      while end < bytes.count, bytes[end] != Self.lineFeed, bytes[end] != Self.carriageReturn { end += 1 }
      return end
    }
  }

  private mutating func takeLine() -> [UInt8] {
    count += 1
    defer { line = [] }
    return line
  }
}
