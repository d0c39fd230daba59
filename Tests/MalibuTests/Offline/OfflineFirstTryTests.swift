import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// Which failures of its first try have an `.offline` request stored.
@Suite(.onEveryStore) struct OfflineFirstTryTests {
  @Test(arguments: [301, 302, 307, 308, 511], [true, false])
  func aWriteThatACaptivePortalAnswersIsStored(status: Int, followsRedirects: Bool) async throws {
    let rig = try OfflineRig { $0.followsRedirects = followsRedirects }
    let portal = try LoopbackServer { _ in .text("Log in") }
    let server = try rig.serve(replies: [
      .status(status, headers: ["Location": "\(portal.url)/in"]), .status(201),
    ])
    let error = try await failure(of: rig.post("a"))
    #expect(error.isStored && error.kind == .unreachable && portal.requests.isEmpty)
    #expect(try await rig.replay().delivered.count == 1)
    #expect(Set(server.keys).count == 1)
  }

  @Test(arguments: [(303, true), (302, false), (307, false)])
  func theServersOwnRedirectIsFollowed(status: Int, leavesOrigin: Bool) async throws {
    let rig = try OfflineRig()
    let other = try LoopbackServer { _ in .text("made") }
    let location = leavesOrigin ? "\(other.url)/made" : "/made"
    let server = try rig.serve(replies: [.status(status, headers: ["Location": location]), .text("made")])
    #expect(try await rig.post("a").toString().value == "made")
    #expect(try rig.pending.isEmpty && server.paths.first == "/a")
  }

  @Test(arguments: [302, 511])
  func overTLSEveryReplyIsTheServersOwn(status: Int) async throws {
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = "https://api.example.test"
    settings.offline.store = MemoryRequestStore()
    let transport = TestTransport(responses: [
      Mock(statusCode: status, headers: ["Location": "https://cdn.example.test/"]), Mock(statusCode: 200),
    ])
    let api = Networking<Request>(sessionConfiguration: settings, transport: transport)
    #expect(
      try await api.request(.post("a", storePolicy: .offline)).value.statusCode == (status == 511 ? 511 : 200)
    )
    #expect(try api.offlineStore.pending().isEmpty)
  }

  @Test(arguments: [false, true])
  func aHandshakeThatThePeerCutsIsUnreachable(resets: Bool) async throws {
    let peer = try HangingUpPeer(resets: resets)
    let api = client(for: try #require(URL(string: "https://127.0.0.1:\(peer.port)")))
    let error = try await failure(of: api.request(.post("a", storePolicy: .offline)))
    #expect(error.kind == .unreachable && error.isStored && !error.wasSent, "\(error)")
    #expect(try api.offlineStore.pending().map(\.mayHaveArrived) == [false])
  }

  @Test(arguments: [false, true])
  func aDeadlineStoresItOnlyIfNothingWasSent(isSent: Bool) async throws {
    let clock = ManualClock()
    let rig = try OfflineRig { $0.clock = clock }
    let authenticator = Stalling()
    if !isSent {
      // The wait for a token is within the deadline.
      rig.api.authenticator = authenticator
    }
    let server = try rig.serve { _ in .stall }
    var request = Request.post("a", storePolicy: .offline)
    request.retryPolicy = RetryPolicy(count: 0)
    request.retryPolicy?.deadline = 5
    let promise = rig.api.request(request)
    if isSent { _ = try await server.waitForRequests(1) } else { try await authenticator.isAsked.value }
    clock.advance(by: try await clock.waitForSleep())
    let error = try await failure(of: promise)
    #expect(error.kind == .timedOut && error.wasSent == isSent && error.isStored == !isSent)
    #expect(try rig.pending == (isSent ? [] : ["a"]))
  }

  @Test func stopWaitsForAnAttemptThatMayYetBeStored() async throws {
    let rig = try OfflineRig()
    let gate = Promise<Promise<Void>>()
    rig.api.middleware = { gate.resolve($0) }
    _ = rig.post("a")
    let middleware = try await gate.value
    let pendingAfterStop = Task {
      await rig.store.stop()
      return try rig.pending
    }
    // Time for a `stop()` that does not wait to return.
    try await Task.sleep(for: .milliseconds(100))
    middleware.reject(NetworkError(kind: .unreachable))
    #expect(try await pendingAfterStop.value == ["a"])
  }

  @Test(arguments: [StorePolicy.unspecified, .offline])
  func aStorePolicyThatBeforeEachSetsIsRefused(given: StorePolicy) async throws {
    let rig = try OfflineRig()
    let server = try rig.serve()
    rig.api.beforeEach = { original in
      var request = original
      request.storePolicy = .durable
      return request
    }
    try await OfflineRig.expectNotStored(rig.post("a", given), .invalidRequest, saying: "beforeEach")
    #expect(try await rig.post("b", .durable).value.statusCode == 201)
    #expect(server.paths == ["/b"])
  }

  private struct Stalling: Authenticator {
    let account = "ada"
    let isAsked = Promise<Void>()

    func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
      isAsked.resolve()
      return try await Promise<Reply>().value
    }
  }
}
