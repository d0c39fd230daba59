import Foundation

/// The C library's iconv, which knows far more encodings on Linux than Foundation does.
final class CharsetConverter {
  private let handle: iconv_t

  init?(from charset: String) {
    // A slash in the name would pass iconv an option, such as the one that drops bad bytes.
    guard charset.isToken, let handle: iconv_t = iconv_open("UTF-8", charset), Int(bitPattern: handle) != -1
    else {
      return nil
    }
    self.handle = handle
  }

  deinit { iconv_close(handle) }

  /// The text as UTF-8, or `nil` if `data` is not valid in the encoding.
  func utf8(of data: Data) -> Data? {
    var input: [CChar] = data.map { CChar(truncatingIfNeeded: $0) }
    var output: Data = Data()
    return input.withUnsafeMutableBufferPointer { input in
      var source: UnsafeMutablePointer<CChar>? = input.baseAddress
      var unread: Int = input.count
      while unread > 0 {
        guard convert(&source, &unread, into: &output) else { return nil }
      }
      // Some encodings hold a letter back in case an accent follows; no input flushes it.
      source = nil
      return convert(&source, &unread, into: &output) ? output : nil
    }
  }

  private func convert(
    _ source: inout UnsafeMutablePointer<CChar>?, _ unread: inout Int, into output: inout Data
  )
    -> Bool
  {
    withUnsafeTemporaryAllocation(of: CChar.self, capacity: 1 << 16) { buffer in
      var target: UnsafeMutablePointer<CChar>? = buffer.baseAddress
      var room: Int = buffer.count
      let isValid: Bool = iconv(handle, &source, &unread, &target, &room) != -1 || errno == E2BIG
      output.append(UnsafeBufferPointer(rebasing: buffer.prefix(buffer.count - room)))
      return isValid
    }
  }
}
