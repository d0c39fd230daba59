import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct MockReplyTests {
  private struct Book: Codable {
    let title: String
  }

  private static let books = URL(fileURLWithPath: #filePath + "/../../../../Fixtures/books.json").standardized

  private func answer(with mock: Mock) throws -> NetworkPromise {
    client(for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in mock }).request(.get("a"))
  }

  @Test(arguments: [
    Mock(fileName: "books.json"), Mock(fileURL: books), Mock(json: [["title": "Dune"]]),
    Mock(encodable: [Book(title: "Dune")]), Mock(data: Data(#"[{"title":"Dune"}]"#.utf8)),
  ])
  func answers(mock: Mock) async throws {
    #expect(try await answer(with: mock).validate().decode(using: [Book].self).value.first?.title == "Dune")
  }

  @Test func takesFoundationsResponse() async throws {
    let head = HTTPURLResponse(
      url: Self.books, statusCode: 201, httpVersion: nil, headerFields: ["ETag": "1"])
    let response = try await answer(with: Mock(response: head, data: Data([1]), error: nil)).value
    #expect(response.statusCode == 201 && response.headers["etag"] == "1" && response.source == .mock)
  }

  @Test func aMocked500FailsAsARealOneDoes() async throws {
    let server = try LoopbackServer { _ in .status(500) }
    let mocks = MockProvider<Request> { _ in Mock(statusCode: 500) }
    let api = client(for: server.url, mocks: mocks)
    let mocked = try await failure(of: api.request(.get("a")).validate())
    #expect(server.connectionCount == 0)
    mocks.isEnabled = false
    let real = try await failure(of: api.request(.get("a")).validate())
    #expect(mocked.description == real.description && server.connectionCount == 1)
  }

  @Test func noMockMeansTheNetwork() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let response = try await client(for: server.url, mocks: MockProvider { _ in nil }).request(.get("a"))
      .value
    #expect(response.source == .network && server.requests.count == 1)
  }

  @Test func failures() async throws {
    #expect(try await failure(of: answer(with: Mock(fileName: "absent.json"))).reason.contains("absent.json"))
    #expect(try await failure(of: answer(with: Mock(error: NetworkError(kind: .tls)))).kind == .tls)
  }

  @Test func delaysAddUp() async throws {
    let clock = ManualClock()
    let mocks = MockProvider<Request>(delay: 1) { _ in Mock(delay: 2) }
    let reply = client(for: try LoopbackServer.ReservedPort().url, mocks: mocks) { $0.clock = clock }
      .request(.get("a"))
    #expect(try await clock.waitForSleep() == 3)
    clock.advance(by: 3)
    #expect(try await reply.value.statusCode == 200)
  }
}
