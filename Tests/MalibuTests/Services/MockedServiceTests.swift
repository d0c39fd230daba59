import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct MockedServiceTests {
  let mocks = MockProvider<Request>()
  let echo = Mock.dynamic { Mock(data: Data("mock \($0.headers["Authorization"] ?? "nobody")".utf8)) }

  @Test func stubsAndAPretendTokenStayInTheirInstance() async throws {
    let server = try LoopbackServer.issuingTokens()
    let store = MemoryTokenStore()
    let locator = ServiceLocator(at: server.base, store: store)
    mocks.register(echo, for: .get("who"))
    let pretending = try locator.search(mocks: mocks, token: "fake")
    let plain = try locator.search(mocks: mocks)
    #expect(try await pretending.text() == "mock Bearer fake")
    #expect(try await plain.text() == "mock nobody")
    #expect(try await locator.search.text() == "nobody")
    #expect(try await locator.search(mocks: MockProvider()).text() == "nobody")
    #expect(try store.load() == nil && locator.token == nil)
    try await locator.authenticate().value
    #expect(try await [pretending.text(), plain.text()] == ["mock Bearer fake", "mock Bearer t1"])
    #expect(try await plain.text("unmatched") == "Bearer t1")
  }

  @Test(arguments: [nil, "fake"]) func aStubbed401LeavesTheRealTokenAlone(token: String?) async throws {
    let server = try LoopbackServer.issuingTokens()
    let store = MemoryTokenStore()
    let locator = ServiceLocator(at: server.base, store: store)
    try await locator.authenticate().value
    mocks.register(Mock(statusCode: 401), matching: RequestMatcher())
    #expect(try await locator.search(mocks: mocks, token: token).request(.get("a")).value.statusCode == 401)
    #expect(store.load()?.accessToken == "t1")
    #expect(server.requests.count == 1)
  }

  @Test func mocksSeeTheServicesOwnPathsAndHooksSeeTheWholeOne() async throws {
    let server = try LoopbackServer.issuingTokens()
    let locator = ServiceLocator(at: server.base + "/api")
    locator.client.beforeEach = { $0.adding(headers: ["Authorization": $0.resource]) }
    let mocks = MockProvider<Request> { $0.resource == "who" ? echo : nil }
    mocks.isStrict = true
    mocks.register(echo, for: .get("books"))
    let search = try locator.search(mocks: mocks)
    #expect(try await search.text() == "mock search/1.1/who")
    #expect(try await failure(of: search.request(.get("boks"))).reason.contains("/api/search/1.1/books"))
    mocks.isEnabled = false
    #expect(try await search.text() == "search/1.1/who")
  }

  @Test func itWritesNothingThatTheRealClientReads() async throws {
    let server = try LoopbackServer { request in
      .text(
        request.headers["Cookie"] ?? "none",
        headers: ["Set-Cookie": "a=1; Max-Age=600", "Cache-Control": "max-age=600"])
    }
    let folder = try TemporaryFolder()
    var settings = SessionConfiguration.default
    settings.directory = folder.url
    settings.cache = MemoryCache()
    let locator = ServiceLocator(at: server.base, settings: settings)
    mocks.register(Mock(error: NetworkError(kind: .unreachable)), for: .post("a"))
    let search = try locator.search(mocks: mocks)
    #expect(try await search.text() == "none")
    #expect(try await failure(of: search.request(.post("a", storePolicy: .offline))).isStored)
    #expect(try FileManager.default.contentsOfDirectory(atPath: folder.path).isEmpty)
    #expect(try locator.client.offlineStore.pending().isEmpty)
    #expect(try await locator.search.text() == "none")
    #expect(server.requests.count == 2)
  }
}
