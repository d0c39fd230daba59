import Foundation
import MalibuTesting

/// A real httpbin on loopback, for as long as this object lives. It says how it understood a request, which
/// makes it an independent judge of encodings.
package final class Httpbin: Sendable {
  /// Whether tests that need httpbin should run. Always true under `make test`.
  package static let isAvailable: Bool =
    Executable.areAllRequired
    || FileManager.default.fileExists(atPath: "/usr/lib/python3/dist-packages/httpbin")

  /// The system's Python, which sees Debian's packages even when another is first on the `PATH`.
  private static let python = URL(fileURLWithPath: "/usr/bin/python3")
  private static let starting = Task.detached { try await Httpbin() }

  private let address: LoopbackServer.ReservedPort
  private let process: ChildProcess

  /// Starts an httpbin of the caller's own, perhaps at an address that has been down until now.
  package init(at address: LoopbackServer.ReservedPort? = nil) async throws {
    self.address = try address ?? LoopbackServer.ReservedPort()
    process = try ChildProcess(
      Self.python, ["-m", "httpbin.core", "--host", "127.0.0.1", "--port", String(self.address.port)])
    try await process.waitUntilListening(on: [self.address])
  }

  /// One httpbin for all tests, started on first use.
  package static func shared() async throws -> Httpbin { try await starting.value }

  /// The server's address, with no final slash.
  package var url: URL { address.url }

  /// Kills the server and waits until its port refuses connections.
  package func stop() async throws {
    process.kill()
    try await process.waitForExit()
  }
}
