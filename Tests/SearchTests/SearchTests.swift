import Malibu
import Testing

@testable import Search

/// Every answer here is a stub: the mocks are strict, so nothing reaches a network.
@Suite struct SearchTests {
  let locator: ServiceLocator
  let mocks = MockProvider<Request>()
  let service: SearchService

  init() throws {
    locator = try SearchCommand.locator(from: [:])
    mocks.isStrict = true
    service = try #require(
      locator.service(
        forType: SearchService.self, mocks: mocks, authenticatedWith: Token(accessToken: "test")))
  }

  func lines(for text: String) async throws -> [String] {
    var lines: [String] = []
    try await SearchCommand.search(for: text, with: locator) { lines.append($0) }
    return lines
  }

  func stub(page: Int, with mock: Mock) {
    mocks.register(
      mock,
      matching: RequestMatcher(
        path: "books", parameters: ["page": page], headers: ["Authorization": "Bearer test"]))
  }

  @Test func logsInAndPrintsEveryPage() async throws {
    let lines = try await lines(for: "sea")
    #expect(lines.count == 5)
    #expect(lines.first == "1. The Sea-Wolf (1904)")
    #expect(lines.last == "5. Sea of Poppies (2008)")
    #expect(try locator.token?.accessToken == "sample-token")
  }

  @Test func suggestsWhenNothingIsFound() async throws {
    #expect(try await lines(for: "see") == ["Nothing found. Try: sea"])
  }

  @Test func isRefusedBeforeLoggingIn() async throws {
    let real = try #require(locator.service(forType: SearchService.self))
    let error = await #expect(throws: NetworkError.self) { try await real.firstHits(1, for: "sea") }
    #expect(error?.response?.statusCode == 401)
  }

  @Test func reportsAWrongSecret() async throws {
    mocks.register(Mock(json: ["error": "invalid_client"], statusCode: 401), for: .post("oauth/token"))
    locator.client.mockProvider = mocks
    let error = await #expect(throws: NetworkError.self) { try await lines(for: "sea") }
    #expect(error?.reason == "the token request got 401 (invalid_client)")
  }

  @Test func fetchesOnlyThePagesThatItNeeds() async throws {
    stub(page: 1, with: SampleData.file("sea-1"))
    stub(page: 2, with: SampleData.file("sea-2"))
    #expect(try await service.firstHits(3, for: "sea").map(\.year) == [1904, 1952, 1966])
  }

  @Test func failsWhenALaterPageDoes() async throws {
    stub(page: 1, with: SampleData.file("sea-1"))
    stub(page: 2, with: Mock(error: NetworkError(kind: .unreachable)))
    let error = await #expect(throws: NetworkError.self) { try await service.firstHits(3, for: "sea") }
    #expect(error?.kind == .unreachable)
  }

  @Test func aServerNeedsCredentials() {
    #expect(throws: SearchCommand.Failure.self) {
      try SearchCommand.locator(from: ["SEARCH_URL": SampleData.environment.baseUrl])
    }
  }
}
