import Foundation
import MalibuTesting
import TestSupport
import Testing

@testable import Malibu

@Suite final class BackgroundTransferTests {
  private static let half = LoopbackServer.Reply.raw(
    "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 10\r\n\r\n01234")
  private static let rest = LoopbackServer.Reply.text(
    "56789", status: 206, headers: ["ETag": "\"1\"", "Content-Range": "bytes 5-9/10"])

  private let folder: TemporaryFolder

  init() throws { folder = try TemporaryFolder() }

  deinit { folder.remove() }

  private func launch(_ server: LoopbackServer, _ preset: SessionConfiguration = .background)
    -> Networking<Request>
  {
    var settings = preset
    settings.name = "probe"
    settings.directory = folder.file("data")
    settings.baseUrl = server.url
    return Networking(sessionConfiguration: settings)
  }

  private func probe(_ job: String, _ server: LoopbackServer, file: URL?) throws -> ChildProcess {
    try ChildProcess(
      Executable.built("Probe"),
      ["transfer", job, folder.file("data").path, server.url.absoluteString] + (file.map { [$0.path] } ?? []))
  }

  private func paths(containing text: String) throws -> [String] {
    try FileManager.default.subpathsOfDirectory(atPath: folder.path).filter { $0.contains(text) }
  }

  @Test(arguments: [true, false]) func aKilledDownloadResumes(hasDestination: Bool) async throws {
    let server = try LoopbackServer(replies: [[Self.half, .stall], Self.rest])
    let child = try probe("download", server, file: hasDestination ? folder.file("dump") : nil)
    try await child.waitForOutput("moving")
    let api = launch(server)
    #expect(try api.unfinishedTransfers().isEmpty)
    child.kill()
    try await child.waitForExit()

    let transfer = try #require(try api.unfinishedTransfers().first)
    let file = try #require(try await api.continueTransfer(transfer).value.body)
    #expect(try Data(contentsOf: file) == Data("0123456789".utf8))
    #expect(file.path.hasPrefix(try #require(transfer.destination).path))
    #expect(server.requests.map(\.target) == ["/dump?year=1965", "/dump?year=1965"])
    #expect(server.requests.last?.headers["Range"] == "bytes=5-")
    #expect(try api.unfinishedTransfers().isEmpty && paths(containing: ".lock").isEmpty)
  }

  @Test func aKilledUploadIsSentAgainWithTodaysCredentials() async throws {
    let server = try LoopbackServer(replies: [.stall, .status(201)])
    let child = try probe("upload", server, file: folder.write("a file", to: "text 1.txt"))
    _ = try await server.waitForRequests(1, timeout: 120)
    child.kill()
    try await child.waitForExit()

    let api = launch(server)
    api.authenticate(bearerToken: "today")
    let reply = try await api.continueTransfer(#require(try api.unfinishedTransfers().first)).value
    let sent = try #require(server.requests.last)
    #expect(reply.body == nil && reply.response.statusCode == 201)
    #expect(sent.text.contains("a file") && sent.text.contains("Dune"))
    #expect(sent.headers["Authorization"] == "Bearer today" && sent.headers["X-Shelf"] == "3")
    #expect(try api.unfinishedTransfers().isEmpty)
  }

  @Test func anUploadIsCompressedAgainWhenItIsContinued() async throws {
    let server = try LoopbackServer(replies: [.status(503), .status(201)])
    let upload = Request.upload(file: try folder.write("a file", to: "a"), to: "texts").compressed
    _ = try await launch(server).request(upload).value
    let api = launch(server)
    _ = try await api.continueTransfer(#require(try api.unfinishedTransfers().first)).value
    #expect(try await server.waitForRequests(2)[1].gunzipped() == Data("a file".utf8))
  }

  @Test(arguments: [(200, 0), (404, 0), (422, 0), (401, 2), (429, 2), (503, 2)])
  func onlyWhatMayStillSucceedIsKept(status: Int, kept: Int) async throws {
    let server = try LoopbackServer { _ in .status(status) }
    let api = launch(server)
    _ = try? await api.download(.get("dump")).value
    _ = try await api.request(.upload(file: folder.write("a", to: "a"), to: "texts")).value
    _ = try await api.request(.upload(data: Data([1]), to: "texts")).value
    #expect(try api.unfinishedTransfers().count == kept)
  }

  @Test func aRunningTransferCannotBeTakenAndCancellingForgetsIt() async throws {
    let server = try LoopbackServer(replies: [.status(503), .stall])
    let api = launch(server)
    let other = launch(server)
    _ = try await failure(of: api.download(.get("dump")))
    let transfer = try #require(try api.unfinishedTransfers().first)
    let running = api.continueTransfer(transfer)
    _ = try await server.waitForRequests(2)
    #expect(try api.unfinishedTransfers().isEmpty && other.unfinishedTransfers().isEmpty)
    #expect(try await failure(of: other.continueTransfer(transfer)).kind == .invalidRequest)
    #expect(try !other.discardTransfer(transfer))
    running.cancel()
    try await server.waitForClientCloses(1)
    #expect(try other.unfinishedTransfers().isEmpty)
  }

  @Test func aQueuedTransferIsRecordedUntilItIsCancelled() async throws {
    let api = launch(try LoopbackServer(replies: [.stall]))
    api.suspend()
    api.download(.get("dump"))
    #expect(try paths(containing: ".lock").count == 1)
    api.cancelAllRequests()
    #expect(try api.unfinishedTransfers().isEmpty)
    #expect(try paths(containing: ".lock").isEmpty && paths(containing: "downloads/").isEmpty)
  }

  @Test(arguments: [true, false]) func discardingRemovesTheBytes(hasDestination: Bool) async throws {
    let server = try LoopbackServer(replies: [[Self.half, .close]])
    let api = launch(server)
    _ = try await failure(of: api.download(.get("dump"), to: hasDestination ? folder.file("dump") : nil))
    let transfer = try #require(try api.unfinishedTransfers().first)
    #expect(try paths(containing: ".partial").count == 2)
    #expect(try api.discardTransfer(transfer) && !api.discardTransfer(transfer))
    #expect(try paths(containing: ".partial").isEmpty && api.unfinishedTransfers().isEmpty)
  }

  @Test func repeatingATransferReplacesItsRecord() async throws {
    let server = try LoopbackServer { _ in .status(503) }
    let api = launch(server)
    let file = try folder.write("a", to: "a")
    for resource in ["old", "new"] {
      _ = try await failure(of: api.download(.get(resource), to: folder.file("dump")))
      _ = try await api.request(.upload(file: file, to: "texts", headers: ["A": "1", "B": "2"])).value
    }
    #expect(try api.unfinishedTransfers().map(\.request.resource) == ["new", "texts"])
  }

  @Test func anUploadWhoseFileIsGoneFailsForGood() async throws {
    let server = try LoopbackServer(replies: [.status(503)])
    let api = launch(server)
    let file = try folder.write("a", to: "a")
    _ = try await api.request(.upload(file: file, to: "texts")).value
    try FileManager.default.removeItem(at: file)
    let error = try await failure(of: api.continueTransfer(#require(try api.unfinishedTransfers().first)))
    #expect(try error.reason.contains(file.path) && api.unfinishedTransfers().isEmpty)
  }

  @Test func theRecordIsPrivateAndHoldsNoCredentials() async throws {
    let server = try LoopbackServer(replies: [.status(503)])
    let api = launch(server)
    api.authenticate(bearerToken: "secret")
    api.beforeEach = { $0.adding(parameters: ["key": "secret"], headers: ["X-Key": "secret"]) }
    _ = try await failure(of: api.download(.get("dump")))
    #expect(try api.unfinishedTransfers().count == 1)
    for path in try paths(containing: "transfers") {
      let mode = try FileManager.default.attributesOfItem(atPath: folder.file(path).path)[.posixPermissions]
      #expect(try #require(mode as? Int) & 0o077 == 0)
      #expect((try? Data(contentsOf: folder.file(path)))?.range(of: Data("secret".utf8)) == nil)
    }
  }

  @Test func otherPresetsRecordNothingAndListingCreatesNothing() async throws {
    let server = try LoopbackServer(replies: [.status(503)])
    _ = try await failure(of: launch(server, .default).download(.get("dump")))
    #expect(try launch(server).unfinishedTransfers().isEmpty && paths(containing: "transfers").isEmpty)
  }

  @Test func aClientWithNoFolderSaysSo() async throws {
    let server = try LoopbackServer(replies: [.status(200)])
    let api = Networking<Request>(sessionConfiguration: .background)
    #expect(try await failure(of: api.download(.get(server.url))).reason.contains("needs a name"))
  }

  /// Users' folders hold this format. The fixture is never regenerated; a new format adds one.
  @Test func versionOneOpens() async throws {
    try FileManager.default.copyItem(at: fixture("transfers-v1"), to: folder.file("data"))
    let api = launch(try LoopbackServer(replies: [.stall]))
    let transfers = try api.unfinishedTransfers()
    try #require(transfers.map(\.destination?.path) == ["/tmp/library/dump", nil])
    #expect(transfers.allSatisfy { $0.signIn == nil })
    let download = transfers[0].request
    let upload = transfers[1].request
    #expect(download.method == .get && download.resource == "dump")
    #expect(download.parameters["year"] as? Int == 1965)
    #expect(upload.method == .post && upload.resource == "texts" && upload.headers == ["X-Shelf": "3"])
    #expect(upload.storedBaseUrl == "http://127.0.0.1:18471/v1")
    guard case .multipart(let form) = upload.body?.content,
      case .bytes(let title) = form.parts.first?.content,
      case .file(let file) = form.parts.last?.content
    else { throw SetUpError("The upload has lost its form.") }
    #expect(title == Data("Dune".utf8) && file.path == "/tmp/library/text 1.txt")
  }
}
