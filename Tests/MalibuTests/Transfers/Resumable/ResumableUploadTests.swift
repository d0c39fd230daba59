import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What one call sends, and how it goes on after a failure.
@Suite(.timeLimit(.minutes(3))) struct ResumableUploadTests {
  let rig: UploadRig
  var tus: TusServer { rig.tus }

  init() throws { rig = try UploadRig() }

  @Test(arguments: [
    ("", "POST HEAD"), ("012", "POST PATCH@0"), ("01234567", "POST PATCH@0 PATCH@4"),
    ("012345678", "POST PATCH@0 PATCH@4 PATCH@8"),
  ])
  func itIsDoneWhenTheOffsetIsTheLength(text: String, log: String) async throws {
    try rig.folder.write(text, to: "film.bin")
    let response = try await rig.launch().request(rig.request).validate().value
    #expect(tus.log == log && tus.texts == [text])
    #expect(tus.requests.first?.headers["Upload-Length"] == "\(text.count)")
    #expect(try response.url.path == "/files/1" && rig.records.isEmpty)
  }

  @Test func metadataAndTheIdempotencyKeyGoWithTheCreationAlone() async throws {
    let request = Request.upload(
      resumable: rig.file, to: "files", metadata: ["name": "é", "draft": ""],
      headers: ["Idempotency-Key": "k"])
    _ = try await rig.launch().request(request).validate().value
    #expect(tus.requests.map { $0.headers["Upload-Metadata"] } == ["draft,name w6k=", nil])
    #expect(tus.server.keys == ["k", nil] && tus.requests.map(\.text) == ["", UploadRig.text])
  }

  @Test func whatCannotBeSentIsRefused() async throws {
    var put = rig.request
    put.method = .put
    let requests = [
      put, .upload(resumable: rig.file, to: "files", chunkSize: 0),
      .upload(resumable: rig.file, to: "files", metadata: ["a b": "c"]),
      .upload(resumable: rig.folder.file("missing"), to: "files"),
    ]
    let api = rig.launch()
    for request in requests { #expect(try await kind(of: api.request(request)) == .invalidRequest) }
    #expect(try await kind(of: api.download(rig.request, to: rig.folder.file("a"))) == .invalidRequest)
    #expect(tus.requests.isEmpty)
  }

  @Test func progressCountsTheWholeFile() async throws {
    try await rig.interrupt()
    let api = rig.launch()
    let seen = Locked<[TransferProgress]>([])
    api.suspend()
    let upload = api.request(rig.request).onProgress { progress in seen.withLock { $0.append(progress) } }
    api.resume()
    _ = try await upload.value
    #expect(seen.value.last?.completed == 10 && seen.value.allSatisfy { $0.total == 10 && $0.completed >= 4 })
  }

  @Test(arguments: [401, 409, 423, 500, 503, 507])
  func itWaitsAndAsksForTheOffsetWithoutAPolicy(status: Int) async throws {
    let clock = ManualClock()
    tus.answer([3: .status(status, headers: ["Retry-After": "7"])])
    let upload = rig.launch {
      $0.clock = clock
      $0.retryPolicy = nil
    }.request(rig.request)
    #expect(try await clock.waitForSleep() == 7 && tus.requests.count == 3)
    clock.advance(by: 7)
    #expect(try await upload.value.isSuccess && tus.texts == [UploadRig.text])
    #expect(tus.log == "POST PATCH@0 PATCH@4 HEAD PATCH@4 PATCH@8")
  }

  @Test(arguments: [0, 2]) func aTryThatMovesTheOffsetIsFree(count: Int) async throws {
    tus.interfere { request, keep in
      guard request.method == "PATCH" else { return nil }
      keep(1)
      return .close
    }
    let response = try await rig.launch { $0.retryPolicy?.count = count }.request(rig.request).value
    #expect(response.isSuccess && tus.texts == [UploadRig.text])
    #expect(tus.log == "POST " + (0..<10).map { "PATCH@\($0) HEAD" }.joined(separator: " "))
  }

  @Test func aLastTryThatMovesTheOffsetIsFreeAfterItsRetryAfter() async throws {
    let clock = ManualClock()
    tus.interfere { request, keep in
      guard request.number == 2 else { return nil }
      keep(2)
      return .status(503, headers: ["Retry-After": "7"])
    }
    let upload = rig.launch {
      $0.clock = clock
      $0.retryPolicy = RetryPolicy(count: 0)
    }.request(
      rig.request)
    clock.advance(by: try await clock.waitForSleep())
    #expect(try await upload.value.isSuccess && tus.log == "POST PATCH@0 HEAD PATCH@2 PATCH@6")
  }

  @Test(arguments: [nil, "0", "5", "-1", "x", "99999999999999999999"])
  func triesThatMoveNothingAreBounded(offset: String?) async throws {
    tus.interfere { request, _ in
      guard request.method == "PATCH" else { return nil }
      return offset.map { .status(204, headers: ["Upload-Offset": $0]) } ?? .close
    }
    let error = try await failure(of: rig.launch().request(rig.request))
    #expect(error.kind == (offset == nil ? .connectionLost : .invalidResponse))
    #expect(try tus.log == "POST PATCH@0 HEAD PATCH@0 HEAD PATCH@0 HEAD" && rig.records.count == 1)
  }

  @Test func aServerThatKeepsLosingBytesEndsIt() async throws {
    tus.interfere { [uploads = tus.uploads] request, _ in
      guard request.headers["Upload-Offset"] == "4" else { return nil }
      uploads.withLock { $0[request.path] = Data() }
      return .status(409)
    }
    #expect(try await rig.launch().request(rig.request).value.statusCode == 409)
    #expect(tus.requests.count == 10)
  }

  @Test(arguments: [404, 410]) func anUploadThatIsGoneIsCreatedAgain(status: Int) async throws {
    tus.answer([3: .status(status)])
    let response = try await rig.launch().request(rig.request).validate().value
    #expect(response.url.path == "/files/4" && tus.texts == ["0123", UploadRig.text])
  }

  @Test func creatingAgainIsBounded() async throws {
    tus.interfere { request, _ in request.method == "PATCH" ? .status(404) : nil }
    #expect(try await rig.launch().request(rig.request).value.statusCode == 404)
    #expect(try tus.requests.count == 8 && rig.records.isEmpty)
  }

  @Test(arguments: [true, false]) func theCreationIsRepeatedOnlyIfThatIsSafe(hasKey: Bool) async throws {
    tus.answer([1: .close])
    var request = rig.request
    request.headers["Idempotency-Key"] = hasKey ? "k" : nil
    #expect(try await kind(of: rig.launch().request(request)) == (hasKey ? nil : .connectionLost))
    #expect(tus.requests.count == (hasKey ? 5 : 1))
  }

  @Test func theRetriesOfANewCreationShareANewKey() async throws {
    tus.answer([2: .status(404), 3: .close])
    var request = rig.request
    request.headers["Idempotency-Key"] = "k"
    _ = try await rig.launch().request(request).validate().value
    let keys = tus.server.keys.compactMap { $0 }
    #expect(keys.count == 3 && keys.first == "k" && Set(keys.dropFirst()).subtracting(["k"]).count == 1)
  }

  @Test func theDeadlineCoversAllRequests() async throws {
    let clock = ManualClock()
    tus.answer([3: .stall])
    let upload = rig.launch {
      $0.clock = clock
      $0.retryPolicy = RetryPolicy(count: 1, deadline: 60)
    }
    .request(rig.request)
    try await tus.server.waitForRequests(3)
    clock.advance(by: try await clock.waitForSleep())
    #expect(try await kind(of: upload) == .timedOut && rig.records.count == 1)
  }

  @Test func aFileThatChangesMeanwhileStartsAgain() async throws {
    tus.interfere { [folder = rig.folder] request, _ in
      if request.number == 3 { try folder.write("abcdefghijk", to: "film.bin") }
      return nil
    }
    _ = try await rig.launch().request(rig.request).validate().value
    #expect(tus.texts == ["abcdefghijk"])
    #expect(tus.log == "POST PATCH@0 PATCH@4 DELETE POST PATCH@0 PATCH@4 PATCH@8")
  }

  @Test func aFileThatShrinksIsAnErrorWithItsPath() async throws {
    tus.interfere { [folder = rig.folder] request, _ in
      if request.number == 2 { try folder.write("01234", to: "film.bin") }
      return nil
    }
    let error = try await failure(of: rig.launch().request(rig.request))
    #expect(error.kind == .invalidRequest && error.reason.contains(rig.file.path))
    #expect(tus.log == "POST PATCH@0")
  }

  @Test func aMockStandsForTheWholeUpload() async throws {
    let mocks = MockProvider<Request> { _ in Mock(statusCode: 201, headers: ["Location": "/files/1"]) }
    let response = try await client(for: tus.server.url, mocks: mocks, in: rig.folder).request(rig.request)
      .value
    #expect(try response.statusCode == 201 && tus.requests.isEmpty && rig.records.isEmpty)
  }

  @Test func validatorsSeeOnlyTheLastReply() async throws {
    struct Finished: Validating {
      func validate(_ response: Response) throws {
        if response.headers["Upload-Offset"] != "10" { throw SetUpError("The reply is not the last.") }
      }
    }
    var request = rig.request
    request.validators = [Finished()]
    #expect(try await rig.launch().request(request).value.isSuccess)
    request.validators = [CallRuleTests.Refused()]
    await #expect(throws: CallRuleTests.Refused()) { try await rig.launch().request(request).value }
  }
}
