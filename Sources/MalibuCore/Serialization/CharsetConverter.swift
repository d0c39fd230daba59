import Foundation

/// The C library's iconv, which knows far more encodings on Linux than Foundation does.
final class CharsetConverter {
  private let handle: iconv_t

  init?(from charset: String) {
    // A slash in the name would pass iconv an option, such as the one that drops bad bytes.
    guard charset.isToken, let handle = iconv_open("UTF-8", charset), Int(bitPattern: handle) != -1
    else {
      return nil
    }
    self.handle = handle
  }

  deinit { iconv_close(handle) }

  /// The text as UTF-8, or `nil` if `data` is not valid in the encoding.
  func utf8(of data: Data) -> Data? {
    var (rest, output) = (data, Data())
    return convert(&rest, isLast: true, into: &output) ? output : nil
  }

  /// Moves whole characters from `input` to `output`, and gives `false` if it stopped at one that is invalid.
  func convert(_ input: inout Data, isLast: Bool, into output: inout Data) -> Bool {
    var unread = input.count
    let code = input.withUnsafeBytes { bytes in
      var source = UnsafeMutablePointer(mutating: bytes.bindMemory(to: CChar.self).baseAddress)
      var code = unread > 0 ? E2BIG : 0
      while code == E2BIG { code = step(&source, &unread, into: &output) }
      // Some encodings hold a letter back in case an accent follows; no input flushes it.
      source = nil
      return code == 0 && isLast ? step(&source, &unread, into: &output) : code
    }
    input = input.suffix(unread)
    return code == 0 || (code == EINVAL && !isLast)
  }

  /// Fills one buffer, and gives 0 or iconv's `errno`.
  private func step(
    _ source: inout UnsafeMutablePointer<CChar>?, _ unread: inout Int, into output: inout Data
  )
    -> Int32
  {
    withUnsafeTemporaryAllocation(of: CChar.self, capacity: 1 << 16) { buffer in
      var target = buffer.baseAddress
      var room = buffer.count
      let code = iconv(handle, &source, &unread, &target, &room) == -1 ? errno : 0
      output.append(UnsafeBufferPointer(rebasing: buffer.prefix(buffer.count - room)))
      return code
    }
  }
}
