import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineLaneTests {
  @Test(arguments: [1, 12])
  func stuckLanesBlockNoOther(stuck: Int) async throws {
    let rig = try OfflineRig { $0.clock = ManualClock() }
    let server = try rig.serve { .status($0.path == "/stuck" ? 500 : 201) }
    try await rig.fill((0..<stuck).map { .write("stuck", lane: "\($0)") })
    try await rig.replay()
    for index in 0..<5 {
      #expect(
        try await rig.api.request(.write("fine", lane: "fine \(index)")).timeout(60).value.statusCode == 201)
    }
    #expect(try rig.pending.count == stuck && server.requests.count == stuck + 5)
  }

  @Test func lanesRunTogetherUpToTheLimitAndKeepTheirOrder() async throws {
    let rig = try OfflineRig { $0.offline.maxConcurrentLanes = 3 }
    let gate = LoopbackServer.Gate()
    try await rig.fill((0..<50).map { .write("\($0 % 5)/\($0)", lane: "\($0 % 5)") })
    let server = try rig.serve { _ in [.wait(for: gate), .status(201)] }
    let replay = rig.api.replay()
    _ = try await server.waitForRequests(3)
    #expect(try rig.store.pending().filter(\.mayHaveArrived).count == 3)
    gate.open()
    #expect(try await replay.timeout(60).value.delivered.count == 50 && server.connectionCount == 3)
    for lane in 0..<5 {
      let expected = stride(from: lane, to: 50, by: 5).map { "/\(lane)/\($0)" }
      #expect(server.paths.filter { $0.hasPrefix("/\(lane)/") } == expected)
    }
  }

  @Test func lanesTakeTurns() async throws {
    let rig = try OfflineRig { $0.offline.maxConcurrentLanes = 0 }
    try await rig.fill(
      ["a", "a", "a", "b", "b", "é/\u{0}%"].map {
        .write("a", lane: $0).adding(headers: ["X-Lane": $0 > "b" ? "c" : $0])
      })
    let server = try rig.serve()
    try await rig.replay()
    let order = server.requests.compactMap { $0.headers["X-Lane"] }
    #expect(order.prefix(3).sorted() + order.dropFirst(3) == ["a", "b", "c", "a", "b", "a"])
  }

  @Test(arguments: [1, 3])
  func retryAfterHoldsItsOwnLaneAndAfterThreeInARowItsOrigin(limited: Int) async throws {
    let clock = ManualClock()
    let rig = try OfflineRig { $0.clock = clock }
    let other = try LoopbackServer { _ in .status(201) }
    let server = try rig.serve {
      $0.number <= limited ? .status(429, headers: ["Retry-After": "60"]) : .status(201)
    }
    for lane in 0..<limited {
      try await OfflineRig.expectStored(rig.api.request(.write("a", lane: "\(lane)")))
    }
    var direct = Request.write("c", lane: "c")
    direct.storePolicy = .offline
    for request in [.write("b", lane: "b"), direct] {
      #expect(try await (kind(of: rig.api.request(request)) == nil) == (limited == 1))
    }
    #expect(try await kind(of: rig.api.request(.write("\(other.url)/d", lane: "d"))) == nil)
    rig.store.startAutomaticReplay()
    #expect(try await rig.replay().interruption?.reason.contains("Retry-After") == true)
    #expect(try await clock.waitForSleep() == 60 && server.requests.count == 3)
    clock.advance(by: 60)
    #expect(try await server.waitForRequests(2 * limited + 2).count { $0.path == "/a" } == 2 * limited)
  }

  @Test func anOfflineRequestGoesAtOnceIfItsOwnLaneIsEmpty() async throws {
    let rig = try OfflineRig()
    try await rig.fill([.write("waiting", lane: "a")])
    let server = try rig.serve()
    _ = try await rig.post("direct").value
    #expect(try server.paths == ["/direct"] && rig.pending == ["waiting"])
  }

  @Test func entriesOfAnotherAccountWaitAndBlockNobody() async throws {
    let rig = try OfflineRig()
    for (account, resource) in [("ada", "ada 1"), (nil, "anyone"), ("bob", "bob 1"), ("ada", "ada 2")] {
      rig.store.account = account
      try await rig.fill(resource.replacingOccurrences(of: " ", with: ""))
    }
    let server = try rig.serve()
    rig.store.account = "bob"
    #expect(try await rig.store.drain(timeout: 60).remaining == 2)
    _ = try await rig.post("bob2").value
    #expect(try rig.store.pending().map(\.account) == ["ada", "ada"])
    rig.store.account = "ada"
    try await rig.replay()
    #expect(server.paths == ["/anyone", "/bob1", "/bob2", "/ada1", "/ada2"])
  }

  @Test(arguments: [StorePolicy.offline, .durable])
  func aRequestThatIsOnItsWayWhenTheAccountChangesIsNotSent(policy: StorePolicy) async throws {
    let store = Locked<OfflineStore?>(nil)
    let rig = try OfflineRig {
      $0.interceptors = [Intercepting(editing: { _ in store.withLock { $0.take() }?.account = "bob" })]
    }
    let server = try rig.serve()
    rig.store.account = "ada"
    store.withLock { $0 = rig.store }
    try await OfflineRig.expectStored(rig.post("a", policy))
    try await rig.replay()
    #expect(try server.requests.isEmpty && rig.store.pending().map(\.mayHaveArrived) == [false])
    rig.store.account = "ada"
    #expect(try await rig.replay().delivered.count == 1)
  }
}
