import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct RequestCancellationTests {
  @Test func cancellingTheLastLinkClosesTheTransfer() async throws {
    let server = try LoopbackServer { _ in .stall }
    let calls = Locked(0)
    let last = client(for: server.url).request(.get("a")).validate().toString()
      .always { _ in calls.withLock { $0 += 1 } }
    _ = try await server.waitForRequests(1)
    last.cancel()
    last.cancel()
    try await server.waitForClientCloses(1)
    await #expect(throws: CancellationError.self) { try await last.value }
    #expect(calls.value == 1)
  }

  @Test func anotherBranchKeepsTheTransfer() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .text("kept")] }
    let root = client(for: server.url).request(.get("a"))
    let dropped = root.toData()
    let kept = root.toString()
    _ = try await server.waitForRequests(1)
    dropped.cancel()
    gate.open()
    #expect(try await kept.value == "kept")
  }

  @Test func cancellingDuringMiddlewareSendsNothing() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url, mode: .sync)
    let gates = Locked<[Promise<Void>]>([])
    api.middleware = { gate in gates.withLock { $0.append(gate) } }
    api.request(.get("cancelled")).validate().cancel()
    let next = api.request(.get("next"))
    for gate in gates.value { gate.resolve() }
    _ = try await next.value
    #expect(server.requests.map(\.path) == ["/next"])
  }

  @Test func cancelAllSettlesEveryPromiseAndLeavesTheClientUsable() async throws {
    let server = try LoopbackServer { $0.path == "/after" ? .status(200) : .stall }
    let api = client(for: server.url, mode: .limited(2))
    var promises = (0..<50).map { api.request(.get("\($0)")).toData() }
    _ = try await server.waitForRequests(2)
    api.middleware = { _ in }
    promises.append(api.request(.get("gated")).toData())
    api.middleware = nil
    api.cancelAllRequests()
    for promise in promises {
      await #expect(throws: CancellationError.self) { try await promise.value }
    }
    _ = try await api.request(.get("after")).value
    #expect(server.requests.count == 3)
  }

  @Test func aClientInALocalVariableFinishesItsRequestAndIsFreed() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .text("done")] }
    weak var released: Networking<Request>?
    func start() -> NetworkPromise {
      let api = client(for: server.url)
      released = api
      return api.request(.get("a"))
    }
    let promise = start()
    gate.open()
    let response = try await promise.value
    // Only freeing the transport closes its idle connection, and the response must not prevent that.
    try await server.waitForClientCloses(1)
    #expect(released == nil && response.data == Data("done".utf8))
  }

  @Test func droppingASuspendedClientCancelsWhatWaits() async throws {
    let port = try LoopbackServer.ReservedPort()
    func start() -> NetworkPromise {
      let api = client(for: port.url)
      api.suspend()
      return api.request(.get("a"))
    }
    await #expect(throws: CancellationError.self) { try await start().timeout(60).value }
  }

  @Test func cancellingAtAnyMomentSettlesOnceAndFreesTheSlot() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url, mode: .limited(4))
    let settled = Locked(0)
    var promises: [NetworkPromise] = []
    for spins in 0..<300 {
      let promise = api.request(.get("a")).always { _ in settled.withLock { $0 += 1 } }
      for _ in 0..<spins % 40 { await Task.yield() }
      promise.cancel()
      promises.append(promise)
    }
    for promise in promises { _ = try? await promise.value }
    #expect(settled.value == 300)
    #expect(try await api.request(.get("after")).timeout(60).value.statusCode == 200)
  }
}
