import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What a caller is told about a write is what is on disk, when a flush fails or the store's folder is deleted.
@Suite struct FailedWriteTests {
  /// A new store, a log with commits in it, and a log that starts again after the store has shrunk.
  @Test(arguments: ["", "store=2", "repeats=100000 store=1 remove-all repeats=20"], ["plain", "file"])
  func aWriteWhoseFlushFailedIsNeverDelivered(before: String, lane: String) async throws {
    for ending in ["kill", "disk_fail_flushes=0 resume replay"] {
      var refusals = 0
      for passes in 0...30 {
        let rig = try ScriptRig()
        defer { rig.remove() }
        let outcome = try await rig.run(
          "pause lanes=plain \(before) first=10 lanes=\(lane) disk_pass_flushes=\(passes) "
            + "disk_fail_flushes=1000 store=1 \(ending)")
        #expect(try await rig.run("replay").remarks == ["damaged 0 remaining 0"])
        let kept = outcome.stored.filter { $0 == 10 || !before.contains("remove-all") }
        #expect(rig.ledger.numbers == kept, "after \(passes) flushes, and then \(ending)")
        if outcome.stored.contains(10) { break }
        refusals += 1
      }
      #expect((1...30).contains(refusals))
    }
  }

  @Test(arguments: [false, true])
  func writesAfterTheFolderWasDeletedAreOnDisk(sendsFile: Bool) async throws {
    let rig = try OfflineRig()
    let file = try TemporaryFolder().write("text", to: "a.txt")
    func request(_ resource: String) -> Request {
      sendsFile
        ? .upload(file: file, to: resource, storePolicy: .durable) : .post(resource, storePolicy: .durable)
    }
    rig.store.isPaused = true
    try await rig.api.enqueue(request("lost"))
    rig.folder.remove()
    try await OfflineRig.expectStored(rig.api.request(request("lost too")))
    rig.folder.remove()
    try await rig.api.enqueue(request("a"))
    try await OfflineRig.expectStored(rig.api.request(request("b")))
    #expect(try rig.pending == ["a", "b"])

    // A copy has only what is on disk, whatever files the first client still has open.
    let copy = try TemporaryFolder()
    let server = try rig.serve()
    copy.remove()
    try FileManager.default.copyItem(at: rig.folder.url, to: copy.url)
    #expect(try await client(for: rig.port.url, in: copy).replay().value.damaged.isEmpty)
    #expect(server.requests.map(\.path) == ["/a", "/b"])
    #expect(server.requests.allSatisfy { !sendsFile || $0.text == "text" })
  }

  @Test(arguments: [false, true])
  func waitingPromisesLearnThatTheirRequestsWereDeleted(isCreatedAgain: Bool) async throws {
    let rig = try OfflineRig()
    let queued = DispatchSemaphore(value: 0)
    let server = try rig.serve { _ in
      _ = queued.wait(timeout: .now() + 60)
      return .status(503)
    }
    let file = try TemporaryFolder().write("text", to: "a.txt")
    let sent = rig.post("a", .durable)
    let behind = rig.api.request(.upload(file: file, to: "b", storePolicy: .durable))
    _ = try await server.waitForRequests(1)
    rig.folder.remove()
    let later = isCreatedAgain ? rig.post("c", .durable) : nil
    for _ in 0..<3 { queued.signal() }
    try await OfflineRig.expectNotStored(sent, .storage, saying: "deleted")
    try await OfflineRig.expectNotStored(behind, .storage, saying: "deleted")
    if let later { try await OfflineRig.expectStored(later) }
    #expect(try rig.pending == (isCreatedAgain ? ["c"] : []))
  }

  @Test func aStoreThatWasOnlyWrittenToNoticesItsDeletion() throws {
    let folder = try TemporaryFolder()
    let store = SQLiteRequestStore(folder: folder.url)
    try store.write(creating: true) { _ in }
    folder.remove()
    try store.write(creating: true) { _ in }
    // The totals are how the outbox learns that it must not tell a waiting caller that its request is stored.
    #expect(try store.totals() != StoreTotals() && store.totals().pending == 0)
  }
}
