import Foundation

/// A new, empty folder.
///
/// It is removed when this process ends, even by a crash, so a test need not retain it or clean up.
package struct TemporaryFolder: Sendable {
  private static let root = Result<URL, any Error> {
    let root = try makeFolder(in: FileManager.default.temporaryDirectory, prefix: "malibu-")
    // The second try is for a child that wrote one more file while it was being killed.
    let cleanup = #"read _ <&3; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#
    _ = try ChildShell.spawn(cleanup, arguments: [root.path])
    return root
  }

  package let url: URL

  package init() throws {
    url = try Self.makeFolder(in: Self.root.get(), prefix: "")
  }

  package var path: String { url.path }

  /// Where a file of this name would be. Nothing is created.
  package func file(_ name: String) -> URL { url.appendingPathComponent(name) }

  @discardableResult
  package func write(_ bytes: Data, to name: String) throws -> URL {
    try bytes.write(to: file(name))
    return file(name)
  }

  @discardableResult
  package func write(_ text: String, to name: String) throws -> URL {
    try write(Data(text.utf8), to: name)
  }

  /// Removes the folder early, for a test that has filled it with something large.
  package func remove() {
    try? FileManager.default.removeItem(at: url)
  }

  private static func makeFolder(in parent: URL, prefix: String) throws -> URL {
    // A short name leaves room for a Unix socket, whose whole path must fit in about 100 bytes.
    let name = prefix + String(UInt64.random(in: .min ... .max), radix: 36)
    let url = parent.appendingPathComponent(name, isDirectory: true)
    try FileManager.default.createDirectory(
      at: url, withIntermediateDirectories: false, attributes: [.posixPermissions: 0o700])
    return url
  }
}
