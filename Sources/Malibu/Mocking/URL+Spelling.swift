import Foundation

extension URL {
  /// This file URL as the disk spells it. macOS writes an accent as two characters and most editors as one,
  /// and Linux takes those for different names.
  package var spelledAsOnDisk: URL {
    let parent = deletingLastPathComponent()
    guard !FileManager.default.fileExists(atPath: path), parent.path.utf8.count < path.utf8.count else {
      return self
    }
    let folder = parent.spelledAsOnDisk
    // Swift's `==` counts the two spellings as equal.
    let name = (try? FileManager.default.contentsOfDirectory(atPath: folder.path))?.first {
      $0 == lastPathComponent
    }
    return folder.appendingPathComponent(name ?? lastPathComponent)
  }
}
