import Foundation
import Malibu
import MalibuCore
import MalibuTesting
import TestSupport
import Testing

/// Writers and meddlers on two clients of one store, against a server that fails in many ways.
@Suite(.onEveryStore) struct OfflineStressTests {
  private struct Write: Codable {
    var lane: Int
    var number: Int
    var version: Int
  }

  /// A server that applies each key once, and what the app has been told.
  private struct Ledger {
    var random: SeededGenerator
    var isFlaky: Bool = true
    var answers: [String: Int] = [:]
    var applied: [Write] = []
    var stored: [Int64: Write] = [:]
    var removed: Set<Int64> = []
    /// The entries that were retried, or may have come back with a parent.
    var mayBeLate: Set<Int64> = []
    var promises: [NetworkPromise] = []

    mutating func roll(_ count: Int) -> Int { Int.random(in: 0..<count, using: &random) }

    mutating func answer(_ request: LoopbackServer.Request) -> LoopbackServer.Reply {
      let key = request.headers["Idempotency-Key"] ?? ""
      let luck = isFlaky ? roll(20) : 19
      if luck < 3 { return [.status(503), .close, .status(429, headers: ["Retry-After": "0"])][luck] }
      if answers[key] == nil {
        answers[key] = luck == 3 ? 422 : 201
        let decoder = JSONDecoder()
        let body = request.body
        let writes =
          try? (try? decoder.decode([Write].self, from: body)) ?? [decoder.decode(Write.self, from: body)]
        if luck != 3 { applied += writes ?? [] }
      }
      return luck == 4 ? .close : .status(answers[key] ?? 500)
    }
  }

  private static let lanes: Int = 6
  private static let writesPerLane: Int = 60

  private static func request(_ write: Write) -> Request {
    let parameters = ["lane": write.lane, "number": write.number, "version": write.version]
    var request = Request.post("writes", parameters: parameters, storePolicy: .durable)
    request.delivery.lane = "\(write.lane)"
    request.delivery.batch = write.lane % 2 == 0 ? "all" : nil
    request.delivery.metadata = ["write": "\(write.lane)/\(write.number)"]
    return request
  }

  @Test(arguments: [1] as [UInt64])
  func everyWriteEndsDeliveredInOrderOrFailedOrRemoved(seed: UInt64) async throws {
    let configure: (inout SessionConfiguration) -> Void = {
      $0.offline.batching["all"] = .jsonArray(maxCount: 5)
      $0.offline.maxConcurrentLanes = 4
      $0.offline.maxAttempts = .max
    }
    let rig = try OfflineRig(configure: configure)
    let clients = [rig.api, rig.anotherClient(configure: configure)]
    let ledger = Locked(Ledger(random: SeededGenerator(seed: seed)))
    let server = try rig.serve { request in ledger.withLock { $0.answer(request) } }
    for client in clients {
      client.offlineStore.startAutomaticReplay(backoff: Backoff(initial: 0.01, maximum: 0.05))
    }
    try await withThrowingTaskGroup(of: Void.self) { group in
      for lane in 0..<Self.lanes { group.addTask { try await Self.write(lane, with: clients, ledger) } }
      try await group.waitForAll()
    }

    // Nothing is asked for from here on, so an entry that nothing wakes is left over.
    ledger.withLock { $0.isFlaky = false }
    let deadline = Date() + 60
    while try rig.store.totals().pending > 0, Date() < deadline {
      try await Task.sleep(for: .milliseconds(20))
    }
    #expect(try rig.store.pending().map(\.id) == [])
    for promise in ledger.value.promises {
      let settled = Promise<Void>()
      promise.always { _ in settled.resolve() }
      try await settled.timeout(60).value
    }
    try check(ledger.value, failed: Set(rig.store.failed().map(\.id)))
    withExtendedLifetime((server, clients)) {}
  }

  private static func write(_ lane: Int, with clients: [Networking<Request>], _ ledger: Locked<Ledger>)
    async throws
  {
    func roll(_ count: Int) -> Int { ledger.withLock { $0.roll(count) } }
    var ids: [Int64] = []
    for number in 0..<writesPerLane {
      let api = clients[roll(2)]
      let write = Write(lane: lane, number: number, version: 0)
      var request = request(write)
      if roll(10) == 0 { request.delivery.after = ledger.value.stored.keys.max().map { [$0] } ?? [] }
      let id = try await api.enqueue(request).id
      ledger.withLock { $0.stored[id] = write }
      if !request.delivery.after.isEmpty { ledger.withLock { _ = $0.mayBeLate.insert(id) } }
      ids.append(id)

      let store = clients[roll(2)].offlineStore
      let target = ids[max(0, ids.count - 1 - roll(4))]
      switch roll(12) {
      case 0, 1:
        guard var edit = ledger.value.stored[target] else { break }
        edit.version += 1
        if try store.replace(target, with: Self.request(edit)) {
          ledger.withLock { $0.stored[target] = edit }
        }
      case 2: if try store.remove(target) { ledger.withLock { _ = $0.removed.insert(target) } }
      case 3:
        guard let id = try store.failed().first?.id, try store.retry(id) else { break }
        ledger.withLock { _ = $0.mayBeLate.insert(id) }
      case 4:
        store.isPaused = true
        await Task.yield()
        store.isPaused = false
      case 5, 6: _ = try await api.replay().timeout(60).value
      case 7: try await store.drain(timeout: 0.02)
      case 8:
        var other = Request.post("other", storePolicy: roll(2) == 0 ? .offline : .durable)
        other.delivery.lane = "other"
        other.delivery.supersedes = roll(2) == 0 ? "value" : nil
        let promise = api.request(other)
        ledger.withLock { $0.promises.append(promise) }
      default: break
      }
    }
  }

  private func check(_ ledger: Ledger, failed: Set<Int64>) {
    for lane in 0..<Self.lanes {
      let applied = ledger.applied.filter { $0.lane == lane }
      var inOrder: Set<Int> = []
      for (id, write) in ledger.stored where write.lane == lane {
        let copies = applied.filter { $0.number == write.number }
        #expect(copies.count <= 1, "\(write) was applied twice")
        guard !ledger.removed.contains(id), !failed.contains(id) else { continue }
        #expect(copies.contains { $0.version >= write.version }, "\(write) is lost")
        if !ledger.mayBeLate.contains(id) { inOrder.insert(write.number) }
      }
      let order = applied.map(\.number).filter(inOrder.contains)
      #expect(order == order.sorted())
    }
  }
}
