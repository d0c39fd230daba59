import Foundation
import Malibu

/// The program that tests start when they need a second process: to kill it, to limit it, or to measure it.
///
/// The first argument picks a probe, which gets the rest.
@main enum Probe {
  static func main() async throws {
    let arguments = Array(CommandLine.arguments.dropFirst(2))
    switch CommandLine.arguments.dropFirst().first {
    case "cache": try await CacheProbe.run(arguments)
    case "digests": for text in arguments { say("\(SHA256.hex(of: text)) \(MD5.hex(of: text))") }
    case "outbox": try await OutboxProbe.run(arguments)
    case "resources": try await ResourceProbe(arguments: arguments).run()
    case "transfer": try await TransferProbe.run(arguments)
    default:
      say("Usage: Probe cache|digests|outbox|resources|transfer ARGUMENT...")
      exit(2)
    }
  }
}

extension SessionConfiguration {
  /// These settings for a client named "probe" that keeps its files in `folder`.
  func probing(folder: String, baseUrl: String) -> SessionConfiguration {
    var settings = self
    settings.name = "probe"
    settings.directory = URL(fileURLWithPath: folder)
    settings.baseUrl = baseUrl
    return settings
  }
}

/// Prints a line without buffering, so that it is not lost if the process is killed.
func say(_ line: String) { FileHandle.standardOutput.write(Data((line + "\n").utf8)) }
