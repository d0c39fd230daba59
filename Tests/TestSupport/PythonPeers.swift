import Foundation

/// The Python environment that has the packages in Tests/Peers/requirements.txt. `make test` installs it.
package enum PythonPeers {
  /// Whether tests that need the packages should run. Always true under `make test`.
  package static let isAvailable: Bool =
    Executable.areAllRequired
    || FileManager.default.fileExists(atPath: fixture("../.build/peers/requirements.txt").path)

  /// A program of the environment, such as `python`.
  package static func program(_ name: String) -> URL { fixture("../.build/peers/bin/" + name) }

  /// The path of a script in Tests/Peers.
  package static func script(_ name: String) -> String { fixture("../Tests/Peers/" + name).path }
}
