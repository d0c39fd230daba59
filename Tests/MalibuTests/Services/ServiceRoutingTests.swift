import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct ServiceRoutingTests {
  struct Unversioned: Service {
    static let servicePath = "a b?#"
    static let serviceVersion = ""
    let client: ServiceClient
  }

  @Test func givesOneInstanceOfWhatIsRegistered() throws {
    let locator = ServiceLocator(at: try LoopbackServer.issuingTokens().base)
    let accounts = try #require(locator.service(forType: AccountsAPI.self))
    #expect(accounts === locator.service(forType: AccountsAPI.self))
    #expect(locator.service(forType: Unversioned.self) == nil)
    #expect(locator.service(forType: Unversioned.self, mocks: MockProvider()) == nil)
    #expect(ServiceLocator.shared == nil)
    ServiceLocator.shared = locator
    #expect(ServiceLocator.shared === locator)
    ServiceLocator.shared = nil
  }

  @Test func prefixesResourcesButNotAbsoluteURLs() async throws {
    let server = try LoopbackServer.issuingTokens()
    let locator = ServiceLocator(at: server.base + "/api/")
    for resource in ["a", "/a/", "", "?q=1", "search/1.1", server.base + "/api/search/1.1/b"] {
      _ = try await locator.search.text(resource)
    }
    _ = try await locator.accounts.text("me")
    #expect(
      server.requests.map(\.target) == [
        "/api/search/1.1/a", "/api/search/1.1/a/", "/api/search/1.1", "/api/search/1.1?q=1",
        "/api/search/1.1/search/1.1", "/api/search/1.1/b", "/api/v2/accounts/me",
      ])
    #expect(server.connectionCount == 1)
    #expect(try await failure(of: locator.search.request(.get("../../v2"))).kind == .invalidRequest)
  }

  @Test func aPrefixStaysAPath() async throws {
    let server = try LoopbackServer.issuingTokens()
    let locator = ServiceLocator(
      services: [Unversioned.self, Unversioned.self], environment: ServerEnvironment(baseUrl: server.url),
      applicationKey: "k", applicationSecret: "s", sessionConfiguration: .ephemeral)
    _ = try await locator.service(forType: Unversioned.self)?.client.text("c")
    #expect(server.requests.map(\.target) == ["/a%20b%3F%23/c"])
  }

  @Test func aBadBaseURLFailsRequestsAndSigningIn() async throws {
    let locator = ServiceLocator(at: "staging")
    #expect(try await failure(of: locator.search.request(.get("a"))).reason.contains("base URL"))
    #expect(try await failure(of: locator.authenticate()).reason.contains("base URL"))
  }

  @Test func everyKindOfCallIsPrefixedAndSequencesAreCold() async throws {
    let server = try LoopbackServer.issuingTokens {
      $0.path.hasSuffix("events")
        ? .text("data: hi\n\n", headers: ["Content-Type": "text/event-stream"]) : nil
    }
    let locator = ServiceLocator(at: server.base, mode: .sync)
    let search = try locator.search
    let pages = search.pages(TypedRequest<String>(.get("pages")))
    let updates = search.updates(TypedRequest<String>(.get("updates")))
    let events = search.events(.post("events"))
    try await locator.authenticate().value
    _ = try await search.load(TypedRequest<String>(.get("load"))).value
    _ = try await search.download(.get("download"), to: TemporaryFolder().file("f")).value
    for try await _ in try await search.stream(.get("stream")).body {}
    for _ in 1...2 {
      for try await page in pages { #expect(page.body == "Bearer t1") }
      for try await update in updates { #expect(update.body == "Bearer t1") }
      for try await event in events { #expect(event.data == "hi") }
    }
    let expected = ["load", "download", "stream", "pages", "updates", "events", "pages", "updates", "events"]
    #expect(server.requests.dropFirst().map(\.target) == expected.map { "/search/1.1/" + $0 })
  }

  @Test(arguments: [
    "?page=2", "items?page=2", "/api/search/1.1/items?page=2", "HOST/api/search/1.1/items?page=2",
  ])
  func aLinkHeaderIsNotPrefixed(link: String) async throws {
    let server = try LoopbackServer { request in
      let target = link.replacingOccurrences(of: "HOST", with: "http://" + (request.headers["Host"] ?? ""))
      return .text("page", headers: request.query == nil ? ["Link": "<\(target)>; rel=next"] : [:])
    }
    for try await _ in try ServiceLocator(at: server.base + "/api").search.pages(
      TypedRequest<String>(.get("items")))
    {}
    #expect(server.requests.map(\.target) == ["/api/search/1.1/items", "/api/search/1.1/items?page=2"])
  }

  @Test(arguments: [
    "items?page=2", "/items?page=2", "/api/search/1.1/items?page=2", "HOST/api/search/1.1/items?page=2",
  ])
  func aNextRequestIsPrefixedOnce(link: String) async throws {
    let server = try LoopbackServer.issuingTokens()
    let next = Request.get(link.replacingOccurrences(of: "HOST", with: server.base))
    let search = try ServiceLocator(at: server.base + "/api").search
    for try await _ in search.pages(TypedRequest<String>(.get("items")), next: { _ in next }).prefix(2) {}
    #expect(server.requests.map(\.target) == ["/api/search/1.1/items", "/api/search/1.1/items?page=2"])
  }

  @Test func aStoredRequestIsReplayedWithOnePrefixInItsOwnEnvironment() async throws {
    let address = try LoopbackServer.ReservedPort()
    let staging = try LoopbackServer.issuingTokens()
    var settings = SessionConfiguration.ephemeral
    settings.name = "app"
    settings.directory = try TemporaryFolder().url
    let locator = ServiceLocator(at: address.url.absoluteString, settings: settings)
    #expect(try await failure(of: locator.search.request(.post("a", storePolicy: .offline))).isStored)
    #expect(try ServiceLocator(at: staging.base, settings: settings).client.offlineStore.pending().isEmpty)
    let server = try LoopbackServer(port: address.port) { _ in .status(204) }
    _ = try await locator.client.replay().value
    #expect(server.requests.map(\.target) == ["/search/1.1/a"])
  }

  @Test func theWholeLocatorTakesAnotherTransport() async throws {
    struct Echo: Transport {
      func send(_ request: PreparedRequest) async throws -> Reply {
        let text =
          request.method == .post
          ? #"{"access_token": "e"}"# : "\(request.url.path) \(request.headers["Authorization"] ?? "")"
        return Reply(statusCode: 200, headers: [:], body: ByteStream(Data(text.utf8)))
      }
    }
    let server = try LoopbackServer.issuingTokens()
    let locator = ServiceLocator(at: server.base, transport: Echo())
    try await locator.authenticate().value
    #expect(try await locator.search.text() == "/search/1.1/who Bearer e")
    #expect(try await locator.accounts.text() == "/v2/accounts/who Bearer e")
    #expect(try await locator.search(mocks: MockProvider()).text() == "/search/1.1/who Bearer e")
    #expect(server.connectionCount == 0)
  }
}
