import CMalibuZlib
import Foundation

/// SQLite checks the structure of its pages but not the values in them, so stored values carry a CRC-32.
package enum Checksum {
  /// `content` prefixed with its checksum, as eight hexadecimal digits.
  package static func seal(_ content: Data) -> Data {
    var sealed = Data(capacity: 8 + content.count)
    sealed.append(digits(for: content))
    sealed.append(content)
    return sealed
  }

  /// The content, or `nil` if it has changed since it was sealed.
  package static func open(_ sealed: Data) -> Data? {
    sealed.prefix(8) == digits(for: sealed.dropFirst(8)) ? sealed.dropFirst(8) : nil
  }

  private static func digits(for content: Data) -> Data {
    let sum = content.withUnsafeBytes { crc32_z(0, $0.bindMemory(to: UInt8.self).baseAddress, $0.count) }
    return Data(String(UInt64(sum) | 1 << 32, radix: 16).utf8.dropFirst())
  }
}
