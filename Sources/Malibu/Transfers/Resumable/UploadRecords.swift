import Foundation
import MalibuStorage

/// The folder of a client's resume records.
struct UploadRecords: Sendable {
  private let folder: URL

  init(in dataFolder: URL) { folder = dataFolder.appendingPathComponent("uploads", isDirectory: true) }

  /// A digest, because the destination and the metadata may hold secrets. The name of a stored copy is unique,
  /// and stays the same if the store moves.
  static func name(of file: ResumableFile, to destination: String, isStoredCopy: Bool = false) -> String {
    let path = isStoredCopy ? file.url.lastPathComponent : file.url.absoluteURL.standardized.path
    return SHA256.hex(of: [destination, file.metadataField ?? "", path].joined(separator: "\n"), digits: 32)
  }

  /// Gives `nil` if the upload has another owner. One that was just cancelled gets a second to let go.
  func claim(_ name: String, storedCopy: String?) async throws -> UploadRecord? {
    try PrivateFiles.createFolder(folder)
    for _ in 0..<100 {
      if let file = try File.claim(url(of: name), flags: O_RDWR | O_CREAT | O_APPEND) {
        return UploadRecord(claimed: file, storedCopy: storedCopy)
      }
      try await Workers.sleep(for: 0.01)
    }
    return nil
  }

  /// The record is left alone if another call is running the upload.
  func remove(_ name: String) {
    guard let file = try? File.claim(url(of: name), flags: O_RDWR) else { return }
    unlink(file.url.path)
    file.unlock()
  }

  /// Removes the records of the uploads of these copies, which the offline store no longer needs.
  func remove(ofStoredCopies names: [String]) {
    guard !names.isEmpty else { return }
    for entry in (try? FileManager.default.contentsOfDirectory(atPath: folder.path)) ?? [] {
      let url = folder.appendingPathComponent(entry, isDirectory: false)
      if let copy = UploadRecord.storedCopy(at: url), names.contains(copy) { unlink(url.path) }
    }
  }

  private func url(of name: String) -> URL {
    folder.appendingPathComponent(name + ".json", isDirectory: false)
  }
}
