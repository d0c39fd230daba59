/// The padding and the output that MD5 and SHA-256 share.
enum DigestBlocks {
  /// The padded message as blocks of sixteen words.
  static func words(of text: String, bigEndian: Bool) -> [[UInt32]] {
    var message: [UInt8] = Array(text.utf8)
    let bits: UInt64 = UInt64(message.count) * 8
    message += [0x80] + repeatElement(0, count: (119 - message.count % 64) % 64)
    withUnsafeBytes(of: bigEndian ? bits.bigEndian : bits.littleEndian) { message += $0 }
    return message.withUnsafeBytes { bytes in
      stride(from: 0, to: bytes.count, by: 64).map { start in
        (0..<16).map { index in
          let word: UInt32 = bytes.loadUnaligned(fromByteOffset: start + 4 * index, as: UInt32.self)
          return bigEndian ? UInt32(bigEndian: word) : UInt32(littleEndian: word)
        }
      }
    }
  }

  static func hex(of words: [UInt32]) -> String {
    String(unsafeUninitializedCapacity: words.count * 8) { digits in
      for index in 0..<words.count * 8 {
        let digit: UInt8 = UInt8(words[index / 8] >> UInt32(28 - index % 8 * 4) & 15)
        digits[index] = digit + (digit < 10 ? 0x30 : 0x57)
      }
      return words.count * 8
    }
  }
}
