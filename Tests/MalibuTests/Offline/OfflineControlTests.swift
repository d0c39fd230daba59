import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineControlTests {
  @Test func entriesCanBeListedAndEditedAndEachChangeIsAnnounced() async throws {
    let rig = try OfflineRig()
    let events = rig.store.events
    let store = rig.store
    let ids = try await rig.fill("a", "b", "c")
    let key = try store.pending()[2].request.headers["Idempotency-Key"]
    #expect(try store.pending(limit: 2).map(\.id) == Array(ids.prefix(2)) && store.totals().pending == 3)
    let answers = try [
      store.remove(ids[1]), store.remove(ids[1]), store.replace(ids[2], with: .put("d")),
      store.replace(ids[1], with: .put("e")), store.retry(ids[0]),
    ]
    #expect(answers == [true, false, true, false, false])
    let server = try rig.serve(replies: [.status(400), .status(503), .status(200), .status(200)])
    try await rig.replay()
    #expect(try store.retry(ids[0]))
    try await rig.replay()
    try store.removeAll()
    #expect(server.requests.map(\.path) == ["/a", "/d", "/a", "/d"])
    #expect(server.requests.last?.headers["Idempotency-Key"] == key)
    let kinds = await events.prefix { $0.kind != .cleared }.reduce("") { "\($0) \($1.kind)" }
    #expect(
      kinds == " stored stored stored removed replaced sending failed sending postponed retried"
        + " sending delivered sending delivered")
  }

  @Test(arguments: [false, true])
  func removingCancelsThePromiseAndDropsTheCopies(clears: Bool) async throws {
    let rig = try OfflineRig()
    let server = try rig.serve()
    let file = try TemporaryFolder().write("text", to: "a.txt")
    rig.api.suspend()
    let promise = rig.api.request(.upload(file: file, to: "a", storePolicy: .durable))
    if clears { try rig.store.removeAll() } else { try rig.store.remove(rig.store.pending()[0].id) }
    rig.api.resume()
    await #expect(throws: CancellationError.self) { try await promise.timeout(60).value }
    try await rig.replay()
    #expect(try rig.copies == [])
    #expect(server.requests.isEmpty)
  }

  @Test(.onlySQLite) func removingAllDropsTheCopiesWhileOthersAreBeingMade() async throws {
    let rig = try OfflineRig()
    rig.store.isPaused = true
    try await rig.api.enqueue(.upload(file: try rig.folder.write("text", to: "a.txt"), to: "a"))
    let lock = try #require(try rig.files.first { $0.lastPathComponent == "files.lock" })
    let writer = try FileHandle(forReadingFrom: lock)
    try #require(flock(writer.fileDescriptor, LOCK_SH) == 0)
    #expect(try rig.copies.count == 1)
    try rig.store.removeAll()
    #expect(try rig.copies == [])
    try writer.close()
  }

  @Test func aPausedQueueStoresAndSendsNothing() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve()
    rig.store.isPaused = true
    try await OfflineRig.expectStored(rig.post("a"))
    #expect(try await rig.replay().remaining == 1 && server.requests.isEmpty)
    rig.store.isPaused = false
    #expect(try await rig.replay().delivered.count == 1)
  }

  @Test func printingShowsNoSecret() async throws {
    let rig = try OfflineRig { $0.headers = ["X-Api-Key": "SECRET"] }
    let events = rig.store.events
    let secrets = ["Authorization": "Bearer SECRET", "X-Auth-Token": "SECRET"]
    let request = Request.post(
      "a?token=SECRET", parameters: ["password": "SECRET"], headers: secrets, storePolicy: .durable)
    try await rig.fill([request, .write("b", lane: "b")])
    let server = try rig.serve {
      .text("SECRET", status: $0.path == "/b" ? 200 : 500, headers: Headers(secrets))
    }
    rig.store.onDelivery = { _, _ in
      throw NetworkError(kind: .invalidResponse, reason: "cannot reach http://127.0.0.1/?token=SECRET")
    }
    let report = try await rig.replay()
    let entries = try rig.store.pending()
    var configuration = OfflineConfiguration()
    configuration.store = SQLiteRequestStore(folder: rig.folder.file("SECRET"))
    let values: [Any] = [
      report, entries, try #require(entries[0].lastReply), try #require(entries[1].lastFailure), rig.store,
      try #require(await events.first { $0.kind == .postponed }), configuration,
    ]
    for value in values {
      var text = "\(value) \(String(reflecting: value))"
      dump(value, to: &text)
      #expect(!text.contains("SECRET") && !text.contains("bytes: "), "\(text)")
    }
    #expect(server.requests.count == 2)
  }
}
