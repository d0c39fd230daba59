import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineAutomaticReplayTests {
  private let clock = ManualClock()
  private let rig: OfflineRig

  init() throws { rig = try OfflineRig { [clock] in $0.clock = clock } }

  @Test func itStartsAtOnceAndLeavesNoTimerBehind() async throws {
    try await rig.fill("a")
    let server = try rig.serve()
    let events = rig.store.events
    rig.store.startAutomaticReplay()
    try await OfflineRig.wait(for: .delivered, in: events)
    try await rig.replay()
    #expect(server.requests.count == 1 && clock.sleeps.isEmpty)
  }

  @Test func theBackOffDoublesUpToItsCap() async throws {
    try await rig.fill("a")
    let server = try rig.serve { _ in .status(503) }
    rig.store.startAutomaticReplay(backoff: Backoff(initial: 2, maximum: 8))
    for (earlier, longest) in [2.0, 4, 8, 8, 8].enumerated() {
      let delay = try await clock.waitForSleep()
      #expect((longest / 2...longest).contains(delay) && server.requests.count == earlier + 1)
      clock.advance(by: longest)
    }
    try await clock.waitForSleep()
    rig.store.stopAutomaticReplay()
    #expect(clock.sleeps.isEmpty)
  }

  @Test func retryAfterOutranksSuccessesAndNewRequests() async throws {
    try await rig.fill("a")
    let server = try rig.serve(replies: [
      .status(429, headers: ["Retry-After": "900"]), .status(200), .status(200), .status(200),
    ])
    rig.store.startAutomaticReplay()
    #expect(try await clock.waitForSleep() == 900)
    _ = try await rig.api.request(.get("plain")).value
    try await OfflineRig.expectStored(rig.post("b", .durable))
    #expect(server.requests.count == 2)
    clock.advance(by: 900)
    #expect(try await server.waitForRequests(4).map(\.path) == ["/a", "/plain", "/a", "/b"])
  }

  @Test(arguments: [false, true])
  func aSuccessOrTheTimerSendsWhatWasStored(bySuccess: Bool) async throws {
    rig.store.startAutomaticReplay()
    try await rig.replay()
    try await OfflineRig.expectStored(rig.post("a"))
    try await clock.waitForSleep()
    let server = try rig.serve()
    let events = rig.store.events
    if bySuccess { _ = try await rig.api.request(.get("plain")).value } else { clock.advance(by: 300) }
    try await OfflineRig.wait(for: .delivered, in: events)
    #expect(server.requests.last?.path == "/a")
  }

  @Test(arguments: [0, -1, .nan] as [TimeInterval])
  func noBackOffMakesItSpin(wait: TimeInterval) async throws {
    try await rig.fill("a")
    rig.store.startAutomaticReplay(backoff: Backoff(initial: wait, maximum: wait))
    #expect(try await clock.waitForSleep() > 0)
  }
}
