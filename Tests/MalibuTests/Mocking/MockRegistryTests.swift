import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct MockRegistryTests {
  private let mocks = MockProvider<Request>()
  private let port: LoopbackServer.ReservedPort
  private let api: Networking<Request>

  init() throws {
    port = try LoopbackServer.ReservedPort()
    api = client(for: port.url.appendingPathComponent("v1"), mocks: mocks)
  }

  /// The status, or `nil` if the request went to the network, where nothing listens.
  private func status(_ request: Request) async throws -> Int? {
    do {
      return try await api.request(request).value.statusCode
    } catch let error as NetworkError where error.kind == .unreachable {
      return nil
    }
  }

  private func statuses(of mock: Mock, count: Int) async throws -> [Int?] {
    mocks.register(mock, for: .get("a"))
    var seen: [Int?] = []
    for _ in 0..<count { seen.append(try await status(.get("a"))) }
    return seen
  }

  @Test func registersAndRemoves() async throws {
    let typed = TypedRequest<Int>(.get("count"))
    mocks.register(Mock(json: 3), for: typed)
    mocks.register(Mock(statusCode: 201), for: .post("books", parameters: ["title": "Dune"]))
    #expect(try await api.load(typed).value.body == 3)
    #expect(try await status(.post("books", parameters: ["title": "Dune"])) == 201)
    #expect(try await status(.post("books", parameters: ["title": "Emma"])) == nil)
    #expect(try await status(.put("books", parameters: ["title": "Dune"])) == nil)
    mocks.unregister(typed)
    mocks.unregister(.post("books", parameters: ["title": "Dune"]))
    #expect(try await status(typed.request) == nil)
    #expect(try await status(.post("books", parameters: ["title": "Dune"])) == nil)
  }

  @Test func anEndpointIsRegisteredByItsCase() async throws {
    enum Shelf: RequestConvertible {
      case books
      static let baseUrl: URLStringConvertible? = "http://127.0.0.1:1"
      var request: Request { .get("books") }
    }
    let mocks = MockProvider<Shelf>()
    let api = Networking(mockProvider: mocks, sessionConfiguration: .ephemeral)
    mocks.isStrict = true
    mocks.register(Mock(statusCode: 201), for: .books)
    #expect(try await api.request(.books).value.statusCode == 201)
    mocks.unregister(.books)
    #expect(try await failure(of: api.request(.books)).kind == .invalidRequest)
  }

  @Test func theMostExactingMatcherWins() async throws {
    let signed = RequestMatcher(
      path: "books/*", parameters: ["full": true], headers: ["x-a": "1"], isAuthenticated: true)
    let exacting = Request.get("books/7", parameters: ["full": true, "more": 1], headers: ["X-A": "1"])
    mocks.register(Mock(statusCode: 202), matching: signed)
    mocks.register(Mock(statusCode: 201), matching: RequestMatcher(method: .get, path: "books/*"))
    #expect(try await status(exacting) == 201)
    api.authenticate(bearerToken: "t")
    #expect(try await status(exacting) == 202)
    #expect(try await status(.get("books/7/pages")) == nil)
    mocks.unregister(matching: signed)
    #expect(try await status(exacting) == 201)
    mocks.unregisterAll()
    #expect(try await status(exacting) == nil)
  }

  @Test func cyclesAndSeeds() async throws {
    let choices = (200..<204).map { Mock(statusCode: $0) }
    #expect(try await statuses(of: .cycle(choices), count: 5) == [200, 201, 202, 203, 200])
    let series = try await statuses(of: .random(choices, seed: 1), count: 30)
    #expect(try await statuses(of: .random(choices, seed: 1), count: 30) == series && Set(series).count == 4)
    #expect(try await statuses(of: .random(choices, seed: 2), count: 30) != series)
    await #expect(throws: NetworkError.self) { try await statuses(of: .cycle([]), count: 1) }
  }

  @Test func aComputedMockSeesTheSignedRequest() async throws {
    mocks.register(
      .dynamic { Mock(statusCode: $0.headers["Authorization"] == "Bearer new" ? 200 : 401) }, for: .get("a"))
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "old")) { _ in Token(accessToken: "new")
    }
    #expect(try await status(.get("a")) == 200)
  }

  @Test func strictModeShowsTheNearest() async throws {
    mocks.isStrict = true
    mocks.register(Mock(), for: .get("authors"))
    mocks.register(Mock(), for: .get("books", parameters: ["page": 1, "token": "hush"]))
    let error = try await failure(of: api.request(.get("books", parameters: ["page": 2, "token": "hush"])))
    #expect(
      error.reason == #"no mock matches; the nearest is GET books, but the parameter page is "2", not "1""#)
    #expect(
      try await failure(of: api.request(.get("autors"))).reason.hasSuffix("is /v1/autors, not /v1/authors"))
    #expect(try await !failure(of: api.request(.get("books?page=1&token=x"))).description.contains("hush"))
    mocks.isEnabled = false
    #expect(try await status(.get("authors")) == nil)
  }

  @Test func usersWriteTheirOwn() async throws {
    struct Echo: Stub {
      func reply(to request: PreparedRequest) -> Reply {
        Reply(statusCode: 200, body: ByteStream(Data(request.url.path.utf8)))
      }
    }
    struct Everything: MockProviding {
      func mock(answering request: PreparedRequest, proposed: Mock?) -> Mock? { Mock(Echo()) }
    }
    api.mockProvider = Everything()
    #expect(try await api.request(.get("a")).toString().value == "/v1/a")
    api.mockProvider = nil
    #expect(try await status(.get("a")) == nil)
  }
}
