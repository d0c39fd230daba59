import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What providers other than the one in ``OAuthProviderTests`` do, and what goes wrong on the way to any.
@Suite struct OAuthFlowTests {
  private static let offer: String =
    #"{"device_code":"d3v1c3","user_code":"AB-12","verification_uri":"https://a.example/d","expires_in":900}"#
  private static let token: String =
    #"{"access_token":"acc3ss","refresh_token":"r3fr3sh","expires_in":"600"}"#

  private let clock = SkippingClock()
  private let store = MemoryTokenStore()
  private let shown = Locked<[DeviceCode]>([])

  private var device: OAuth2Grant {
    .deviceCode(deviceUrl: "device", tokenUrl: "token", clientID: "cli", scopes: ["a", "b"]) { code in
      shown.withLock { $0.append(code) }
    }
  }

  /// `STATE` in the redirect's query stands for the one that was sent.
  private func browser(comingBackWith query: String, opening pages: Locked<[URL]> = Locked([])) -> OAuth2Grant
  {
    .authorizationCode(
      authorizationUrl: "authorize?prompt=consent&state=old", tokenUrl: "token", redirectUrl: "app://back",
      clientID: "cli", clientSecret: "s3cr3t"
    ) { page in
      pages.withLock { $0.append(page) }
      let state = try #require(formFields(page.query(percentEncoded: true))["state"])
      return try #require(URL(string: "app://back?" + query.replacingOccurrences(of: "STATE", with: state)))
    }
  }

  private func signIn(_ grant: OAuth2Grant, at server: LoopbackServer) -> Promise<TokenAuthenticator> {
    let api = client(for: server.url) { $0.clock = clock }
    return Promise { try await api.signIn(with: grant, store: store) }
  }

  @Test func gitHubAnswersWithFormsAndErrorsInA200() async throws {
    let server = try LoopbackServer(replies: [
      .text(
        "device_code=d&expires_in=899&interval=5&user_code=AB-12&verification_uri=https%3A%2F%2Fa.example%2Fd"
      ),
      .text("error=authorization_pending&error_description=Still+pending"),
      .text("error=slow_down&interval=20"),
      .text("error=authorization_pending"), .text("access_token=gho&scope=a%2Cb&token_type=bearer"),
    ])
    #expect(try await signIn(device, at: server).value.token == Token(accessToken: "gho"))
    #expect(clock.sleeps == [5, 5, 20, 20])
    #expect(shown.value.map { "\($0.userCode) \($0.verificationUrl)" } == ["AB-12 https://a.example/d"])
    #expect(server.requests.first?.text == "client_id=cli&scope=a%20b")
    #expect(
      formFields(server.requests.last?.text) == [
        "client_id": "cli", "device_code": "d", "grant_type": "urn:ietf:params:oauth:grant-type:device_code",
      ])
  }

  @Test func googleHasItsOwnNameAndStatuses() async throws {
    let server = try LoopbackServer(replies: [
      .json(
        #"{"device_code":"d","user_code":"A","verification_url":"https://a.example/#/d","interval":"2","#
          + #""verification_uri_complete":"https://a.example/#/d?c=A"}"#),
      .json(#"{"error":"authorization_pending"}"#, status: 428),
      .json(#"{"error":"slow_down"}"#, status: 403),
      .json(Self.token),
    ])
    _ = try await signIn(device, at: server).value
    #expect(clock.sleeps == [2, 2, 7] && store.load()?.expiresAt == clock.now + 600)
    #expect(shown.value.first?.verificationUrl.absoluteString == "https://a.example/#/d")
    #expect(shown.value.first?.completeUrl?.absoluteString == "https://a.example/#/d?c=A")
  }

  @Test func pollingOutlastsAnOutage() async throws {
    let server = try LoopbackServer(replies: [
      .json(Self.offer), .text("<html>", status: 502), .close,
      .text("", status: 429, headers: ["Retry-After": "90"]),
      .json(#"{"status":400,"message":"authorization_pending"}"#, status: 400), .json(Self.token),
    ])
    #expect(try await signIn(device, at: server).value.token?.accessToken == "acc3ss")
    #expect(clock.sleeps == [5, 10, 20, 90, 5])
  }

  @Test func anOutageUntilTheCodeExpiresIsNamed() async throws {
    let server = try LoopbackServer { $0.path == "/device" ? .json(Self.offer) : .text("", status: 503) }
    let error = try await failure(of: signIn(device, at: server))
    #expect(error.kind == .timedOut && error.reason.contains("503") && clock.sleeps.max() == 60, "\(error)")
  }

  @Test(arguments: [
    ("access_denied", NetworkError.Kind.signInRefused), ("authorization_declined", .signInRefused),
    ("expired_token", .timedOut), ("incorrect_device_code", .unacceptableStatusCode),
  ])
  func aFinalAnswerEndsThePolling(code: String, kind: NetworkError.Kind) async throws {
    let server = try LoopbackServer(replies: [
      .json(Self.offer), .json(#"{"error":"\#(code)","error_description":"Not\n d3v1c3"}"#),
    ])
    let error = try await failure(of: signIn(device, at: server))
    #expect(error.kind == kind && error.reason.hasSuffix("(\(code)): Not REDACTED"), "\(error)")
    #expect(server.requests.count == 2 && store.load() == nil)
  }

  @Test(arguments: [
    ("https://a.example/d", "file:///bin/sh", "not an http"), ("AB-12", #"\u001b[2J"#, "control character"),
    ("user_code", "other", "no user_code"), ("device_code", "error", "200 (d3v1c3)"),
  ])
  func aFaultyOfferIsNotShown(text: String, replacement: String, cause: String) async throws {
    let server = try LoopbackServer(replies: [
      .json(Self.offer.replacingOccurrences(of: text, with: replacement))
    ])
    let error = try await failure(of: signIn(device, at: server))
    #expect(error.reason.contains(cause) && shown.value.isEmpty, "\(error)")
  }

  @Test(arguments: [false, true])
  func cancellingStopsThePolling(all: Bool) async throws {
    let server = try LoopbackServer(replies: [.json(Self.offer)])
    let clock = ManualClock()
    let api = client(for: server.url) { $0.clock = clock }
    let task = Task { try await api.signIn(with: device) }
    try await clock.waitForSleep()
    if all { api.cancelAllRequests() } else { task.cancel() }
    await #expect(throws: CancellationError.self) { try await task.value }
    #expect(api.authenticator == nil && server.requests.count == 1)
  }

  @Test func eachAuthorizationHasItsOwnStateAndVerifier() async throws {
    let server = try LoopbackServer { _ in .json(Self.token) }
    let pages = Locked<[URL]>([])
    for _ in 1...2 {
      store.save(nil)
      _ = try await signIn(browser(comingBackWith: "code=4%2Fa&state=STATE#_=_", opening: pages), at: server)
        .value
    }
    let queries = pages.value.map { formFields($0.query(percentEncoded: true)) }
    #expect(
      Set(queries.map { $0["state"] }).count == 2 && Set(queries.map { $0["code_challenge"] }).count == 2)
    #expect(queries[0]["prompt"] == "consent" && queries[0]["state"]?.count == 36)
    #expect(queries[0]["code_challenge_method"] == "S256" && !"\(pages.value)".contains("s3cr3t"))
    #expect(formFields(server.requests[0].text)["code"] == "4/a")
  }

  @Test(arguments: [
    ("code=c&state=other", NetworkError.Kind.invalidResponse, "state"), ("code=c", .invalidResponse, "state"),
    ("error=access_denied&state=other", .invalidResponse, "state"),
    ("state=STATE", .invalidResponse, "no code"),
    ("error=invalid_scope&error_description=No%0Asuch+scope", .signInRefused, "invalid_scope: No such scope"),
  ])
  func aFaultyRedirectSendsNothing(query: String, kind: NetworkError.Kind, cause: String) async throws {
    let server = try LoopbackServer { _ in .json(Self.token) }
    let error = try await failure(of: signIn(browser(comingBackWith: query), at: server))
    #expect(error.kind == kind && error.reason.contains(cause) && server.requests.isEmpty, "\(error)")
  }

  @Test(arguments: [LoopbackServer.Reply.close, .text("", status: 503)])
  func anOutageAtLaunchKeepsTheStoredToken(reply: LoopbackServer.Reply) async throws {
    let server = try LoopbackServer(replies: [reply, .json(Self.token), .text("")])
    store.save(Token(accessToken: "old", refreshToken: "r", expiresAt: clock.now))
    let api = client(for: server.url) { $0.clock = clock }
    try await api.signIn(with: device, store: store)
    try await api.send(.get("me"))
    #expect(shown.value.isEmpty && server.requests.last?.headers["Authorization"] == "Bearer acc3ss")
    #expect(server.requests[1].text == "client_id=cli&grant_type=refresh_token&refresh_token=r")
  }

  @Test func anExpiredTokenThatCannotBeRenewedIsReplaced() async throws {
    let server = try LoopbackServer(replies: [.json(Self.offer), .json(Self.token)])
    store.save(Token(accessToken: "old", expiresAt: clock.now))
    #expect(try await signIn(device, at: server).value.token?.accessToken == "acc3ss")
  }

  @Test func aGrantWithNoUserFetchesItsToken() async throws {
    let server = try LoopbackServer(replies: [.json(Self.token)])
    let grant = OAuth2Grant.clientCredentials(tokenUrl: "token", clientID: "a", clientSecret: "b")
    #expect(try await signIn(grant, at: server).value.token?.accessToken == "acc3ss")
  }

  @Test func noSecretIsLoggedOrPrinted() async throws {
    let server = try LoopbackServer(replies: [
      .json(Self.offer), .text("access_token=acc3ss&refresh_token=r3fr3sh"),
      .json(#"{"error":"invalid_grant","error_description":"No code c0d3c0d3 for s3cr3t"}"#, status: 400),
    ])
    let lines = Locked("")
    let api = client(for: server.url) { $0.clock = clock }
    api.logger = NetworkLogger(level: .verbose)
    api.logger.output = LogOutput { line in lines.withLock { $0 += line + "\n" } }
    try await api.signIn(with: device)
    let grant = browser(comingBackWith: "code=c0d3c0d3&state=STATE")
    let error = try await #require(throws: NetworkError.self) { try await api.signIn(with: grant) }
    var text = lines.value
    #expect(text.contains("(invalid_grant)"))
    dump((error, grant, shown.value), to: &text)
    let verifier = try #require(formFields(server.requests.last?.text)["code_verifier"])
    for secret in ["d3v1c3", "acc3ss", "r3fr3sh", "c0d3c0d3", "s3cr3t", verifier] {
      #expect(!text.contains(secret), "\(secret)")
    }
  }

  @Test func aDamagedTokenFileIsReplacedAndANewerOneIsNot() async throws {
    let server = try LoopbackServer(replies: [.json(Self.offer), .json(Self.token)])
    let api = client(for: server.url) { $0.clock = clock }
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let newer = FileTokenStore(file: try folder.write(#"{"version":99}"#, to: "newer"))
    await #expect(throws: NetworkError.self) { try await api.signIn(with: device, store: newer) }
    let damaged = FileTokenStore(file: try folder.write(#"{"vers"#, to: "damaged"))
    try await api.signIn(with: device, store: damaged)
    #expect(try damaged.load()?.accessToken == "acc3ss")
  }
}
