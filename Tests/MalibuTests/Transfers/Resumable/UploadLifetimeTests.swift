import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What becomes of an unfinished upload when it is replaced, removed or judged from outside its call.
@Suite(.timeLimit(.minutes(3))) struct UploadLifetimeTests {
  let rig: UploadRig
  var tus: TusServer { rig.tus }

  init() throws { rig = try UploadRig() }

  private var durable: Request {
    .upload(resumable: rig.file, to: "files", chunkSize: 4, storePolicy: .durable)
  }

  /// Leaves a stored upload whose first chunk has arrived.
  private func store(on api: Networking<Request>, status: Int = 503) async throws -> StoredRequest {
    tus.interfere { request, _ in request.number > 2 ? .status(status) : nil }
    try await OfflineRig.expectStored(api.request(durable))
    tus.interfere(nil)
    return try #require(try api.offlineStore.pending().first)
  }

  /// Has the server answer the first creation's key with the first upload, and keep what it is asked to delete.
  private func honourFirstKey() {
    let key = tus.requests.first?.headers["Idempotency-Key"]
    tus.interfere { request, _ in
      if request.method == "DELETE" { return .status(405) }
      return request.headers["Idempotency-Key"] == key ? .status(201, headers: ["Location": "/files/1"]) : nil
    }
  }

  @Test func classifyCannotCallAPartDelivered() async throws {
    let api = rig.launch {
      $0.offline.classify = { _, response in response.statusCode == 409 ? .delivered : nil }
    }
    _ = try await store(on: api, status: 409)
    #expect(try await api.replay().value.delivered.count == 1 && tus.texts == [UploadRig.text])
  }

  @Test(arguments: [true, false]) func aReplacementIsNotJoinedToTheOldBytes(isEdited: Bool) async throws {
    let api = rig.launch()
    let stored = try await store(on: api)
    honourFirstKey()
    var request = durable
    if isEdited { request.headers = stored.request.headers }
    try rig.folder.write("abcdefghij", to: "film.bin")
    #expect(try api.offlineStore.replace(stored.id, with: request))
    #expect(try await api.replay().value.delivered.count == 1)
    #expect(tus.texts == ["0123", "abcdefghij"])
    #expect(try rig.records.isEmpty)
  }

  @Test func aChangedFileIsNotJoinedToTheOldBytesAfterAFailedCreation() async throws {
    var request = rig.request
    request.headers["Idempotency-Key"] = "k"
    try await rig.interrupt(request)
    try Data("abcdefghij".utf8).write(to: rig.file, options: .atomic)
    tus.answer([4: .status(405), 5: .status(403)])
    #expect(try await rig.launch().request(request).value.statusCode == 403)
    honourFirstKey()
    _ = try await rig.launch().request(request).validate().value
    #expect(tus.texts == ["0123", "abcdefghij"])
  }

  @Test func replaysThatOnlyRegainLostBytesUseAttempts() async throws {
    tus.interfere { [uploads = tus.uploads] request, _ in
      guard request.headers["Upload-Offset"] == "4" else { return nil }
      uploads.withLock { $0[request.path] = Data() }
      return .status(500)
    }
    let api = rig.launch { $0.offline.maxAttempts = 2 }
    try await OfflineRig.expectStored(api.request(durable))
    for _ in 0..<2 { _ = try await api.replay().value }
    #expect(try api.offlineStore.failed().count == 1)
  }

  @Test(arguments: [true, false]) func removingAStoredUploadRemovesItsRecordAlone(all: Bool) async throws {
    let api = rig.launch()
    let stored = try await store(on: api)
    tus.interfere { request, _ in request.method == "PATCH" ? .status(403) : nil }
    _ = try await api.request(rig.request).value
    #expect(try rig.records.count == 2)
    if all { try api.offlineStore.removeAll() } else { try api.offlineStore.remove(stored.id) }
    #expect(try rig.records.count == 1)
    #expect(try await api.request(.deleteUpload(resumable: rig.file, to: "files")).value.isSuccess)
  }

  @Test func discardingATransferRemovesItsRecord() async throws {
    let api = rig.launch(.background)
    tus.interfere { request, _ in request.number > 2 ? .status(503) : nil }
    _ = try await api.request(rig.request).value
    #expect(try api.discardTransfer(#require(try api.unfinishedTransfers().first)))
    #expect(try rig.records.isEmpty)
  }

  @Test func resumingWithOtherOptionsLeavesNothingToContinue() async throws {
    let api = rig.launch(.background)
    tus.interfere { request, _ in request.number > 2 ? .status(503) : nil }
    _ = try await api.request(rig.request).value
    tus.interfere(nil)
    let again = Request.upload(resumable: rig.file, to: "files", headers: ["X-Trace": "2"])
    #expect(try await api.request(again).validate().value.url.path == "/files/1")
    #expect(try api.unfinishedTransfers().isEmpty)
  }

  @Test func aWholeUploadThatStaysOnOfferIsNotCreatedAgain() async throws {
    struct Unsure: Validating {
      func validate(_ response: Response) throws { throw NetworkError(kind: .invalidResponse) }
    }
    let api = rig.launch(.background)
    var request = rig.request
    request.validators = [Unsure()]
    #expect(try await kind(of: api.request(request)) == .invalidResponse)
    _ = try await api.continueTransfer(#require(try api.unfinishedTransfers().first)).value
    #expect(try tus.texts == [UploadRig.text] && rig.records.isEmpty)
  }
}
