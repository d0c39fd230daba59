import Foundation
import MalibuCore

/// Files that only their owner can read, and that are still there after a power cut.
package enum PrivateFiles {
  /// Whether anything is at `url`. It throws if that cannot be known.
  package static func exists(_ url: URL) throws -> Bool { try exists(path: url.path) }

  static func exists(path: String) throws -> Bool {
    if access(path, F_OK) == 0 { return true }
    let code = errno
    guard code == ENOENT || code == ENOTDIR else {
      throw File.failure("look for", URL(fileURLWithPath: path), code: code)
    }
    return false
  }

  package static func createFolder(_ url: URL, mode: mode_t = 0o700) throws {
    guard try !exists(url) else { return }
    let parent = url.deletingLastPathComponent()
    if parent.path != url.path { try createFolder(parent, mode: mode) }
    guard mkdir(url.path, mode) == 0 || errno == EEXIST else { throw File.failure("create", url) }
    try synchronizeFolder(parent)
  }

  static func createIfMissing(_ url: URL) throws {
    guard try !exists(url) else { return }
    _ = try File(url, flags: O_WRONLY | O_CREAT)
    try synchronizeFolder(url.deletingLastPathComponent())
  }

  /// Copies a piece at a time, and returns once the bytes are on disk. The name is safe only after
  /// ``synchronizeFolder(_:)``.
  package static func copy(from source: File, to url: URL) throws -> Int64 {
    let target = try File(url, flags: O_WRONLY | O_CREAT | O_EXCL)
    var size: Int64 = 0
    while let piece = try source.read() {
      try target.write(piece)
      size += Int64(piece.count)
    }
    try target.synchronize()
    return size
  }

  /// Writes beside the file and renames, so that a crash leaves the old contents or the new.
  package static func replace(_ url: URL, with data: Data) throws {
    let draft = url.appendingPathExtension(UUID().uuidString)
    try createFolder(url.deletingLastPathComponent())
    defer { unlink(draft.path) }
    let file = try File(draft, flags: O_WRONLY | O_CREAT | O_EXCL)
    try file.write(data)
    try file.synchronize()
    guard rename(draft.path, url.path) == 0 else { throw File.failure("write", url) }
    try synchronizeFolder(url.deletingLastPathComponent())
  }

  package static func remove(_ url: URL) throws {
    guard try exists(url) else { return }
    guard unlink(url.path) == 0 else { throw File.failure("remove", url) }
    try synchronizeFolder(url.deletingLastPathComponent())
  }

  /// A new name is part of its folder, and is lost with the power unless that is flushed too.
  package static func synchronizeFolder(_ url: URL) throws { try File(url, flags: O_RDONLY).synchronize() }
}
