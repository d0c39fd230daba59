import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineReplayTests {
  private struct Broken: Error {}

  @Test(arguments: [200, 204, 207])
  func aSuccessIsDelivery(status: Int) async throws {
    let rig = try OfflineRig()
    let ids = try await rig.fill("a", "b")
    let server = try rig.serve { _ in .status(status) }
    #expect(try await rig.replay().delivered.map(\.id) == ids)
    #expect(try rig.pending.isEmpty && server.requests.map(\.path) == ["/a", "/b"])
  }

  @Test(arguments: [400, 403, 404, 409, 410, 422])
  func aRefusalMovesToTheFailedListAndTheNextGoes(status: Int) async throws {
    let rig = try OfflineRig()
    let ids = try await rig.fill("a", "b")
    let server = try rig.serve(replies: [.text("no", status: status, headers: ["X-Why": "1"]), .status(200)])
    let report = try await rig.replay()
    #expect([report.failed.map(\.id), report.delivered.map(\.id)] == ids.map { [$0] })
    let refusal = try #require(try rig.store.failed().first?.refusal)
    #expect(
      refusal.statusCode == status && refusal.data == Data("no".utf8) && refusal.headers["X-Why"] == "1")
    #expect(server.requests.count == 2)
  }

  @Test(arguments: [301, 302, 304, 307, 308, 401, 407, 408, 425, 429, 500, 503, 511, 0])
  func anyOtherOutcomeKeepsItAndStops(status: Int) async throws {
    let rig = try OfflineRig()
    let portal = try LoopbackServer { _ in .text("Log in") }
    try await rig.fill("a", "b")
    let server = try rig.serve { _ in
      status == 0 ? .close : .status(status, headers: ["Location": "\(portal.url)/login"])
    }
    let report = try await rig.replay()
    #expect(report.remaining == 2 && report.interruption?.isStored == true)
    #expect(try rig.pending == ["a", "b"] && server.requests.count == 1 && portal.requests.isEmpty)
  }

  @Test(arguments: [(500, ["a"]), (503, ["a"]), (429, ["a"]), (401, [])] as [(Int, [String])])
  func tooManyAnswersFailAnEntry(status: Int, failed: [String]) async throws {
    let rig = try OfflineRig { $0.offline.maxAttempts = 3 }
    try await rig.fill("a")
    for _ in 0..<4 { try await rig.replay() }
    let server = try rig.serve { _ in .status(status) }
    for _ in 0..<3 { try await rig.replay() }
    #expect(try rig.failed == failed && server.requests.count == 3)
  }

  @Test func anEntryThatNoMockMatchesStays() async throws {
    let mocks = MockProvider<Request> { $0.resource == "a" ? Mock(statusCode: 200) : nil }
    let rig = try OfflineRig(mocks: mocks)
    try await rig.fill("a", "b")
    let server = try rig.serve()
    try await rig.replay()
    #expect(try rig.pending == ["b"] && server.requests.isEmpty)
    mocks.isEnabled = false
    #expect(try await rig.replay().delivered.count == 1)
  }

  @Test func aReplayHoldsUpNeitherOtherTrafficNorOtherClients() async throws {
    let rig = try OfflineRig()
    let gate = LoopbackServer.Gate()
    try await rig.fill("slow")
    let server = try rig.serve { $0.path == "/slow" ? [.wait(for: gate), .status(200)] : .status(200) }
    let replay = rig.api.replay()
    let other = rig.anotherClient()
    _ = try await server.waitForRequests(1)
    _ = try await rig.api.request(.get("plain")).timeout(60).value
    #expect(try await other.replay().timeout(60).value.remaining == 1)
    try await OfflineRig.expectStored(other.request(.post("theirs", storePolicy: .durable)))
    gate.open()
    #expect(try await replay.timeout(60).value.delivered.count == 2)
    #expect(server.requests.map(\.path) == ["/slow", "/plain", "/theirs"])
  }

  @Test func manyReplaysAtOnceSendEachEntryOnce() async throws {
    let rig = try OfflineRig()
    try await rig.fill((0..<30).map { .post("\($0)", storePolicy: .durable) })
    let server = try rig.serve()
    let clients = [rig.api, rig.anotherClient(), rig.anotherClient()]
    let reports = try await when((clients + clients).map { $0.replay() }).timeout(60).value
    #expect(reports.flatMap(\.delivered).count == 30)
    #expect(server.requests.map(\.path) == (0..<30).map { "/\($0)" })
  }

  @Test func durableRequestsFromManyThreadsAllGetTheirOwnReply() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve { .text($0.path) }
    let replies = (0..<60).map { index in
      Promise(value: index).then { (index: Int) -> Promise<String> in
        rig.post("\(index)", .durable).toString()
      }
    }
    #expect(try await when(replies).timeout(60).value == (0..<60).map { "/\($0)" })
    #expect(server.requests.count == 60)
  }

  @Test func cancellingAReplayKeepsItsEntry() async throws {
    let rig = try OfflineRig()
    try await rig.fill("a")
    let server = try rig.serve(replies: [.stall, .status(200)])
    let replay = rig.api.replay()
    _ = try await server.waitForRequests(1)
    replay.cancel()
    #expect(try await rig.replay().delivered.count == 1)
  }

  @Test func onDeliveryHoldsNoSlotAndMayEditLaterWrites() async throws {
    let rig = try OfflineRig(mode: .sync)
    let ids = try await rig.fill("books", "books/local")
    let server = try rig.serve { _ in .text("7") }
    rig.store.onDelivery = { entry, reply in
      guard entry.id == ids[0] else { return }
      #expect(try rig.pending.count == 2)
      _ = try await rig.api.request(.get("plain")).value
      try rig.store.replace(ids[1], with: .put("books/\(String(decoding: reply.data, as: UTF8.self))"))
      try await OfflineRig.expectStored(rig.post("last", .durable))
      #expect(try await failure(of: rig.api.replay()).kind == .invalidRequest)
    }
    try await rig.replay()
    #expect(server.requests.map(\.path) == ["/books", "/plain", "/books/7", "/last"])
  }

  @Test func aTaskThatOutlivesOnDeliveryMayUseTheQueue() async throws {
    let rig = try OfflineRig()
    let over = Promise<Void>()
    let later = Promise<Task<Response, any Error>>()
    try await rig.fill("a")
    let server = try rig.serve()
    rig.store.onDelivery = { _, _ in
      rig.store.onDelivery = nil
      later.resolve(
        Task {
          try await over.value
          return try await rig.post("b", .durable).timeout(60).value
        })
    }
    try await rig.replay()
    over.resolve()
    _ = try await later.timeout(60).value.value
    #expect(server.requests.map(\.path) == ["/a", "/b"])
  }

  @Test func anEntryIsKeptIfOnDeliveryThrows() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve()
    rig.store.onDelivery = { _, _ in throw Broken() }
    let error = try await failure(of: rig.post("a", .durable))
    #expect(error.isStored && error.wasSent && error.underlyingError is Broken)
    #expect(try rig.pending == ["a"] && server.requests.count == 1)
  }

  @Test func aUsersErrorAfterTheExchangeDoesNotClaimThatNothingWasSent() async throws {
    struct Failing: Interceptor {
      func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
        _ = try await next.send(request)
        throw Broken()
      }
    }
    let rig = try OfflineRig { $0.interceptors = [Failing()] }
    let server = try rig.serve()
    let error = try await failure(of: rig.post("a", .durable))
    #expect(error.isStored && error.wasSent && server.requests.count == 1)
  }
}
