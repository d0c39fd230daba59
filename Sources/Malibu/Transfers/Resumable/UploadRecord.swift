import Foundation
import MalibuStorage

/// The file that holds an unfinished upload's address. Whoever has it locked is the upload's one owner.
final class UploadRecord {
  /// Users' folders hold this format, so a key may be added but never changed.
  private struct Content: Codable {
    var version: Int = 1
    let file: FileVersion
    let address: String
  }

  private let file: File

  /// Gives `nil` if the upload has another owner. One that was just cancelled gets a second to let go.
  init?(named name: String, in folder: URL) async throws {
    try PrivateFiles.createFolder(folder)
    let url = folder.appendingPathComponent(name + ".json", isDirectory: false)
    for _ in 0..<100 {
      if let claimed = try File.claim(url, flags: O_RDWR | O_CREAT | O_APPEND) {
        file = claimed
        return
      }
      try await Workers.sleep(for: 0.01)
    }
    return nil
  }

  /// A digest, because the destination and the metadata may hold secrets.
  static func name(path: String, destination: String, metadata: String?) -> String {
    SHA256.hex(of: [destination, metadata ?? "", path].joined(separator: "\n"), digits: 32)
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
    try file.write(JSONEncoder().encode(Content(file: version, address: address.string)))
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
