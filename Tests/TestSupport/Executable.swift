import Foundation

/// Finds the programs that tests run.
package enum Executable {
  private final class BundleMarker {}

  /// Set by `make test`, under which a missing program fails its tests instead of skipping them.
  static let areAllRequired: Bool = ProcessInfo.processInfo.environment["MALIBU_REQUIRE_PEERS"] == "1"

  /// An executable target of this package, from the build that is running.
  package static func built(_ name: String) throws -> URL {
    // On Linux a test bundle is a plain executable, whose "bundle" is the folder that it is in.
    let bundle = Bundle(for: BundleMarker.self).bundleURL
    let folder = bundle.pathExtension == "xctest" ? bundle.deletingLastPathComponent() : bundle
    guard let url = find(name, in: [folder.path]) else {
      throw SetUpError("\(name) has not been built in \(folder.path).")
    }
    return url
  }

  /// A program on the `PATH`, or in /usr/sbin, which an ordinary user's `PATH` lacks.
  package static func installed(_ name: String) throws -> URL {
    let path = ProcessInfo.processInfo.environment["PATH"] ?? "/usr/bin:/bin"
    guard let url = find(name, in: path.components(separatedBy: ":") + ["/usr/sbin"]) else {
      throw SetUpError("\(name) is not installed. `make test` installs it.")
    }
    return url
  }

  /// Whether tests that need the program should run: `.enabled(if: Executable.isAvailable("tinyproxy"), "…")`.
  package static func isAvailable(_ name: String) -> Bool {
    areAllRequired || (try? installed(name)) != nil
  }

  private static func find(_ name: String, in folders: [String]) -> URL? {
    folders.lazy.map { URL(fileURLWithPath: $0).appendingPathComponent(name) }
      .first { FileManager.default.isExecutableFile(atPath: $0.path) }
  }
}
