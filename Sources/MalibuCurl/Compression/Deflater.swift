import CMalibuZlib
import Foundation
import MalibuCore

/// Writes one gzip stream. The same input always gives the same bytes.
final class Deflater {
  enum Flush {
    case none
    /// The reader can decompress all that has been given so far.
    case sync
    case finish
  }

  /// zlib keeps this address, so it must not move.
  private let stream: UnsafeMutablePointer<z_stream> = .allocate(capacity: 1)

  init() throws {
    stream.initialize(to: z_stream())
    // The 16 asks for gzip's header and checksum, and 8 is zlib's default use of memory.
    guard malibu_deflate_init(stream, MAX_WBITS + 16, 8) == Z_OK else {
      throw NetworkError.lacking("a compressor", code: ENOMEM)
    }
  }

  deinit {
    deflateEnd(stream)
    stream.deallocate()
  }

  /// What zlib has ready after `input`, which may be nothing. The input must be smaller than 4 GiB.
  func compress(_ input: Data, flush: Flush) throws -> Data {
    let mode =
      switch flush {
      case .none: Z_NO_FLUSH
      case .sync: Z_SYNC_FLUSH
      case .finish: Z_FINISH
      }
    var output = Data()
    try input.withUnsafeBytes { source in
      stream.pointee.next_in = UnsafeMutablePointer(mutating: source.bindMemory(to: UInt8.self).baseAddress)
      stream.pointee.avail_in = UInt32(source.count)
      try withUnsafeTemporaryAllocation(of: UInt8.self, capacity: 32 << 10) { buffer in
        repeat {
          stream.pointee.next_out = buffer.baseAddress
          stream.pointee.avail_out = UInt32(buffer.count)
          guard deflate(stream, mode) != Z_STREAM_ERROR else {
            throw NetworkError(kind: .invalidRequest, reason: "zlib could not compress the body")
          }
          output.append(UnsafeBufferPointer(rebasing: buffer.dropLast(Int(stream.pointee.avail_out))))
        } while stream.pointee.avail_out == 0
      }
    }
    return output
  }
}
