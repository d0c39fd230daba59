import Foundation

/// MD5 (RFC 1321). It is broken as a hash, and is here only because most Digest servers still ask for it.
package enum MD5 {
  private static let constants: [UInt32] = (1...64).map { UInt32(abs(sin(Double($0))) * 4_294_967_296) }
  private static let shifts: [[UInt32]] = [
    [7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21],
  ]

  /// The digest of `text` in lower-case hexadecimal.
  package static func hex(of text: String) -> String {
    var state = SIMD4<UInt32>(0x6745_2301, 0xEFCD_AB89, 0x98BA_DCFE, 0x1032_5476)
    DigestBlocks.forEach(in: text, bigEndian: false) { state &+= mixed(state, with: $0) }
    return DigestBlocks.hex(digits: 32) { state[$0].byteSwapped }
  }

  private static func mixed(_ state: SIMD4<UInt32>, with words: SIMD16<UInt32>) -> SIMD4<UInt32> {
    var (a, b, c, d) = (state[0], state[1], state[2], state[3])
    for step in 0..<64 {
      let (mix, word) =
        switch step / 16 {
        case 0: ((b & c) | (~b & d), step)
        case 1: ((d & b) | (~d & c), 5 * step + 1)
        case 2: (b ^ c ^ d, 3 * step + 5)
        default: (c ^ (b | ~d), 7 * step)
        }
      let sum = a &+ mix &+ constants[step] &+ words[word % 16]
      let shift = shifts[step / 16][step % 4]
      (a, b, c, d) = (d, b &+ (sum << shift | sum >> (32 - shift)), b, c)
    }
    return SIMD4(a, b, c, d)
  }
}
