import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// django-oauth-toolkit, which demands PKCE and rotates refresh tokens.
private final class Provider: Sendable {
  static let shared = Task.detached { try await Provider() }
  static let secret: String = "open sesame+1"

  private let port: LoopbackServer.ReservedPort
  private let folder: TemporaryFolder
  private let process: ChildProcess

  private init() async throws {
    port = try LoopbackServer.ReservedPort()
    folder = try TemporaryFolder()
    process = try ChildProcess(
      PythonPeers.program("python"),
      [PythonPeers.script("oauth_provider.py"), String(port.port), folder.url.path])
    try await process.waitUntilListening(on: [port])
  }

  var url: URL { port.url }

  /// Submits a form as the user's browser would, and gives the URL that it is redirected to.
  func submit(_ form: [String: String], to page: URL) async throws -> URL {
    var request = Request.post(page, contentType: .formURLEncoded, parameters: form)
    request.followsRedirects = false
    let response = try await client(for: url).request(request).value
    let location = try #require(response.headers["Location"], "\(response)")
    return try #require(URL(string: location, relativeTo: page)).absoluteURL
  }

  /// A grant whose user answers on the provider's own pages, and counts in `prompts`.
  func grant(
    for clientID: String, secret: String? = Provider.secret, approves: Bool = true,
    prompts: Locked<Int> = Locked(0)
  ) -> OAuth2Grant {
    let secret = clientID.hasSuffix("public") ? nil : secret
    guard clientID.hasPrefix("code") else {
      return .deviceCode(
        deviceUrl: "o/device-authorization/", tokenUrl: "o/token/", clientID: clientID, clientSecret: secret,
        scopes: ["read"]
      ) { code in
        prompts.withLock { $0 += 1 }
        let question = try await self.submit(["user_code": code.userCode], to: code.verificationUrl)
        _ = try await self.submit(["action": approves ? "accept" : "deny"], to: question)
      }
    }
    return .authorizationCode(
      authorizationUrl: "o/authorize/", tokenUrl: "o/token/", redirectUrl: "http://127.0.0.1/back",
      clientID: clientID, clientSecret: secret, scopes: ["read"]
    ) { page in
      prompts.withLock { $0 += 1 }
      var form = formFields(page.query(percentEncoded: true))
      form["allow"] = approves ? "Authorize" : nil
      return try await self.submit(form, to: page)
    }
  }
}

@Suite(.enabled(if: PythonPeers.isAvailable)) struct OAuthProviderTests {
  private let clock = SkippingClock()

  private func api(for provider: Provider) -> Networking<Request> {
    client(for: provider.url) { $0.clock = clock }
  }

  @Test(arguments: ["device-public", "device-confidential", "code-public", "code-confidential"])
  func aUserIsAskedOnceUntilTheirTokenIsRevoked(clientID: String) async throws {
    let provider = try await Provider.shared.value
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let store = FileTokenStore(file: folder.file("token"))
    let prompts = Locked(0)
    func launch() async throws -> Networking<Request> {
      let api = api(for: provider)
      try await api.signIn(with: provider.grant(for: clientID, prompts: prompts), store: store)
      #expect(try await api.send(.get("me")).toString() == "ada read")
      return api
    }

    let running = try await launch()
    let first = try #require(try store.load())
    #expect(abs(try #require(first.expiresAt).timeIntervalSince(clock.now) - 3600) < 1)
    _ = try await launch()
    #expect(try store.load() == first)

    // One refresh by a request and one by a launch, each with the refresh token that the last has left.
    clock.skip(3600)
    try await running.send(.get("me"))
    clock.skip(3600)
    _ = try await launch()
    #expect(try store.load()?.refreshToken != first.refreshToken)
    #expect(prompts.value == 1)

    try store.save(first)
    _ = try await launch()
    #expect(prompts.value == 2)
  }

  @Test(arguments: ["device-public", "code-public"])
  func aDenialIsReported(clientID: String) async throws {
    let provider = try await Provider.shared.value
    let api = api(for: provider)
    let error = try await #require(throws: NetworkError.self) {
      try await api.signIn(with: provider.grant(for: clientID, approves: false))
    }
    #expect(error.kind == .signInRefused && error.reason.contains("access_denied"), "\(error)")
    #expect(api.authenticator == nil)
  }

  @Test(arguments: ["device-confidential", "code-confidential"])
  func aWrongSecretIsNamed(clientID: String) async throws {
    let provider = try await Provider.shared.value
    let error = try await #require(throws: NetworkError.self) {
      try await api(for: provider).signIn(with: provider.grant(for: clientID, secret: "wrong"))
    }
    #expect(error.kind == .unacceptableStatusCode && error.reason.contains("invalid_client"), "\(error)")
  }

  @Test func aCodeThatNobodyEntersExpires() async throws {
    let provider = try await Provider.shared.value
    let grant = OAuth2Grant.deviceCode(
      deviceUrl: "o/device-authorization/", tokenUrl: "o/token/", clientID: "device-public"
    ) { _ in clock.skip(1788) }
    let error = try await #require(throws: NetworkError.self) {
      try await api(for: provider).signIn(with: grant)
    }
    #expect(error.kind == .timedOut && clock.sleeps == [5, 5], "\(error)")
  }
}
