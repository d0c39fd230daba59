import CMalibuCrypto
import Foundation

/// SHA-256 (FIPS 180-4), for Digest authentication and for names and keys that must hide their source.
package enum SHA256 {
  /// The digest of `text` in lower-case hexadecimal, or its first `digits`.
  package static func hex(of text: String, digits: Int = 64) -> String {
    hex(of: text, count: text.utf8.count, digits: digits)
  }

  package static func hex(ofBytes bytes: [UInt8]) -> String { hex(of: bytes, count: bytes.count, digits: 64) }

  /// The digest of `text` in Base64's URL-safe alphabet, with no padding.
  package static func base64URL(of text: String) -> String {
    var digest = [UInt8](repeating: 0, count: 32)
    malibu_sha256(text, text.utf8.count, &digest)
    return Data(digest).base64EncodedString().filter { $0 != "=" }
      .replacingOccurrences(of: "+", with: "-").replacingOccurrences(of: "/", with: "_")
  }

  private static func hex(of bytes: UnsafePointer<UInt8>, count: Int, digits: Int) -> String {
    withUnsafeTemporaryAllocation(of: UInt8.self, capacity: 32) { digest in
      malibu_sha256(bytes, count, digest.baseAddress)
      return hexadecimal(digest, digits: digits)
    }
  }
}

/// MD5 (RFC 1321). It is broken as a hash, and is here only because most Digest servers still ask for it.
package enum MD5 {
  /// The digest of `bytes` in lower-case hexadecimal.
  /// - Throws: `.invalidRequest` if the system's OpenSSL policy forbids MD5, as FIPS mode does.
  package static func hex(ofBytes bytes: [UInt8]) throws -> String {
    // By default libcrypto frees its state at exit, while other threads may still be hashing.
    OPENSSL_init_crypto(UInt64(OPENSSL_INIT_NO_ATEXIT), nil)
    return try withUnsafeTemporaryAllocation(of: UInt8.self, capacity: 16) { digest in
      guard EVP_Q_digest(nil, "MD5", nil, bytes, bytes.count, digest.baseAddress, nil) == 1 else {
        // The error queue belongs to the thread, and libcurl would take a leftover entry for a TLS failure.
        ERR_clear_error()
        throw NetworkError(
          kind: .invalidRequest, reason: "the server asks for MD5, which this system's OpenSSL refuses")
      }
      return hexadecimal(digest, digits: 32)
    }
  }
}

/// SHA-1 (FIPS 180-4), which the WebSocket handshake uses as a checksum.
package enum SHA1 {
  package static func base64(of text: String) -> String {
    var digest = [UInt8](repeating: 0, count: 20)
    malibu_sha1(text, text.utf8.count, &digest)
    return Data(digest).base64EncodedString()
  }
}

private func hexadecimal(_ digest: UnsafeMutableBufferPointer<UInt8>, digits: Int) -> String {
  String(unsafeUninitializedCapacity: digits) { hex in
    for index in 0..<digits {
      let nibble = index.isMultiple(of: 2) ? digest[index / 2] >> 4 : digest[index / 2] & 15
      hex[index] = nibble < 10 ? UInt8(ascii: "0") + nibble : UInt8(ascii: "a") + nibble - 10
    }
    return digits
  }
}
