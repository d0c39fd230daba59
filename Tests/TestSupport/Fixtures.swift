import Foundation

/// A file or folder in the repository's Fixtures folder.
package func fixture(_ name: String) -> URL {
  URL(fileURLWithPath: #filePath + "/../../../Fixtures/" + name).standardized
}

/// The ways in which editors and other systems save the same text.
package enum SavedForm: CaseIterable, Sendable {
  case plain, marked, crlf, utf16LittleEndian, utf16BigEndian, utf16Unmarked

  package func bytes(of text: String) -> Data {
    switch self {
    case .plain: Data(text.utf8)
    case .marked: Data(("\u{FEFF}" + text).utf8)
    case .crlf: Data(text.replacingOccurrences(of: "\n", with: "\r\n").utf8)
    case .utf16LittleEndian: Self.utf16Unmarked.bytes(of: "\u{FEFF}" + text)
    case .utf16BigEndian: Data(("\u{FEFF}" + text).utf16.flatMap { [UInt8($0 >> 8), UInt8($0 & 255)] })
    case .utf16Unmarked: Data(text.utf16.flatMap { [UInt8($0 & 255), UInt8($0 >> 8)] })
    }
  }
}
