import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

struct RequestChoiceTests {
  private let server: LoopbackServer

  init() throws {
    server = try LoopbackServer { request in
      switch request.path {
      case "/old": .text("moved", status: 307, headers: ["Location": "/new"])
      case "/missing": .text("no\nsuch", status: 404)
      default: .text("new")
      }
    }
  }

  @Test(arguments: [true, false], [nil, true, false] as [Bool?])
  func theRequestDecidesOnRedirects(setting: Bool, choice: Bool?) async throws {
    var request = Request.get("old")
    request.followsRedirects = choice
    let response = try await client(for: server.url) { $0.followsRedirects = setting }.request(request).value
    #expect(response.statusCode == (choice ?? setting ? 200 : 307))
    #expect(server.requests.count == (choice ?? setting ? 2 : 1))
  }

  @Test func aCachePolicyDoesNotAnswerWithTheEndOfTheRedirect() async throws {
    let api = client(for: server.url) { $0.cachePolicy = .cacheFirstNetworkIfNotFoundOrExpired }
    var request = Request.get("old")
    _ = try await api.request(request).value
    #expect(try await api.request(request).value.source == .cache)
    request.followsRedirects = false
    #expect(try await api.request(request).value.statusCode == 307)
  }

  @Test func theChoiceIsStored() async throws {
    let api = client(for: server.url, in: try TemporaryFolder())
    api.offlineStore.isPaused = true
    var request = Request.post("old")
    request.followsRedirects = false
    try await api.enqueue(request)
    #expect(try api.offlineStore.pending().map(\.request.followsRedirects) == [false])
    api.offlineStore.isPaused = false
    _ = try await api.replay().value
    #expect(Set(server.requests.map(\.path)) == ["/old"])
  }

  @Test func aStreamAcceptsTheStatusesThatItIsGiven() async throws {
    let api = client(for: server.url)
    let missing = try await api.stream(.get("missing"), statusCodes: 200..<500)
    #expect(missing.response.statusCode == 404)
    #expect(try await missing.body.collect() == Data("no\nsuch".utf8))
    var request = Request.get("old")
    request.followsRedirects = false
    #expect(try await api.stream(request, statusCodes: [307]).body.collect() == Data("moved".utf8))
    let error = try await #require(throws: NetworkError.self) {
      try await api.stream(.get("new"), statusCodes: [404])
    }
    #expect(error.kind == .unacceptableStatusCode && error.response?.data == Data("new".utf8))
  }
}
