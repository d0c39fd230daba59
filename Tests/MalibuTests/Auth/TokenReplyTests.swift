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
}
