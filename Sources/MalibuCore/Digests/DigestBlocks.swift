/// The padding and the output that MD5 and SHA-256 share.
enum DigestBlocks {
  /// Gives `body` each block of the padded message, as sixteen words.
  static func forEach(in text: String, bigEndian: Bool, _ body: (SIMD16<UInt32>) -> Void) {
    let count = text.utf8.count
    withUnsafeTemporaryAllocation(byteCount: (count + 72) / 64 * 64, alignment: 8) { message in
      message.initializeMemory(as: UInt8.self, repeating: 0)
      message.copyBytes(from: text.utf8)
      message[count] = 0x80
      let bits = UInt64(count) * 8
      message.storeBytes(
        of: bigEndian ? bits.bigEndian : bits.littleEndian, toByteOffset: message.count - 8, as: UInt64.self)
      for start in stride(from: 0, to: message.count, by: 64) {
        var block: SIMD16<UInt32> = .zero
        for index in 0..<16 {
          let word = message.load(fromByteOffset: start + 4 * index, as: UInt32.self)
          block[index] = bigEndian ? UInt32(bigEndian: word) : UInt32(littleEndian: word)
        }
        body(block)
      }
    }
  }

  static func hex(digits count: Int, word: (Int) -> UInt32) -> String {
    String(unsafeUninitializedCapacity: count) { digits in
      for index in 0..<count {
        let digit = UInt8(word(index / 8) >> UInt32(28 - index % 8 * 4) & 15)
        digits[index] = digit + (digit < 10 ? 0x30 : 0x57)
      }
      return count
    }
  }
}
