import Foundation
import Malibu

struct NotesClient {
  let api: Networking<NotesAPI>

  /// Returns once the note is on disk, whether or not the server is up.
  func add(_ text: String) async throws {
    try await api.enqueue(.save(Note(id: UUID().uuidString, text: text)))
  }

  /// Sends the stored notes. Returns the server's notes, and those that still wait to be sent.
  func sync() async throws -> (saved: [Note], waiting: [Note]) {
    _ = try await api.replay().value
    let waiting = try api.offlineStore.pending()
      .compactMap { try $0.body?.data }
      .map { try JSONDecoder().decode(Note.self, from: $0) }
    let saved = try await api.request(.list)
      .validate()
      .decode(using: [Note].self)
      .recover { error -> [Note] in
        // The server is down and no list has been cached yet.
        guard (error as? NetworkError)?.kind == .unreachable else { throw error }
        return []
      }
      .value
    return (saved, waiting.filter { !saved.contains($0) })
  }
}
