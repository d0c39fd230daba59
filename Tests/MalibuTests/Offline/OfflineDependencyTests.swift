import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineDependencyTests {
  /// Stores entries of which each waits for the one before, in lanes whose names sort the other way.
  private func chain(_ count: Int, in rig: OfflineRig, lanes: Int = .max, expiresAfter: TimeInterval? = nil)
    async throws -> [Int64]
  {
    rig.store.isPaused = true
    defer { rig.store.isPaused = false }
    var ids: [Int64] = []
    for index in 0..<count {
      let request = Request.write("\(index)", lane: "\((99_999 - index) % lanes)") {
        $0.after = ids.suffix(1)
        $0.expiresAfter = index == 0 ? expiresAfter : nil
      }
      ids.append(try await rig.api.enqueue(request).id)
    }
    return ids
  }

  @Test func aChildWaitsForItsParentAndCanBeGivenTheServersID() async throws {
    let rig = try OfflineRig()
    let ids = try await chain(3, in: rig)
    let server = try rig.serve { _ in .text("7") }
    rig.store.onDelivery = { entry, response in
      guard entry.id == ids[0] else { return }
      try rig.store.replace(ids[1], with: .put("notes/\(String(decoding: response.data, as: UTF8.self))"))
    }
    #expect(try await rig.replay().delivered.map(\.id) == ids)
    #expect(server.paths == ["/0", "/notes/7", "/2"])
  }

  @Test(arguments: ["has failed", "has expired", "was removed"])
  func descendantsFailWithTheirParentAndComeBackWithIt(fate: String) async throws {
    let clock = ManualClock()
    let rig = try OfflineRig { $0.clock = clock }
    let ids = try await chain(3, in: rig, expiresAfter: 10)
    let server = try rig.serve { .status(fate == "has failed" && $0.number == 1 ? 400 : 201) }
    if fate == "has expired" { clock.advance(by: 11) }
    if fate == "was removed" { try rig.store.remove(ids[0]) } else { try await rig.replay() }
    let failures = try rig.store.failed().suffix(2).compactMap(\.lastFailure)
    #expect(try failures.map(\.kind) == [.dependencyFailed, .dependencyFailed] && rig.pending.isEmpty)
    #expect(failures.first?.reason == "it waits for request \(ids[0]), which \(fate)")
    try rig.store.retry(ids[fate == "was removed" ? 1 : 0])
    #expect(try await rig.replay().remaining == 0 && rig.failed.isEmpty)
    #expect(server.paths.suffix(2) == ["/1", "/2"])
  }

  @Test func aLaterChildOfAnExpiredParentIsToldSo() async throws {
    let clock = ManualClock()
    let rig = try OfflineRig { $0.clock = clock }
    let parents = try await chain(1, in: rig, expiresAfter: 10)
    clock.advance(by: 11)
    try await rig.replay()
    try await rig.api.enqueue(.write("child") { $0.after = parents })
    #expect(try rig.store.failed().last?.lastFailure?.reason.hasSuffix("which has expired") == true)
  }

  @Test(arguments: ["retry", "remove", "removeAll"])
  func aChildComesBackOnlyWhenAllItsParentsDo(action: String) async throws {
    let rig = try OfflineRig()
    let parents = try await rig.fill([.write("a", lane: "a"), .write("b", lane: "b")])
    try await rig.fill([.write("child") { $0.after = parents }])
    let server = try rig.serve { .status($0.path == "/a" || action == "retry" ? 400 : 503) }
    try await rig.replay()
    if action == "remove" { try rig.store.remove(parents[1], force: true) }
    if action == "removeAll" { try rig.store.removeAll([.pending]) }
    try rig.store.retry(parents[0])
    #expect(try rig.pending == ["a"])
    try rig.store.retry(parents[1])
    #expect(try rig.pending == (action == "retry" ? ["a", "b", "child"] : ["a"]))
    #expect(!server.paths.contains("/child"))
  }

  @Test(arguments: ["delivered", "removed", "cleared", "failed"])
  func aChildThatIsStoredLateGoesOnlyIfItsParentWasDelivered(fate: String) async throws {
    let rig = try OfflineRig()
    let parent = try await rig.fill("parent")[0]
    let server = try rig.serve { .status(fate == "failed" && $0.path == "/parent" ? 400 : 201) }
    switch fate {
    case "removed": try rig.store.remove(parent)
    case "cleared": try rig.store.removeAll()
    default: try await rig.replay()
    }
    let promise = rig.anotherClient().request(.write("child") { $0.after = [parent] })
    #expect(try await kind(of: promise) == (fate == "delivered" ? nil : .dependencyFailed))
    #expect(server.paths.contains("/child") == (fate == "delivered"))
  }

  @Test func aChildOfASupersededEntryWaitsForItsReplacement() async throws {
    let rig = try OfflineRig()
    let old = try await rig.fill([.write("old", lane: "z") { $0.supersedes = "k" }])
    let ids = try await rig.fill([
      .write("new", lane: "z") { $0.supersedes = "k" }, .write("child") { $0.after = old },
    ])
    #expect(try rig.store.entry(ids[1])?.request.delivery.after == [ids[0]])
  }

  @Test func aChildThatRacesWithItsParentsSuccessorIsDeliveredAfterOneOfThem() async throws {
    let rig = try OfflineRig()
    let other = rig.anotherClient()
    rig.store.isPaused = true
    other.offlineStore.isPaused = true
    for round in 0..<40 {
      let edit = Request.write("\(round)/value", lane: "\(round)") { $0.supersedes = "k" }
      let old = try await rig.api.enqueue(edit).id
      async let new = other.enqueue(edit)
      async let child = rig.api.enqueue(.write("\(round)/child", lane: "c\(round)") { $0.after = [old] })
      _ = try await (new, child)
    }
    let server = try rig.serve()
    rig.store.isPaused = false
    #expect(try await rig.replay().remaining == 0 && rig.failed.isEmpty)
    for round in 0..<40 { #expect(server.paths.first { $0.hasPrefix("/\(round)/") } == "/\(round)/value") }
  }

  @Test(arguments: [false, true])
  func retryingAParentDoesNotReviveAValueThatALaterOneHasSet(hasChild: Bool) async throws {
    let rig = try OfflineRig()
    let parent = try await rig.fill([.write("parent", lane: "p")])
    let old = try await rig.api.enqueue(
      .write("old") {
        $0.after = parent
        $0.supersedes = "k"
      })
    if hasChild { try await rig.api.enqueue(.write("child", lane: "c") { $0.after = [old.id] }) }
    try await rig.waitUntilIdle()
    let server = try rig.serve { .status($0.number == 1 ? 400 : 201) }
    try await rig.replay()
    _ = try await rig.api.request(.write("new") { $0.supersedes = "k" }).timeout(60).value
    try rig.store.retry(parent[0])
    #expect(try await rig.replay().remaining == 0 && rig.failed.isEmpty)
    #expect(server.paths == ["/parent", "/new", "/parent"] + (hasChild ? ["/child"] : []))
  }

  @Test func entriesCannotBeMadeToWaitInACircle() async throws {
    let rig = try OfflineRig()
    let ids = try await chain(2, in: rig)
    for parent in ids {
      #expect(throws: NetworkError.self) {
        try rig.store.replace(ids[0], with: .write("a") { $0.after = [parent] })
      }
    }
  }

  @Test(.onlySQLite, arguments: [1, Int.max])
  func aLongChainFailsComesBackAndIsDeliveredInOrder(lanes: Int) async throws {
    let mocks = MockProvider<Request> { _ in Mock(statusCode: 400) }
    let rig = try OfflineRig(mocks: mocks) { $0.offline.store = MemoryRequestStore() }
    let length = Sanitizer.isOn ? 500 : 10_000
    let ids = try await chain(length, in: rig, lanes: lanes)
    #expect(try await rig.api.replay().value.failed.count == length)
    try rig.store.retry(ids[0])
    rig.api.mockProvider = MockProvider<Request> { _ in Mock(statusCode: 201) }
    #expect(try await rig.api.replay().value.delivered.map(\.id) == ids)
  }
}
