import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What lets a later call, in this process or another, go on with an upload.
@Suite(.timeLimit(.minutes(3))) struct UploadRecordTests {
  let rig: UploadRig
  var tus: TusServer { rig.tus }

  init() throws { rig = try UploadRig() }

  @Test(arguments: [400, 401, 403, 409, 423, 503]) func theAddressOutlivesARefusal(status: Int) async throws {
    tus.interfere { request, _ in request.number > 2 ? .status(status) : nil }
    #expect(try await rig.launch().request(rig.request).value.statusCode == status)
    tus.interfere(nil)
    let response = try await rig.launch().request(rig.request).validate().value
    #expect(response.url.path == "/files/1" && tus.log.hasSuffix("HEAD PATCH@4 PATCH@8"))
    #expect(try tus.texts == [UploadRig.text] && rig.records.isEmpty)
  }

  @Test func aCancelledUploadResumes() async throws {
    tus.answer([3: .stall])
    let api = rig.launch()
    let upload = api.request(rig.request)
    try await tus.server.waitForRequests(3)
    upload.cancel()
    _ = try await api.request(rig.request).validate().value
    try await tus.server.waitForClientCloses(1)
    #expect(tus.log == "POST PATCH@0 PATCH@4 HEAD PATCH@4 PATCH@8")
  }

  @Test(arguments: ["destination", "metadata", "path", "content", "size", "damage"])
  func anotherUploadIsNotResumed(difference: String) async throws {
    try await rig.interrupt()
    var request = rig.request
    switch difference {
    case "destination": request = .upload(resumable: rig.file, to: "others")
    case "metadata": request = .upload(resumable: rig.file, to: "files", metadata: ["a": "b"])
    case "path": request = .upload(resumable: try rig.folder.write(UploadRig.text, to: "copy"), to: "files")
    case "content": try Data("abcdefghij".utf8).write(to: rig.file, options: .atomic)
    case "size": try rig.folder.write("abc", to: "film.bin")
    default: try Data("{\"vers".utf8).write(to: try #require(try rig.records.first))
    }
    let response = try await rig.launch().request(request).validate().value
    #expect(try tus.uploads.value[response.url.path] == Data(contentsOf: rig.file))
    #expect(response.url.path != "/files/1" && !tus.log.contains("HEAD"))
    #expect(tus.log.contains("DELETE") == ["content", "size"].contains(difference))
  }

  @Test(arguments: [404, 410]) func aSavedAddressThatIsGoneIsDropped(status: Int) async throws {
    try await rig.interrupt()
    tus.answer([4: .status(status)])
    let response = try await rig.launch().request(rig.request).validate().value
    #expect(tus.log == "POST PATCH@0 PATCH@4 HEAD POST PATCH@0 PATCH@4 PATCH@8")
    #expect(try response.url.path == "/files/5" && rig.records.isEmpty)
  }

  @Test(arguments: [401, 409, 423, 503])
  func repeatingABackgroundUploadLeavesNothingToContinue(status: Int) async throws {
    let api = rig.launch(.background)
    tus.interfere { request, _ in request.number > 2 ? .status(status) : nil }
    #expect(try await api.request(rig.request).value.statusCode == status)
    #expect(try api.unfinishedTransfers().count == 1)
    tus.interfere(nil)
    #expect(try await api.request(rig.request).validate().value.url.path == "/files/1")
    #expect(try api.unfinishedTransfers().isEmpty && rig.records.isEmpty && tus.texts == [UploadRig.text])
  }

  @Test func aRunningUploadIsNotJoined() async throws {
    tus.answer([3: .stall])
    let running = rig.launch().request(rig.request)
    defer { running.cancel() }
    try await tus.server.waitForRequests(3)
    #expect(try await rig.launch().request(rig.request).validate().value.url.path == "/files/4")
    #expect(try tus.texts == ["0123", UploadRig.text] && rig.records.count == 1)
  }

  @Test func theRecordIsPrivateAndHoldsNoCredentials() async throws {
    func launch(secret: String) -> Networking<Request> {
      let api = rig.launch { $0.baseUrl = "\(tus.server.url)?key=\(secret)" }
      api.offlineStore.account = "ann"
      api.authenticate(bearerToken: secret)
      api.beforeEach = { $0.adding(parameters: ["signature": secret], headers: ["X-Key": secret]) }
      return api
    }
    try await rig.interrupt(on: launch(secret: "secret"))
    let record = try #require(try rig.records.first)
    #expect(try OfflineRig.status(of: record).mode == 0o600)
    #expect(try !String(contentsOf: record, encoding: .utf8).contains("secret"))
    #expect(try await launch(secret: "new").request(rig.request).value.url.path == "/files/1")
  }

  @Test func aClientWithNowhereToWriteStillUploads() async throws {
    try rig.folder.write("in the way", to: "data")
    #expect(try await rig.launch(.ephemeral).request(rig.request).value.isSuccess)
  }

  @Test func aClientWhoseDiskIsFullStillUploads() async throws {
    let child = try ChildProcess(
      Executable.built("Probe"),
      ["upload", "full-disk", rig.dataFolder.path, tus.server.url.absoluteString, rig.file.path])
    try await child.waitForOutput("uploaded")
    #expect(try tus.texts == [UploadRig.text] && rig.records.isEmpty)
  }

  @Test func deletingTerminatesTheUpload() async throws {
    try await rig.interrupt()
    try FileManager.default.removeItem(at: rig.file)
    let api = rig.launch()
    let deletion = Request.deleteUpload(resumable: rig.file, to: "files")
    tus.answer([4: .status(503)])
    #expect(try await api.request(deletion).value.statusCode == 503 && rig.records.count == 1)
    #expect(try await api.request(deletion).value.statusCode == 204 && rig.records.isEmpty)
    #expect(try await kind(of: api.request(deletion)) == .invalidRequest && tus.texts.isEmpty)
  }

  @Test(arguments: ["plain", "background", "offline", "durable"])
  func aKilledUploadGoesOnAndIsNotCreatedTwice(mode: String) async throws {
    tus.answer([3: .stall])
    let child = try ChildProcess(
      Executable.built("Probe"),
      ["upload", mode, rig.dataFolder.path, tus.server.url.absoluteString, rig.file.path, "4"])
    try await tus.server.waitForRequests(3, timeout: 120)
    child.kill()
    try await child.waitForExit()

    let api = rig.launch(mode == "background" ? .background : .default)
    switch mode {
    case "plain": _ = try await api.request(rig.request).value
    case "background": _ = try await api.continueTransfer(#require(try api.unfinishedTransfers().first)).value
    default:
      try FileManager.default.removeItem(at: rig.file)
      #expect(try await api.replay().value.delivered.count == 1)
    }
    #expect(tus.log == "POST PATCH@0 PATCH@4 HEAD PATCH@4 PATCH@8" && tus.texts == [UploadRig.text])
    #expect(
      try rig.records.isEmpty && api.unfinishedTransfers().isEmpty && api.offlineStore.pending().isEmpty)
  }

  @Test(arguments: [StorePolicy.offline, .durable])
  func theCallerOfAStoredUploadGetsItsURL(policy: StorePolicy) async throws {
    let api = rig.launch()
    let response = try await api.request(.upload(resumable: rig.file, to: "files", storePolicy: policy)).value
    #expect(try response.url.path == "/files/1" && api.offlineStore.pending().isEmpty && rig.records.isEmpty)
  }

  @Test(arguments: [423, 503]) func aStoredTryThatMovedTheOffsetUsesNoAttempt(status: Int) async throws {
    tus.interfere { request, _ in request.number > 2 ? .status(status) : nil }
    var request = rig.request
    request.storePolicy = .durable
    let api = rig.launch { $0.offline.maxAttempts = 1 }
    try await OfflineRig.expectStored(api.request(request))
    #expect(try api.offlineStore.pending().count == 1)
    _ = try await api.replay().value
    #expect(try api.offlineStore.pending().isEmpty && api.offlineStore.failed().count == 1)
  }

  /// Users' folders hold this format. The fixture is never regenerated; a new format adds one.
  @Test func versionOneOpens() async throws {
    try FileManager.default.copyItem(at: fixture("uploads-v1"), to: rig.dataFolder)
    let offsets = ["4", "8", "10"].map { Mock(headers: ["Upload-Offset": $0]) }
    let transport = TestTransport(responses: offsets + [Mock(statusCode: 204)])
    let base = "http://127.0.0.1:18471/v1"
    let api = rig.launch(.background, transport: transport) { $0.baseUrl = base }
    let film = URL(fileURLWithPath: "/tmp/library/film.bin")

    let transfers = try api.unfinishedTransfers().map(\.request)
    let upload = try #require(transfers.first?.resumableFile)
    #expect(upload.url == film && upload.metadata == ["name": "Dune"] && upload.chunkSize == 4)
    guard case .fileRange(film, 2..<5) = transfers.last?.body?.content else {
      throw SetUpError("The upload has lost its range.")
    }
    #expect(try await api.replay().value.delivered.count == 1)
    _ = try await api.request(.deleteUpload(resumable: film, to: "files", metadata: ["name": "Dune"])).value
    #expect(transport.requests.map(\.method) == [.head, .patch, .patch, .delete])
    #expect(transport.requests.map(\.url.absoluteString) == [2, 2, 2, 1].map { "\(base)/files/\($0)" })
    #expect(transport.requests.compactMap(\.body?.data) == [Data("4567".utf8), Data("89".utf8)])
    #expect(try rig.records.isEmpty)
  }
}
