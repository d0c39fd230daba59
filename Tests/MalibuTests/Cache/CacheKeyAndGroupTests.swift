import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct CacheKeyAndGroupTests {
  @Test func aKeyStandsInForTheURL() async throws {
    let rig = try PolicyRig()
    try await rig.send(PolicyRig.request(.get("a?t=1"), key: "k"))
    try await rig.expect("v1 cache", PolicyRig.request(.get("b?t=2"), key: "k"))
    try await rig.expect("miss", .get("a?t=1"))
    try await rig.expect("miss", PolicyRig.request(.get("a?access_token=other"), key: "k"))
    try await rig.send(PolicyRig.request(.put("c"), key: "k"))
    try await rig.expect("miss", PolicyRig.request(key: "k"))
  }

  @Test(arguments: [201, 422, 500]) func onlyASuccessfulWriteClearsItsGroup(status: Int) async throws {
    let rig = try PolicyRig()
    try await rig.send(PolicyRig.request(group: "books"))
    try await rig.send(PolicyRig.request(.get("b"), group: "authors"))
    rig.reply(with: .status(status))
    try await rig.send(PolicyRig.request(.post("new"), group: "books"))
    try await rig.expect(status == 201 ? "miss" : "v1 cache")
    try await rig.expect("v2 cache", .get("b"))
  }

  @Test func aReplayReachesTheServerAndClearsItsGroup() async throws {
    let rig = try PolicyRig()
    try await rig.send(PolicyRig.request(group: "books"))
    try await rig.send(.get("b"))
    rig.api.offlineStore.isPaused = true
    for request in [
      PolicyRig.request(.post("new", storePolicy: .durable), group: "books"),
      .get("b", storePolicy: .durable, cachePolicy: .cacheOnly),
    ] {
      #expect(try await failure(of: rig.api.request(request)).isStored)
    }
    try await rig.expect("v1 cache")
    _ = try await rig.api.replay().value
    rig.api.offlineStore.isPaused = false
    _ = try await rig.api.replay().value
    #expect(rig.server.requests.map(\.path) == ["/a", "/b", "/new", "/b"])
    try await rig.expect("miss")
  }

  @Test func aReadThatAWriteOvertookIsNotStored() async throws {
    let rig = try PolicyRig()
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { $0.method == "GET" ? [.wait(for: gate), .text("old")] : .status(204) }
    let request = PolicyRig.request(.get(server.url), group: "books")
    let read = rig.api.request(request, cachePolicy: .networkOnlyUpdateCache)
    _ = try await server.waitForRequests(1)
    try await rig.send(PolicyRig.request(.post(server.url.appendingPathComponent("new")), group: "books"))
    gate.open()
    _ = try await read.value
    try await rig.expect("miss", request)
  }

  @Test func byHand() async throws {
    let rig = try PolicyRig()
    let cache = rig.api.cache
    let requests: [Request] = [
      .get("a"), PolicyRig.request(.get("b"), group: "g"),
      PolicyRig.request(.get("c"), expiration: .seconds(1)),
      .get("d"),
    ]
    func left() throws -> String {
      try requests.compactMap { try cache.response(for: $0) }.map { $0.headers["X-Name"] ?? "" }.joined()
    }
    for request in requests {
      try cache.store(Data("mine".utf8), headers: ["X-Name": request.resource], for: request)
    }
    try await rig.expect("mine cache")
    #expect(try left() == "abcd" && cache.size() == 4 * 267)
    try cache.remove(Request.get("a"))
    try cache.remove(group: "g")
    #expect(try left() == "cd")
    rig.clock.advance(by: 2)
    try cache.removeExpired()
    #expect(try left() == "d")
    try cache.removeAll()
    #expect(try left() == "" && cache.size() == 0)
  }

  @Test(arguments: [true, false]) func mergingIsAnOptInAndKeepsAccountsApart(merges: Bool) async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { [.wait(for: gate), .text($0.headers["Authorization"] ?? "")] }
    let api = client(for: server.url) { $0.mergesIdenticalRequests = merges }
    let users = ["ann", "ann", "ann", "ann", "bob"]
    let promises = users.map { api.request(.get("a", headers: ["Authorization": $0])).toString() }
    _ = try await server.waitForRequests(merges ? 2 : 5)
    // Nothing signals that a request has joined another, so a whole round trip stands in.
    let other = try LoopbackServer { _ in .status(204) }
    for _ in 0..<5 { _ = try await api.request(.get(other.url)).value }
    gate.open()
    for (user, promise) in zip(users, promises) { #expect(try await promise.value == user) }
    #expect((server.requests.count < 5) == merges)
  }
}
