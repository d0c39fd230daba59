import Foundation
import MalibuStorage

/// The file that holds an unfinished upload's address. Whoever has it locked is the upload's one owner.
final class UploadRecord {
  /// Users' folders hold this format, so a key may be added but never changed.
  private struct Content: Codable {
    var version: Int = 1
    let file: FileVersion
    let address: String
    let copy: String?
  }

  private let file: File
  /// The name of the offline store's copy, if that is what is sent. Removing the copy removes the record.
  private let storedCopy: String?

  init(claimed file: File, storedCopy: String?) { (self.file, self.storedCopy) = (file, storedCopy) }

  static func storedCopy(at url: URL) -> String? {
    try? JSONDecoder().decode(Content.self, from: Data(contentsOf: url)).copy
  }

  var path: String { file.url.path }

  /// What an earlier call saved. A record that is damaged counts as none.
  func load() throws -> (address: HTTPURL, file: FileVersion)? {
    guard let data = try file.read(), let content = try? JSONDecoder().decode(Content.self, from: data),
      content.version == 1, let address = try? HTTPURL(absolute: content.address)
    else { return nil }
    return (address, content.file)
  }

  /// It is on disk before any of the file is sent, so that not even a power cut has the upload created again.
  func save(_ address: HTTPURL, for version: FileVersion) throws {
    try clear()
    try file.write(JSONEncoder().encode(Content(file: version, address: address.string, copy: storedCopy)))
    try file.synchronize()
    try PrivateFiles.synchronizeFolder(file.url.deletingLastPathComponent())
  }

  func clear() throws { try file.empty() }

  /// Gives up ownership, and removes the file if it holds nothing.
  func close() {
    if (try? file.size()) == 0 { unlink(path) }
    file.unlock()
  }
}
