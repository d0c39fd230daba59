import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineEditingTests {
  @Test(arguments: [201, 400, 429, 503])
  func replaceSaysThatItIsTooLateForAnEntryThatIsBeingSent(status: Int) async throws {
    let rig = try OfflineRig()
    let gate = LoopbackServer.Gate()
    let server = try rig.serve { _ in [.wait(for: gate), .status(status)] }
    let id = try await rig.api.enqueue(.post("old")).id
    _ = try await server.waitForRequests(1)
    #expect(try !rig.store.replace(id, with: .post("new")))
    #expect(try !rig.anotherClient().offlineStore.replace(id, with: .post("new")))
    #expect(try !rig.store.remove(id) && !rig.anotherClient().offlineStore.remove(id))
    gate.open()
    try await rig.waitUntilIdle()
    #expect(try rig.store.entry(id)?.request.resource == (status == 201 ? nil : "old"))
    #expect(try rig.store.replace(id, with: .post("new")) == (status == 400 || status == 429))
    #expect(try rig.store.remove(id) == (status == 400 || status == 429))
    #expect(try rig.store.remove(id, force: true) == (status == 503))
  }

  @Test func anEntryThatStillWaitsForMiddlewareCanBeReplaced() async throws {
    let rig = try OfflineRig()
    let gate = Promise<Promise<Void>>()
    let server = try rig.serve()
    rig.api.middleware = { if gate.result == nil { gate.resolve($0) } else { $0.resolve() } }
    let promise = rig.post("old", .durable)
    let opened = try await gate.value
    #expect(try rig.store.replace(rig.store.pending()[0].id, with: .post("new")))
    opened.resolve()
    #expect(try await promise.timeout(60).value.statusCode == 201 && server.paths == ["/new"])
  }

  @Test func anEntryKeepsItsKeyAndOptionsAndShowsWhetherItMayHaveArrived() async throws {
    let rig = try OfflineRig()
    let id = try await rig.fill([.write("a", lane: "x") { $0.metadata = ["local": "7"] }])[0]
    try await rig.replay()
    #expect(try rig.store.entry(id)?.mayHaveArrived == false)
    let key = try rig.store.entry(id)?.request.headers["Idempotency-Key"]
    #expect(try rig.store.replace(id, with: .write("b", lane: "y", number: 1)))
    let server = try rig.serve(replies: [.close, .status(201)])
    try await rig.replay()
    #expect(try !rig.store.replace(id, with: .write("c")))
    let entry = try #require(try rig.anotherClient().offlineStore.entry(id))
    #expect(entry.mayHaveArrived && entry.request.delivery.lane == "x")
    #expect(
      try entry.request.delivery.metadata == ["local": "7"] && entry.body?.data == Data(#"{"n":1}"#.utf8))
    try await rig.replay()
    #expect(server.paths == ["/b", "/b"] && Set(server.keys) == [key])
  }

  @Test(arguments: [
    ([412], false, 2), ([412], true, 1), ([503], false, 1), ([0, 404], false, 1), ([401, 412], false, 2),
  ])
  func onlyAGeneratedKeyThatWasRefusedAndNeverAppliedIsRenewed(statuses: [Int], isOwn: Bool, keyCount: Int)
    async throws
  {
    let rig = try OfflineRig { $0.offline.maxAttempts = statuses.count }
    let headers = isOwn ? ["Idempotency-Key": UUID().uuidString] : [:]
    let id = try await rig.fill([.post("a", headers: headers, storePolicy: .durable)])[0]
    let server = try rig.serve(replies: (statuses + [201]).map { $0 == 0 ? .close : .status($0) })
    for _ in statuses { try await rig.replay() }
    #expect(try rig.store.retry(id))
    #expect(try await rig.replay().delivered.count == 1)
    #expect(Set(server.keys).count == keyCount)
  }

  @Test func supersedingDropsOnlyWhatWasNeverSentAndNobodyWaitsFor() async throws {
    let rig = try OfflineRig()
    func edit(_ name: String, lane: String = "", key: String = "text") -> Request {
      .write(name, lane: lane) { $0.supersedes = key }
    }
    try await rig.fill([edit("sent")])
    let server = try rig.serve { _ in .status(503) }
    try await rig.replay()
    rig.store.isPaused = true
    let parent = try await rig.api.enqueue(edit("parent"))
    let events = rig.store.events
    for request in [
      .write("child", lane: "c") { $0.after = [parent.id] }, edit("old"), edit("other lane", lane: "b"),
      edit("other key", key: "title"), edit("new"),
    ] {
      try await rig.api.enqueue(request)
    }
    #expect(try rig.pending == ["sent", "parent", "child", "other lane", "other key", "new"])
    try await OfflineRig.wait(for: .superseded, in: events)
    #expect(server.requests.count == 1)
  }

  @Test func anExpiredEntryFailsUnsentAndCanBeRetried() async throws {
    let clock = ManualClock()
    let rig = try OfflineRig { $0.clock = clock }
    let ids = try await rig.fill([
      .write("late") { $0.expiresAfter = 60 }, .write("kept") { $0.expiresAfter = .infinity },
    ])
    clock.advance(by: 61)
    let server = try rig.serve()
    #expect(try await rig.replay().failed.map(\.id) == [ids[0]])
    #expect(try rig.store.failed().map(\.lastFailure?.kind) == [.expired] && server.paths == ["/kept"])
    try rig.store.retry(ids[0])
    #expect(try await rig.replay().delivered.map(\.id) == [ids[0]])
  }

  @Test func aReplyThatDidNotFailAnEntryIsNotItsRefusal() async throws {
    let clock = ManualClock()
    let rig = try OfflineRig { $0.clock = clock }
    try await rig.fill([.write("late") { $0.expiresAfter = 60 }])
    let server = try rig.serve { _ in .status(429) }
    try await rig.replay()
    clock.advance(by: 61)
    #expect(try await rig.replay().failed.map(\.statusCode) == [0] && server.requests.count == 1)
    let expired = try #require(try rig.store.failed().first)
    #expect(expired.refusal == nil && expired.lastReply?.statusCode == 429)
  }

  @Test func retryAllGoesPastItsFirstPage() async throws {
    let rig = try OfflineRig()
    rig.store.isPaused = true
    let parent = try await rig.api.enqueue(.write("parent")).id
    try rig.store.remove(parent)
    try await withThrowingDiscardingTaskGroup { group in
      for _ in 0..<300 { group.addTask { try await rig.api.enqueue(.write("a") { $0.after = [parent] }) } }
    }
    #expect(try rig.store.retryAll() == 300 && rig.store.totals().setAside == 0)
  }

  @Test(arguments: [-1, .nan] as [TimeInterval])
  func anExpiryThatIsNoTimeIsRefused(seconds: TimeInterval) async throws {
    let promise = try OfflineRig().api.request(.write("a") { $0.expiresAfter = seconds })
    try await OfflineRig.expectNotStored(promise, .invalidRequest, saying: "expiresAfter")
  }

  @Test func pagesCoverTheListOnce() async throws {
    let rig = try OfflineRig()
    rig.store.isPaused = true
    let stored = try await withThrowingTaskGroup(of: Int64.self) { group in
      for index in 0..<250 {
        group.addTask { try await rig.api.enqueue(.write("a", lane: "\(index % 7)")).id }
      }
      return try await group.reduce(into: []) { $0.append($1) }
    }
    var pages: [[Int64]] = []
    for _ in 0..<4 { pages.append(try rig.store.pending(after: pages.joined().max(), limit: 100).map(\.id)) }
    #expect(pages.map(\.count) == [100, 100, 50, 0] && Array(pages.joined()) == stored.sorted())
    #expect(
      try rig.store.pending(after: .max, limit: 1).isEmpty && rig.store.pending(after: nil, limit: -1).isEmpty
    )
  }
}
