import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct TokenReplyTests {
  private let store = MemoryTokenStore()

  private func api(for server: LoopbackServer, scheme: String? = nil) -> Networking<Request> {
    var grant = OAuth2Grant.clientCredentials(tokenUrl: "token", clientID: "a", clientSecret: "b")
    grant.authorizationScheme = scheme
    let api = client(for: server.url)
    api.authenticator = TokenAuthenticator(grant: grant, store: store)
    return api
  }

  @Test(arguments: ["application/x-www-form-urlencoded; charset=utf-8", "text/plain"])
  func aFormIsRead(type: String) async throws {
    let server = try LoopbackServer { _ in
      .text("access_token=a%2Bb&scope=x+y&expires_in=600&refresh_token=r\n", headers: ["Content-Type": type])
    }
    _ = try await api(for: server).request(.get("a")).value
    #expect(server.requests.last?.headers["Authorization"] == "Bearer a+b")
    #expect(store.load()?.refreshToken == "r" && store.load()?.expiresAt != nil)
  }

  @Test(
    arguments: [
      ("", nil, "Bearer"), ("bot", nil, "Bearer"), ("jwt-bearer", nil, "Bearer"), ("BEARER", nil, "Bearer"),
      ("DPoP", nil, "DPoP"), ("Token", nil, "Token"), ("bot", "Bot", "Bot"), ("JWT", "Bearer", "Bearer"),
    ] as [(String, String?, String)])
  func theScheme(type: String, chosen: String?, sent: String) async throws {
    let server = try LoopbackServer { _ in .json(#"{"access_token":"t","token_type":"\#(type)"}"#) }
    _ = try await api(for: server, scheme: chosen).request(.get("a")).value
    #expect(server.requests.last?.headers["Authorization"] == sent + " t")
  }

  @Test(
    arguments: [
      #"{"ok":false,"error":"bad_code"}"#, "error=bad_code&error_description=a+b",
      #"{"error":{"message":"bad_code"}}"#,
    ], [200, 400])
  func anErrorIsNamed(body: String, status: Int) async throws {
    let server = try LoopbackServer { _ in .text(body, status: status) }
    let error = try await failure(of: api(for: server).request(.get("a")))
    #expect(error.kind == .unacceptableStatusCode && error.reason.contains("\(status) (bad_code)"))
  }

  @Test(arguments: ["{}", "", "access_token=", #"<a href="?a&access_token=1">"#])
  func aReplyWithNoTokenIsRefused(body: String) async throws {
    let server = try LoopbackServer { _ in .text(body) }
    _ = try await failure(of: api(for: server).request(.get("a")))
    #expect(server.requests.map(\.path) == ["/token"])
  }

  @Test func aTokenIsMadeFromAResponse() async throws {
    let server = try LoopbackServer(replies: [.text("access_token=a&expires_in=60"), .text("error=bad_code")])
    let clock = ManualClock()
    let api = client(for: server.url) { $0.clock = clock }
    let token = try await Token(response: api.send(.post("token")))
    #expect(token == Token(accessToken: "a", expiresAt: clock.now + 60))
    let refusal = try await api.send(.post("token"))
    #expect(throws: NetworkError.self) { try Token(response: refusal) }
  }

  @Test(arguments: ["600", #""600""#, #"600,"expires_at":1773044130"#])
  func decodingAReplyKeepsItsExpiry(lifetime: String) throws {
    func reply(_ lifetime: String) -> Data {
      Data(#"{"access_token":"a","refresh_token":"r","token_type":"Bearer","expires_in":\#(lifetime)}"#.utf8)
    }
    let converting = JSONDecoder()
    converting.keyDecodingStrategy = .convertFromSnakeCase
    for decoder in [JSONCoder(), JSONCoder(keys: .snakeCase), JSONDecoder(), converting] as [any BodyDecoding]
    {
      let before = Date()
      let token = try decoder.decode(Token.self, from: reply(lifetime))
      #expect(token.accessToken == "a" && token.refreshToken == "r" && token.tokenType == "Bearer")
      #expect(try (before + 600...Date() + 600).contains(#require(token.expiresAt)))
      #expect(try decoder.decode(Token.self, from: reply("0")).expiresAt == nil)
      #expect(try decoder.decode(Token.self, from: reply("null")).expiresAt == nil)
      #expect(throws: DecodingError.self) { try decoder.decode(Token.self, from: reply(#""1h""#)) }
    }
  }

  @Test(arguments: [
    #"{"access_token":"a","refresh_token":""}"#,
    #"{"access_token":"a","token_type":"bearer","scope":"repo"}"#,
    #"{"access_token":"a","token_type":"bot","expires_in":0}"#,
  ])
  func aDecoderThatConvertsKeysTidiesAReplyToo(reply: String) throws {
    for decoder in [JSONCoder(), JSONCoder(keys: .snakeCase)] {
      #expect(try decoder.decode(Token.self, from: Data(reply.utf8)) == Token(accessToken: "a"))
    }
  }
}
