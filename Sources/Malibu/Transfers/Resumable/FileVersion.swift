import Foundation
import MalibuStorage

/// What tells whether a file still has the bytes that it had, without reading them.
struct FileVersion: Codable, Equatable {
  let size: Int64
  /// The inode and the times of the last write and change. The last catches a tool that puts the date back.
  private let stamp: String?

  /// The offline store never changes its copies, so they are known by their size even after the store has moved.
  init(of url: URL, isStoredCopy: Bool) throws {
    let status = try File.toSend(url).status()
    #if canImport(Darwin)
      let times = [status.st_mtimespec, status.st_ctimespec]
    #else
      let times = [status.st_mtim, status.st_ctim]
    #endif
    size = Int64(status.st_size)
    let parts = ["\(status.st_ino)"] + times.map { "\($0.tv_sec):\($0.tv_nsec)" }
    stamp = isStoredCopy ? nil : parts.joined(separator: " ")
  }
}
