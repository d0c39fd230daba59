import Foundation
import Malibu
import Testing

@testable import Notes

@Test func aNoteWaitsUntilTheServerIsBack() async throws {
  var settings = SessionConfiguration.ephemeral
  settings.baseUrl = "https://notes.example"
  settings.offline.store = MemoryRequestStore()
  let mocks = MockProvider<NotesAPI>()
  mocks.isStrict = true
  let client = NotesClient(api: Networking(mockProvider: mocks, sessionConfiguration: settings))

  mocks.register(Mock(error: NetworkError(kind: .unreachable)), matching: RequestMatcher())
  try await client.add("Buy milk")
  let offline = try await client.sync()
  #expect(offline.saved.isEmpty)
  #expect(offline.waiting.map(\.text) == ["Buy milk"])

  mocks.register(Mock(statusCode: 204), matching: RequestMatcher(method: .put))
  mocks.register(Mock(encodable: offline.waiting), for: .list)
  let online = try await client.sync()
  #expect(online.saved == offline.waiting)
  #expect(try client.api.offlineStore.pending().isEmpty)
}
