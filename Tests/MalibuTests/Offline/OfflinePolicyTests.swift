import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflinePolicyTests {
  @Test func anOfflineRequestThatArrivesCreatesNothing() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve { _ in .status(500) }
    #expect(try await rig.post("a").value.statusCode == 500)
    try await rig.replay()
    try rig.store.removeAll()
    #expect(try rig.pending.isEmpty && rig.contents.isEmpty)
    #expect(server.requests.first?.headers["Idempotency-Key"] != nil)
  }

  @Test func aRequestThatMayHaveArrivedIsNotStored() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve { _ in .close }
    try await OfflineRig.expectNotStored(rig.post("a"), .connectionLost)
    #expect(try rig.pending.isEmpty && server.requests.count == 1)
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func aTLSFailureIsNotStored() async throws {
    let api = client(for: try await Nginx.shared().http2Url)
    try await OfflineRig.expectNotStored(api.request(.post("a", storePolicy: .offline)), .tls)
    #expect(try api.offlineStore.pending().isEmpty)
  }

  @Test(arguments: [NetworkError.Kind.unreachable, .tls, .decoding], [false, true])
  func middlewareDecidesByItsOwnFailure(kind: NetworkError.Kind, wasItselfStored: Bool) async throws {
    let rig = try OfflineRig()
    var cause = NetworkError(kind: kind)
    cause.isStored = wasItselfStored
    rig.api.middleware = { [cause] in $0.reject(cause) }
    let isStored = try await failure(of: rig.post("a")).isStored
    #expect(isStored == (kind == .unreachable))
    #expect(try rig.pending == (isStored ? ["a"] : []))
  }

  @Test func aDurableRequestIsCommittedToALocalStoreBeforeTheCallReturns() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve { _ in .text("made", status: 201) }
    rig.api.suspend()
    let promise = rig.post("a", .durable)
    // A remote store has it by the time that the same client looks.
    let reader = rig.store.outbox.isRemote ? rig.api : rig.anotherClient()
    #expect(try reader.offlineStore.pending().count == 1)
    rig.api.resume()
    #expect(try await promise.toString().value == "made")
    #expect(try rig.pending.isEmpty && server.requests.count == 1)
  }

  @Test(arguments: [StorePolicy.offline, .durable])
  func aNewRequestJoinsOlderOnes(policy: StorePolicy) async throws {
    let rig = try OfflineRig()
    try await OfflineRig.expectStored(rig.post("create", policy))
    let server = try rig.serve()
    #expect(try await rig.post("delete", policy).timeout(60).value.statusCode == 201)
    #expect(server.requests.map(\.path) == ["/create", "/delete"])
  }

  @Test(
    arguments: [NetworkingMode.async, .sync, .limited(3)],
    [[StorePolicy.offline], [.durable], [.offline, .offline, .durable]])
  func requestsMadeBackToBackKeepTheirOrder(mode: NetworkingMode, policies: [StorePolicy]) async throws {
    let rig = try OfflineRig(mode: mode)
    let promises = (0..<24).map { rig.post("\($0)", policies[$0 % policies.count]) }
    for promise in promises { try await OfflineRig.expectStored(promise) }
    let server = try rig.serve()
    #expect(try await rig.replay().remaining == 0)
    #expect(server.requests.map(\.path) == (0..<24).map { "/\($0)" })
  }

  @Test func aQueuedRequestWaitsForAnEarlierOneThatMayYetBeStored() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve()
    let gate = Promise<Promise<Void>>()
    rig.api.middleware = { gate.resolve($0) }
    let create = rig.post("create")
    _ = try await gate.value
    rig.api.middleware = nil
    let delete = rig.post("delete", .durable)
    _ = try await rig.api.request(.get("other")).value
    try await gate.value.reject(NetworkError(kind: .unreachable))
    try await OfflineRig.expectStored(create)
    _ = try await delete.timeout(60).value
    #expect(server.requests.map(\.path) == ["/other", "/create", "/delete"])
  }

  @Test(arguments: [StorePolicy.offline, .durable], [nil, "mine"])
  func everyAttemptHasTheSameKey(policy: StorePolicy, own: String?) async throws {
    let rig = try OfflineRig()
    let keys = Locked<[String?]>([])
    rig.api.beforeEach = { $0.adding(headers: ["Idempotency-Key": UUID().uuidString]) }
    rig.api.preProcessRequest = { request in
      keys.withLock { $0.append(request.value(forHTTPHeaderField: "Idempotency-Key")) }
      return request
    }
    let headers = own.map { ["idempotency-key": $0] } ?? [:]
    try await OfflineRig.expectStored(rig.api.request(.post("a", headers: headers, storePolicy: policy)))
    let server = try rig.serve(replies: [.status(503), .status(200)])
    try await rig.replay()
    try await rig.replay()
    let key = try #require(own ?? keys.value[0])
    #expect(keys.value == [key, key, key])
    #expect(server.requests.map { $0.headers.values(for: "Idempotency-Key") } == [[key], [key]])
  }

  @Test(arguments: [StorePolicy.offline, .durable], [false, true])
  func cancellingKeepsOnlyWhatIsStored(policy: StorePolicy, cancelsAll: Bool) async throws {
    let rig = try OfflineRig()
    let server = try rig.serve { _ in .stall }
    let promise = rig.post("a", policy).validate()
    _ = try await server.waitForRequests(1)
    if cancelsAll { rig.api.cancelAllRequests() } else { promise.cancel() }
    await #expect(throws: CancellationError.self) { try await promise.timeout(60).value }
    if cancelsAll || policy == .offline { try await server.waitForClientCloses(1) }
    #expect(try rig.pending == (policy == .durable ? ["a"] : []))
  }

  @Test(arguments: [StorePolicy.offline, .durable])
  func aClientWithNoNameOrBaseURLRefuses(policy: StorePolicy) async throws {
    let port = try LoopbackServer.ReservedPort()
    let promise = Networking<Request>().request(.post(port.url, storePolicy: policy))
    try await OfflineRig.expectNotStored(promise, .invalidRequest, saying: "name")
  }

  @Test(.onlySQLite) func namesKeepEntriesApart() async throws {
    let rig = try OfflineRig { $0.name = "a/b" }
    try await rig.fill("a")
    let counts = try ["a/b", "a_b", "A/b", nil].map { name in
      try rig.anotherClient { $0.name = name }.offlineStore.pending().count
    }
    #expect(counts == [1, 0, 0, 0])
  }

  @Test func aClientThatNobodyHoldsIsFreed() async throws {
    var rig: OfflineRig? = try OfflineRig { $0.clock = ManualClock() }
    let events = try #require(rig?.store.events)
    rig?.store.startAutomaticReplay()
    try await OfflineRig.expectStored(try #require(rig?.post("a")))
    try await OfflineRig.expectStored(try #require(rig?.post("b", .durable)))
    rig = nil
    // The sequence ends only when the store is freed.
    let stored = Promise { () async throws -> Int in
      await events.reduce(0) { $1.kind == .stored ? $0 + 1 : $0 }
    }
    #expect(try await stored.timeout(30).value == 2)
  }
}
