import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// Where an upload's requests may go, and with which credentials.
@Suite(.timeLimit(.minutes(3))) struct UploadAddressTests {
  @Test func eachRequestIsSignedAfresh() async throws {
    let rig = try UploadRig()
    let count = Locked(0)
    rig.tus.answer([3: .status(401)])
    let signer = Intercepting(editing: { request in
      count.withLock { $0 += 1 }
      request.headers["X-Signature"] = "\(count.value)"
    })
    let api = rig.launch { $0.interceptors = [signer] }
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "a")) { _ in Token(accessToken: "b") }
    _ = try await api.request(rig.request).validate().value
    #expect(rig.tus.requests.map { $0.headers["Authorization"]?.last } == ["a", "a", "a", "b", "b"])
    #expect(rig.tus.requests.map { $0.headers["X-Signature"] } == ["1", "2", "3", "3", "4"])
    #expect(rig.tus.texts == [UploadRig.text])
  }

  @Test func aTokenThatIsSetMeanwhileSignsTheNextChunk() async throws {
    let rig = try UploadRig()
    let gate = LoopbackServer.Gate()
    rig.tus.interfere { request, keep in
      guard request.number == 2 else { return nil }
      keep(4)
      return [.wait(for: gate), .status(204, headers: ["Upload-Offset": "4"])]
    }
    let api = rig.launch()
    let tokens = Locked("a")
    api.preProcessRequest = {
      var request = $0
      request.setValue("Bearer \(tokens.value)", forHTTPHeaderField: "Authorization")
      return request
    }
    let upload = api.request(rig.request).validate()
    try await rig.tus.server.waitForRequests(2)
    tokens.withLock { $0 = "b" }
    gate.open()
    _ = try await upload.value
    #expect(rig.tus.requests.map { $0.headers["Authorization"]?.last } == ["a", "a", "b", "b"])
  }

  @Test func anotherOriginGetsNoCredentials() async throws {
    let storage = try TusServer()
    storage.uploads.withLock { $0["/files/1"] = Data() }
    let rig = try UploadRig(locationPrefix: "http://ada:secret@127.0.0.1:\(storage.server.port)")
    let signer = Intercepting(editing: {
      $0.headers["X-Api-Key"] = "secret"
      $0.headers["X-Tenant"] = "7"
    }
    )
    let api = rig.launch {
      $0.headers = ["X-Shelf": "secret"]
      $0.interceptors = [signer]
    }
    api.preProcessRequest = {
      var request = $0
      request.setValue("secret", forHTTPHeaderField: "X-Hmac")
      request.setValue("sha1 c3Vt", forHTTPHeaderField: "Upload-Checksum")
      return request
    }
    api.authenticate(bearerToken: "secret")
    storage.answer([2: .status(403)])
    #expect(try await api.request(rig.request).value.statusCode == 403)
    _ = try await api.request(rig.request).validate().value
    #expect(storage.texts == [UploadRig.text] && rig.tus.log == "POST")
    #expect(storage.requests.allSatisfy { $0.headers["Upload-Checksum"] == "sha1 c3Vt" })
    for name in ["Authorization", "X-Api-Key", "X-Shelf", "X-Tenant", "X-Hmac"] {
      #expect(rig.tus.requests.first?.headers[name] != nil)
      #expect(storage.requests.allSatisfy { $0.headers[name] == nil })
    }
  }

  @Test func anotherOriginGetsNoCredentialsAfterAHookHasRebuiltTheRequest() async throws {
    let storage = try TusServer()
    storage.uploads.withLock { $0["/files/1"] = Data() }
    let rig = try UploadRig(locationPrefix: "http://127.0.0.1:\(storage.server.port)")
    let tracer = Intercepting(editing: { request in
      guard let url = URL(string: "\(request.url)?trace=1"),
        var built = try? PreparedRequest(method: request.method, url: url)
      else { return }
      built.headers = request.headers
      built.body = request.body
      request = built
    })
    let signer = Intercepting(editing: { $0.headers["X-Api-Key"] = "secret" })
    _ = try await rig.launch { $0.interceptors = [tracer, signer] }.request(rig.request).validate().value
    #expect(storage.requests.map { $0.headers["X-Api-Key"] } == [nil, nil, nil])
  }

  private final class Gatekeeper: SessionDelegate {
    let allows: Bool

    init(allows: Bool) { self.allows = allows }

    func request(following redirect: Response, proposed: PreparedRequest) -> PreparedRequest? {
      allows ? proposed : nil
    }
  }

  @Test(arguments: [(true, true), (true, false), (false, true)], [true, false])
  func anotherOriginNeedsTheConsentThatARedirectDoes(consent: (client: Bool, delegate: Bool), isForeign: Bool)
    async throws
  {
    let storage = try TusServer()
    let delegate = Gatekeeper(allows: consent.delegate)
    storage.uploads.withLock { $0["/files/1"] = Data() }
    let rig = try UploadRig(locationPrefix: isForeign ? storage.server.url.absoluteString : "")
    let api = rig.launch(delegate: delegate) { $0.followsRedirects = consent.client }
    let isRefused = isForeign && consent != (true, true)
    #expect(try await kind(of: api.request(rig.request).validate()) == (isRefused ? .invalidResponse : nil))
    #expect(try storage.requests.isEmpty == (isRefused || !isForeign) && rig.records.isEmpty)
    withExtendedLifetime(delegate) {}
  }

  @Test func aClientThatFollowsNoRedirectsDoesNotResumeAtAnotherOrigin() async throws {
    let storage = try TusServer()
    storage.uploads.withLock { $0["/files/1"] = Data() }
    storage.answer([2: .status(403)])
    let rig = try UploadRig(locationPrefix: storage.server.url.absoluteString)
    #expect(try await rig.launch().request(rig.request).value.statusCode == 403)
    let strict = rig.launch { $0.followsRedirects = false }
    #expect(try await kind(of: strict.request(rig.request)) == .invalidResponse)
    #expect(storage.log == "PATCH@0 PATCH@4")
  }

  @Test func aDelegateThatChangesTheAddressRefusesIt() async throws {
    final class Signer: SessionDelegate {
      func request(following redirect: Response, proposed: PreparedRequest) throws -> PreparedRequest? {
        try PreparedRequest(
          method: proposed.method, url: #require(URL(string: "\(proposed.url)?token=secret")))
      }
    }
    let storage = try TusServer()
    let delegate = Signer()
    let rig = try UploadRig(locationPrefix: storage.server.url.absoluteString)
    #expect(try await kind(of: rig.launch(delegate: delegate).request(rig.request)) == .invalidResponse)
    #expect(try storage.requests.isEmpty && rig.records.isEmpty)
    withExtendedLifetime(delegate) {}
  }

  @Test(arguments: [true, false]) func aRedirectedCreationCannotLeadBack(leadsBack: Bool) async throws {
    let rig = try UploadRig()
    let other = try TusServer(locationPrefix: leadsBack ? rig.tus.server.url.absoluteString : "")
    rig.tus.answer([1: .status(307, headers: ["Location": "\(other.server.url)/files"])])
    #expect(try await kind(of: rig.launch().request(rig.request)) == (leadsBack ? .invalidResponse : nil))
    #expect(rig.tus.log == "POST" && other.texts == [leadsBack ? "" : UploadRig.text])
  }

  @Test(arguments: ["", "ftp://127.0.0.1/1", "http://127.0.0.1/1"])
  func aBadLocationIsRefused(location: String) async throws {
    let rig = try UploadRig()
    let transport = TestTransport(responses: [Mock(statusCode: 201, headers: ["Location": location])])
    let api = rig.launch(transport: transport) { $0.baseUrl = "https://127.0.0.1" }
    #expect(try await kind(of: api.request(rig.request)) == .invalidResponse)
    #expect(try transport.requests.count == 1 && rig.records.isEmpty)
  }
}
