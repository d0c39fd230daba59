import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite final class BodyCompressionTests: Sendable {
  private struct Hook: Interceptor {
    let change: @Sendable (inout PreparedRequest) async throws -> Void

    func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
      var changed = request
      try await change(&changed)
      return try await next.send(changed)
    }
  }

  private struct Signer: Authenticator {
    let account = "signer"

    func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
      var signed = request
      let bytes = try await #require(request.body).open().collect()
      signed.headers["Authorization"] = SHA256.hex(of: bytes.base64EncodedString(), digits: 32)
      return try await next.send(signed)
    }
  }

  private static let text = Data(String(repeating: "All work and no play. ", count: 30_000).utf8)
  /// Larger than what is kept in memory, even when it is compressed.
  private static let noise: Data = {
    var generator = SeededGenerator(seed: 1)
    return (0..<150_000).map { _ in generator.next() }.withUnsafeBytes { Data($0) }
  }()

  private let folder: TemporaryFolder

  init() throws { folder = try TemporaryFolder() }

  deinit { folder.remove() }

  @Test func everyKindOfBodyArrivesAsItWouldWithoutCompression() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let api = client(for: server.url)
    var part = Request.put("a")
    part.body = .file(try folder.write(Self.text, to: "text"), range: 7..<300_000)
    let requests: [Request] = [
      .upload(data: Self.text, to: "a"), .upload(data: Self.noise, to: "a"),
      .upload(data: Data([0]), to: "a"),
      .post("a", parameters: ["é": 1]), .post("a", contentType: .formURLEncoded, parameters: ["a": "b c"]),
      .post("a", body: ["title": "Dune"]), .upload(file: folder.file("text"), to: "a"), part,
      .upload(file: try folder.write(Self.noise, to: "noise"), to: "a"),
      .upload(data: Data(count: 5), to: "a", headers: ["Content-Length": "5"]),
    ]
    for request in requests {
      try await api.send(request)
      let plain = try #require(server.requests.last)
      try await api.send(request.compressed)
      let sent = try #require(server.requests.last)
      #expect(try await sent.gunzipped() == plain.body && plain.headers["Content-Encoding"] == nil)
      #expect(sent.headers["Content-Type"] == plain.headers["Content-Type"])
      #expect(sent.headers["Content-Length"] == String(sent.body.count))
    }
    #expect(server.requests[1].body.count < Self.text.count / 100)
  }

  @Test func theClientsSettingStopsAtItsOrigin() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let other = try LoopbackServer { _ in .status(204) }
    let api = client(for: server.url) { $0.compressesBody = true }
    let upload = Request.upload(data: Self.text, to: other.url.absoluteString)
    try await api.send(upload)
    try await api.send(upload.compressed)
    #expect(other.requests.map { $0.headers["Content-Encoding"] } == [nil, "gzip"])
  }

  @Test func aFormWithALargeFileHasItsLengthAndItsProgress() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    var form = MultipartForm()
    form.append("Dune", name: "title")
    form.append(file: try folder.write(Self.noise + Self.text, to: "book"), name: "book")
    let api = client(for: server.url)
    let reports = Locked<[TransferProgress]>([])
    api.suspend()
    let promise = api.request(Request.upload(multipart: form, to: "a").compressed)
      .onProgress { report in reports.withLock { $0.append(report) } }
    api.resume()
    let body = try #require(try await promise.value.request.body)
    let sent = try #require(server.requests.first)
    #expect(body.data == nil && sent.headers["Content-Length"] == String(sent.body.count))
    #expect(try await sent.gunzipped() == body.uncompressed.open().collect())
    let size = Int64(sent.body.count)
    #expect(reports.value.last?.completed == size && reports.value.allSatisfy { $0.total == size })
  }

  @Test(arguments: [false, true], [nil, false, true] as [Bool?])
  func theRequestWinsOverTheClient(setting: Bool, choice: Bool?) async throws {
    let server = try LoopbackServer { _ in .status(204) }
    var request = Request.post("a", parameters: ["a": 1])
    request.compressesBody = choice
    try await client(for: server.url) { $0.compressesBody = setting }.send(request)
    let sent = try #require(server.requests.first)
    #expect((sent.headers["Content-Encoding"] == "gzip") == choice ?? setting)
    #expect((sent.text == #"{"a":1}"#) != choice ?? setting)
  }

  @Test func whatIsEmptyOrDescribedByItsHeadersIsSentAsItIs() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let api = client(for: server.url) { $0.compressesBody = true }
    let empty: [Request] = [
      .get("a"), .post("a"), .upload(data: Data(), to: "a"),
      .upload(file: try folder.write("", to: "e"), to: "a"),
    ]
    for request in empty { try await api.send(request) }
    for (name, value) in ["content-encoding": "br", "Content-MD5": "x", "Content-Range": "bytes 0-1/9"] {
      try await api.send(.upload(data: Data("ab".utf8), to: "a", headers: [name: value]))
      #expect(server.requests.last?.headers[name] == value)
    }
    #expect(server.requests.map(\.text) == ["", "", "", "", "ab", "ab", "ab"])
    #expect(server.requests.compactMap { $0.headers["Content-Encoding"] } == ["br"])
  }

  @Test func aWrongLengthOrAResumableUploadIsRefused() async throws {
    let server = try LoopbackServer { _ in .status(400) }
    let api = client(for: server.url) { $0.compressesBody = true }
    let resumable = Request.upload(resumable: try folder.write("ab", to: "a"), to: "a")
    let short = Request.upload(stream: ByteStream(Data(count: 2)), length: 3, to: "a")
    let mislabelled = Request.upload(data: Data(count: 2), to: "a", headers: ["Content-Length": "3"])
    for request in [resumable.compressed, short, mislabelled] {
      #expect(try await kind(of: api.request(request)) == .invalidRequest)
    }
    #expect(server.requests.isEmpty)
    _ = try await api.request(resumable).value
    #expect(server.requests.map { $0.headers["Content-Encoding"] } == [nil])
  }

  @Test(arguments: [false, true])
  func retriesAndRedirectsSendTheSignedBytesUntilA303(isFile: Bool) async throws {
    let server = try LoopbackServer(replies: [
      .status(503), .status(307, headers: ["Location": "/b"]), .status(308, headers: ["Location": "/c"]),
      .status(303, headers: ["Location": "/d"]), .status(200),
    ])
    let api = client(for: server.url) {
      $0.compressesBody = true
      $0.retryPolicy = RetryPolicy(count: 1, backoff: Backoff(initial: 0, maximum: 0))
    }
    api.authenticator = Signer()
    try await api.send(
      isFile
        ? .upload(file: folder.write(Self.noise, to: "a"), to: "a", method: .put)
        : .upload(data: Self.noise, to: "a", method: .put))
    let first = try #require(server.requests.first)
    #expect(try await first.gunzipped() == Self.noise)
    #expect(first.headers["Authorization"] == SHA256.hex(of: first.body.base64EncodedString(), digits: 32))
    #expect(server.requests.map(\.body) == [first.body, first.body, first.body, first.body, Data()])
    #expect(server.requests.map { $0.headers["Content-Encoding"] } == ["gzip", "gzip", "gzip", "gzip", nil])
  }

  @Test func aBodyThatAHookReplacesLosesTheLabel() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let request = Request.post("a", body: "old").compressed
    let amend = Hook { $0.body = Payload(try #require($0.body?.uncompressed.data) + Data("er".utf8)) }
    try await client(for: server.url) { $0.interceptors = [amend] }.send(request)
    let api = client(for: server.url)
    api.preProcessRequest = { given in
      var request = given
      request.httpBody = Data("new".utf8)
      return request
    }
    try await api.send(request)
    #expect(server.requests.map(\.text) == ["older", "new"])
    #expect(server.requests.allSatisfy { $0.headers["Content-Encoding"] == nil })
    let copy = Hook { $0.body = Payload(try #require($0.body?.data)) }
    try await client(for: server.url) { $0.interceptors = [copy] }.send(request)
    #expect(try await server.requests.last?.gunzipped() == Data("old".utf8))
  }

  @Test func aFileThatChangesAfterItWasMeasuredDoesNotArrive() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let file = try folder.write(Self.noise, to: "a")
    let overwrite = Hook { _ in try Data(count: Self.noise.count).write(to: file) }
    let api = client(for: server.url) { $0.interceptors = [overwrite] }
    let error = try await failure(of: api.request(Request.upload(file: file, to: "a").compressed))
    #expect(error.kind == .invalidRequest && error.reason.contains("a file changed"))
    #expect(server.requests.isEmpty)
  }

  @Test func aDeadlineEndsTheCompressingOfAHugeFile() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let file = try folder.write("", to: "sparse")
    try #require(truncate(file.path, 1 << 38) == 0)
    let api = client(for: server.url, mode: .sync)
    var request = Request.upload(file: file, to: "a").compressed
    request.deadline = 0.1
    #expect(try await kind(of: api.request(request)) == .timedOut)
    #expect(try await kind(of: api.request(.get("b"))) == nil && server.requests.map(\.path) == ["/b"])
  }

  @Test func aStreamGoesInChunksAndNoneIsHeldBack() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let api = client(for: server.url)
    let (chunks, writer) = AsyncStream<Data>.makeStream()
    let (reports, reporter) = AsyncStream<Int64>.makeStream()
    let request = Request.upload(stream: chunks, length: 24, to: "a").compressed
    let promise = api.request(request).onProgress { reporter.yield($0.completed) }
    writer.yield(Data("the first chunk ".utf8))
    // More than gzip's header.
    _ = try await Promise { () async throws in await reports.first { $0 > 10 } }.timeout(60).value
    writer.yield(Data("and more".utf8))
    writer.finish()
    _ = try await promise.value
    let sent = try #require(server.requests.first)
    #expect(try await sent.gunzipped() == Data("the first chunk and more".utf8))
    #expect(sent.headers["Transfer-Encoding"] == "chunked")
    #expect(try await failure(of: api.request(request)).reason.contains("cannot be read twice"))
  }

  @Test func mocksMatchOnWhatWasCompressed() async throws {
    let port = try LoopbackServer.ReservedPort()
    let mocks = MockProvider<Request>()
    mocks.register(Mock(statusCode: 201), matching: RequestMatcher(parameters: ["title": "Dune"]))
    let api = client(for: port.url) { $0.compressesBody = true }
    api.mockProvider = mocks
    #expect(try await api.send(.post("a", body: ["title": "Dune"])).statusCode == 201)
  }

  @Test func aRecordingHasTheTextWithoutItsSecretsAndReplaysByIt() async throws {
    let server = try LoopbackServer { _ in .status(201) }
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = server.url
    settings.compressesBody = true
    func post(_ title: String) -> Request {
      let json = Data(#"{"title":"\#(title)","password":"hunter2"}"#.utf8)
      return .upload(stream: ByteStream(json), to: "a", contentType: .json)
    }
    let recorder = RecordingTransport()
    try await Networking<Request>(sessionConfiguration: settings, transport: recorder).send(post("Dune"))
    try recorder.save(to: folder.file("a.har"))
    let saved = try String(contentsOf: folder.file("a.har"), encoding: .utf8)
    #expect(saved.contains("Dune") && !saved.contains("hunter2"))
    #expect(try await server.requests.first?.gunzipped().count == 37)
    let replay = Networking<Request>(
      sessionConfiguration: settings, transport: try ReplayTransport(file: folder.file("a.har")))
    #expect(try await kind(of: replay.request(post("Emma"))) == .invalidRequest)
    #expect(try await replay.send(post("Dune")).statusCode == 201)
  }

  @Test(.enabled(if: Executable.isAvailable("curl"), "curl is not installed"))
  func aCurlCommandIsReadableAndSendsGzip() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let request = Request.post("a", body: ["password": "hunter2"]).compressed
    let command = try await client(for: server.url).send(request).request.curlCommand()
    #expect(command.contains(#"{"password":"REDACTED"}"#))
    try await ChildProcess.output(
      of: Executable.installed("sh"), ["-c", command], environment: ["no_proxy": "*"])
    #expect(try await server.waitForRequests(2)[1].gunzipped() == Data(#"{"password":"REDACTED"}"#.utf8))
  }
}
