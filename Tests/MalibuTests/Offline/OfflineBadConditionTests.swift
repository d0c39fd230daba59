import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct OfflineBadConditionTests {
  /// A store on a disk that filled up after its records were added.
  private struct Unchangeable: RequestStore {
    /// Whether only removing fails.
    let allowsEdits: Bool
    let base = MemoryRequestStore()
    var folder: URL { base.folder }
    private var full: NetworkError { NetworkError(kind: .storage, reason: "full") }

    func insert(_ record: RequestRecord, within limits: StoreLimits) throws {
      try base.insert(record, within: limits)
    }
    func change(_ id: Int64, _ edit: (inout RequestRecord?) throws -> Void) throws -> Bool {
      try base.change(id) { record in
        try edit(&record)
        if record == nil || !allowsEdits { throw full }
      }
    }
    func removeAll(_ state: RequestRecord.State) throws { throw full }
    func record(_ id: Int64) -> RequestRecord? { base.record(id) }
    func records(_ state: RequestRecord.State, limit: Int) -> [RequestRecord] {
      base.records(state, limit: limit)
    }
    func totals() -> StoreTotals { base.totals() }
    func claimReplay() -> (@Sendable () -> Void)? { base.claimReplay() }
  }

  @Test(arguments: [StorePolicy.offline, .durable])
  func aFolderThatCannotBeWrittenIsAStorageError(policy: StorePolicy) async throws {
    let file = try TemporaryFolder().write("", to: "file")
    let rig = try OfflineRig { $0.directory = file }
    try await OfflineRig.expectNotStored(rig.post("a", policy), .storage, saying: file.path)
    try FileManager.default.removeItem(at: file)
    try await OfflineRig.expectStored(rig.post("a", policy))
  }

  @Test(arguments: [(true, ["/a", "/plain"]), (false, [])] as [(Bool, [String])])
  func aStoreThatCannotForgetADeliveryDoesNotRepeatIt(allowsEdits: Bool, paths: [String]) async throws {
    let clock = ManualClock()
    let rig = try OfflineRig {
      ($0.offline.store, $0.clock) = (Unchangeable(allowsEdits: allowsEdits), clock)
    }
    let server = try rig.serve()
    rig.store.onDelivery = { _, _ in _ = try await rig.api.request(.get("plain")).value }
    try await rig.fill("a")
    rig.store.startAutomaticReplay()
    try await clock.waitForSleep()
    let error = try await failure(of: rig.api.replay())
    rig.store.stopAutomaticReplay()
    #expect(error.kind == .storage)
    #expect(server.requests.map(\.path) == paths)
  }

  @Test(arguments: ["flipped", "emptied", "file gone", "file cut"])
  func aDamagedEntryIsSetAsideAndTheRestGo(damage: String) async throws {
    let store = SQLiteRequestStore(folder: try TemporaryFolder().url)
    let rig = try OfflineRig { $0.offline.store = store }
    let upload = Request.upload(
      file: try rig.folder.write("text", to: "a.txt"), to: "a", storePolicy: .durable)
    let ids = try await rig.fill([upload, .post("b", storePolicy: .durable)])
    guard case .file(let copy) = try rig.store.pending()[0].request.body?.content else {
      throw CocoaError(.fileNoSuchFile)
    }
    switch damage {
    case "flipped": try store.change(ids[0]) { $0?.content[20] ^= 1 }
    case "emptied": try store.change(ids[0]) { $0?.content = Data() }
    case "file gone": try FileManager.default.removeItem(at: copy)
    default: try Data("te".utf8).write(to: copy)
    }
    let server = try rig.serve()
    #expect(try await rig.replay().damaged == [ids[0]])
    #expect(try rig.store.damaged().map(\.id) == [ids[0]] && server.requests.map(\.path) == ["/b"])
  }

  @Test(arguments: [(0, "left as it is"), (63, "format version 7")])
  func aDatabaseThatCannotBeUsedIsRefusedAndKept(offset: Int, words: String) async throws {
    let folder = try TemporaryFolder()
    try SQLiteRequestStore(folder: folder.url).insert(
      RequestRecord(id: 1, size: 0, content: Data()), within: StoreLimits())
    // An SQLite file begins with a signature, and its `user_version` ends at byte 63.
    var bytes = try Data(contentsOf: folder.file("requests.sqlite"))
    bytes[offset] = 7
    let file = try folder.write(bytes, to: "requests.sqlite")
    let rig = try OfflineRig { $0.offline.store = SQLiteRequestStore(folder: folder.url) }
    try await OfflineRig.expectNotStored(rig.post("a", .durable), .storage, saying: words)
    #expect(try await failure(of: rig.api.replay()).kind == .storage)
    #expect(throws: NetworkError.self) { try rig.store.removeAll() }
    #expect(try Data(contentsOf: file) == bytes)
  }

  @Test(arguments: [(1, Int64.max), (9, 1000)], [StorePolicy.offline, .durable])
  func pastALimitNewWritesAreRefused(limit: (entries: Int, bytes: Int64), policy: StorePolicy) async throws {
    let rig = try OfflineRig { ($0.offline.limits.maxEntries, $0.offline.limits.maxSize) = limit }
    try await rig.fill("old")
    let file = try TemporaryFolder().write(Data(count: 700), to: "big")
    let promise = rig.api.request(.upload(file: file, to: "new", storePolicy: policy))
    try await OfflineRig.expectNotStored(promise, .storage, saying: "limit")
    #expect(try rig.pending == ["old"] && rig.copies.isEmpty)
  }
}
