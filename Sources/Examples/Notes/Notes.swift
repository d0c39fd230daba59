import Foundation
import Malibu

@main
struct Notes {
  static func main() async throws {
    var settings = SessionConfiguration.default
    settings.name = "notes"
    settings.baseUrl = "http://127.0.0.1:" + (ProcessInfo.processInfo.environment["PORT"] ?? "8080")
    let client = NotesClient(api: Networking(sessionConfiguration: settings))

    let text = CommandLine.arguments.dropFirst().joined(separator: " ")
    if !text.isEmpty { try await client.add(text) }

    let (saved, waiting) = try await client.sync()
    for note in saved { print("saved:   \(note.text)") }
    for note in waiting { print("waiting: \(note.text)") }
  }
}
