import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What the outbox does when hooks, the app or another client act in the middle of its work.
@Suite(.onEveryStore) struct OfflineInterferenceTests {
  private let clock = ManualClock()

  @Test(arguments: [false, true])
  func onlyTheHeadOfTheWritesOwnReplyIsADelivery(asksForToken: Bool) async throws {
    let rig = try OfflineRig {
      $0.interceptors = [
        Intercepting { request, next in
          var token = request
          var signed = request
          try token.setURL(request.url.deletingLastPathComponent().appendingPathComponent("token"))
          try signed.setURL("\(request.url)?signature=1")
          if asksForToken { _ = try await next.send(token) }
          return try await next.send(signed)
        }
      ]
    }
    let server = try rig.serve { _ in [.raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab"), .close] }
    try await rig.fill("a")
    try await rig.replay()
    #expect(try rig.pending == (asksForToken ? ["a"] : []) && server.requests.count == 1)
  }

  @Test func aRequestThatWasSignedDuringAnotherAccountsTimeIsNotSent() async throws {
    let store = Locked<OfflineStore?>(nil)
    let rig = try OfflineRig {
      $0.interceptors = [
        Intercepting(editing: { request in
          let store = store.withLock { $0.take() }
          store?.account = "bob"
          request.headers["X-User"] = store?.account ?? "ada"
          store?.account = "ada"
        })
      ]
    }
    let server = try rig.serve()
    rig.store.account = "ada"
    store.withLock { $0 = rig.store }
    _ = try await rig.post("a", .durable).timeout(60).value
    #expect(server.requests.map { $0.headers["X-User"] } == ["ada"])
  }

  @Test(arguments: [nil, "600"])
  func aBackOffThatAnotherClientHasRenewedIsWaitedFor(retryAfter: String?) async throws {
    let rig = try OfflineRig { $0.clock = clock }
    let server = try rig.serve { request in
      .status(503, headers: retryAfter.map { ["Retry-After": request.number == 1 ? "1" : $0] } ?? [:])
    }
    try await rig.fill("a")
    rig.store.startAutomaticReplay(backoff: Backoff(initial: 1, maximum: 1))
    let wait = try await clock.waitForSleep()
    try await rig.waitUntilIdle(resuming: false)
    _ = try await rig.anotherClient { $0.clock = ManualClock(now: clock.now + wait) }.replay().value
    clock.advance(by: wait)
    rig.store.isPaused = false
    try await clock.waitForSleep()
    #expect(server.requests.count == 2)
  }

  @Test func aLaneWhoseParentAnotherClientHasRemovedGoesOn() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve()
    rig.store.account = "ada"
    let parent = try await rig.fill([.write("parent", lane: "p")])
    rig.store.account = nil
    try await rig.fill([.write("child") { $0.after = parent }, .write("behind")])
    rig.store.startAutomaticReplay()
    try await rig.replay()
    try rig.anotherClient().offlineStore.remove(parent[0])
    #expect(try await server.waitForRequests(1).map(\.path) == ["/behind"])
  }

  @Test func aParentThatIsRetriedTheMomentItFailsStillBringsItsChildBack() async throws {
    let rig = try OfflineRig()
    let parent = try await rig.fill([.write("parent")])
    try await rig.fill([.write("child") { $0.after = parent }])
    let server = try rig.serve { .status($0.number == 1 ? 400 : 201) }
    let events = rig.store.events
    rig.store.startAutomaticReplay()
    try await OfflineRig.wait(for: .failed, in: events)
    try rig.store.retry(parent[0])
    #expect(try await server.waitForRequests(3).map(\.path) == ["/parent", "/parent", "/child"])
    #expect(try rig.failed.isEmpty)
  }

  @Test func pausingEndsADrainThatWaitsForABackOff() async throws {
    let rig = try OfflineRig { $0.clock = clock }
    try await rig.fill("a")
    let drain = Promise { [store = rig.store] in try await store.drain(timeout: 600) }
    while clock.sleeps.count < 2 { await Task.yield() }
    try await rig.replay()
    rig.store.isPaused = true
    #expect(try await drain.timeout(20).value.remaining == 1)
  }

  @Test func aDrainKeepsItsClientAlive() async throws {
    let rig = try OfflineRig()
    try await rig.fill("a")
    let server = try rig.serve(replies: [.status(503), .status(503), .status(201)])
    var api = Optional(rig.anotherClient { $0.clock = clock })
    let store = try #require(api?.offlineStore)
    let events = store.events
    let drain = Promise { try await store.drain(timeout: 600) }
    try await OfflineRig.wait(for: .postponed, in: events)
    _ = try await api?.replay().value
    api = nil
    while clock.sleeps.count < 2 { await Task.yield() }
    clock.advance(by: 10)
    #expect(try await drain.timeout(20).value.remaining == 0 && server.requests.count == 3)
  }
}
