import Foundation
import MalibuTesting

/// A real proxy on loopback, for as long as this object lives.
package final class Proxy: Sendable {
  /// Whether tests that need proxies should run. Always true under `make test`.
  package static let isAvailable: Bool = ["tinyproxy", "microsocks"].allSatisfy(Executable.isAvailable)

  private let address: LoopbackServer.ReservedPort
  private let process: ChildProcess

  private init(_ name: String, _ arguments: [String], at address: LoopbackServer.ReservedPort) async throws {
    self.address = address
    process = try ChildProcess(Executable.installed(name), arguments)
    try await process.waitUntilListening(on: [address])
  }

  /// Starts tinyproxy, which adds `Via` to what it forwards. `directives` are more lines for its configuration.
  package static func http(_ directives: String = "") async throws -> Proxy {
    let address = try LoopbackServer.ReservedPort()
    let file = try TemporaryFolder().write(
      "Listen 127.0.0.1\nPort \(address.port)\nTimeout 600\nLogLevel Connect\n\(directives)\n",
      to: "proxy.conf")
    return try await Proxy("tinyproxy", ["-d", "-c", file.path], at: address)
  }

  /// Starts microsocks, a SOCKS5 server that insists on this user and password.
  package static func socks(user: String, password: String) async throws -> Proxy {
    let address = try LoopbackServer.ReservedPort()
    return try await Proxy(
      "microsocks", ["-i", "127.0.0.1", "-p", "\(address.port)", "-u", user, "-P", password], at: address)
  }

  /// `127.0.0.1:port`.
  package var authority: String { "127.0.0.1:\(address.port)" }

  /// What the proxy has printed so far.
  package var log: String { process.output + process.errors }
}
