import Foundation
import Malibu
import MalibuPromise
import MalibuTesting
import TestSupport
import Testing

struct RefusedDeliveryTests {
  private let isAllowed = Locked(false)
  private let rig: OfflineRig

  init() throws {
    rig = try OfflineRig { [isAllowed] in
      $0.proxy = .direct
      $0.addressPolicy = AddressPolicy { _ in isAllowed.value }
      $0.offline.batching["e"] = .jsonArray(maxCount: 4)
      $0.offline.maxAttempts = 3
    }
  }

  private func events(_ count: Int) -> [Request] {
    (0..<count).map { number in .write("events", number: number) { $0.batch = "e" } }
  }

  @Test func everyEntryOfALaneFailsAndCanBeSentLater() async throws {
    let ids = try await rig.fill(events(5) + [.write("last")])
    let server = try rig.serve()
    try await rig.replay()
    let failed = try rig.store.failed()
    #expect(failed.map(\.id) == ids && failed.allSatisfy { $0.lastFailure?.kind == .addressRefused })
    #expect(try rig.pending.isEmpty && server.connectionCount == 0)
    isAllowed.withLock { $0 = true }
    try rig.store.retry(try #require(ids.last))
    try await rig.replay()
    #expect(server.paths == ["/last"])
  }

  @Test func aProxyThatThePolicyRefusesFailsNoEntry() async throws {
    let ids = try await rig.fill("a", "b")
    let server = try rig.serve()
    let misconfigured = rig.anotherClient {
      $0.proxy = .server(server.url)
      $0.addressPolicy = .publicOnly
      $0.offline.maxAttempts = 1
    }
    #expect(try await misconfigured.replay().value.interruption?.kind == .addressRefused)
    #expect(try rig.store.pending().map(\.id) == ids && server.connectionCount == 0)
    isAllowed.withLock { $0 = true }
    try await rig.replay()
    #expect(server.paths == ["/a", "/b"])
  }

  @Test func aBatchThatMayHaveArrivedFailsWholeAndKeepsItsKey() async throws {
    let ids = try await rig.fill(events(2))
    let server = try rig.serve(replies: [.close, .status(201)])
    isAllowed.withLock { $0 = true }
    try await rig.replay()
    isAllowed.withLock { $0 = false }
    #expect(try await rig.replay().failed.map(\.id) == ids && server.connectionCount == 1)
    isAllowed.withLock { $0 = true }
    try rig.store.retryAll()
    #expect(try await rig.replay().delivered.map(\.id) == ids)
    #expect(Set(server.keys).count == 1 && Set(server.requests.map(\.body)).count == 1)
  }
}
