import Foundation
import MalibuStorage

extension Payload {
  /// A body of bytes and files. The files are measured now, and read a piece at a time as they are sent.
  init(segments: [BodySegment]) throws {
    let sizes = try segments.map { segment in
      switch segment {
      case .bytes(let data): Int64(data.count)
      case .file(let url): try File.toSend(url).size()
      case .fileRange(let url, let range): try Self.size(of: range, in: url)
      }
    }
    var whole = Data()
    guard segments.contains(where: { if case .bytes = $0 { false } else { true } }) else {
      for case .bytes(let data) in segments { whole += data }
      self.init(whole)
      return
    }
    let open: @Sendable () -> ByteStream = {
      let reader = Locked(SegmentReader(unread: Array(zip(segments, sizes))[...]))
      return ByteStream { try reader.withLock { try $0.next() } }
    }
    self.init(source: .segments(segments, open: open), length: sizes.reduce(0, +))
  }

  private static func size(of range: Range<Int64>, in url: URL) throws -> Int64 {
    let size = try File.toSend(url).size()
    guard range.lowerBound >= 0, range.upperBound <= size else {
      throw NetworkError(
        kind: .invalidRequest, reason: "the range \(range) is not within the \(size) bytes of \(url.path)")
    }
    return range.upperBound - range.lowerBound
  }
}

private struct SegmentReader {
  var unread: ArraySlice<(BodySegment, Int64)>
  var current: (file: File, remaining: Int64)?

  /// Exactly the measured size is sent, since the server has been told it.
  mutating func next() throws -> Data? {
    while true {
      if let (file, remaining) = current.take(), remaining > 0 {
        guard let piece = try file.read(upTo: Int(min(remaining, 256 << 10))) else {
          throw NetworkError(kind: .invalidRequest, reason: "\(file.url.path) shrank while it was being sent")
        }
        current = (file, remaining - Int64(piece.count))
        return piece
      }
      switch unread.popFirst() {
      case (.bytes(let data), _)?: return data
      case (.file(let url), let size)?: current = (try File.toSend(url), size)
      case (.fileRange(let url, let range), let size)?:
        current = (try File.toSend(url), size)
        try current?.file.seek(to: range.lowerBound)
      case nil: return nil
      }
    }
  }
}
