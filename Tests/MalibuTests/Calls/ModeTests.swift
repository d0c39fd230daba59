import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct ModeTests {
  /// Answers after a few suspensions, and remembers the order and the most requests that it held at once.
  final class Counter: Transport {
    let state = Locked((active: 0, most: 0, paths: [String]()))

    func send(_ request: PreparedRequest) async throws -> Reply {
      state.withLock { $0 = ($0.active + 1, max($0.most, $0.active + 1), $0.paths + [request.url.path]) }
      for _ in 0..<20 { await Task.yield() }
      state.withLock { $0.active -= 1 }
      return Reply(statusCode: 200)
    }
  }

  @Test(arguments: [NetworkingMode.sync, .limited(1), .limited(0), .limited(-3)])
  func oneAtATimeInOrder(mode: NetworkingMode) async throws {
    let counter = Counter()
    let api = Networking<Request>(mode: mode, transport: counter)
    _ = try await when((0..<200).map { api.request(.get("http://127.0.0.1/\($0)")) }).value
    #expect(counter.state.value.most == 1)
    #expect(counter.state.value.paths == (0..<200).map { "/\($0)" })
  }

  @Test func limitedFillsItsSlotsAndNoMore() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .status(200)] }
    let api = client(for: server.url, mode: .limited(3))
    let all = when((0..<12).map { api.request(.get("\($0)")) })
    #expect(Set(try await server.waitForRequests(3).map(\.path)) == ["/0", "/1", "/2"])
    gate.open()
    #expect(try await all.value.count == 12)
    #expect(server.connectionCount == 3)
  }

  @Test func asyncRunsRequestsTogether() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .status(200)] }
    let api = client(for: server.url)
    let all = when((0..<20).map { api.request(.get("\($0)")) })
    _ = try await server.waitForRequests(20)
    gate.open()
    #expect(try await all.value.count == 20)
  }

  @Test func waitingForASlotDoesNotCountAgainstTheTimeout() async throws {
    let server = try LoopbackServer(replies: [.stall, .status(200)])
    let api = client(for: server.url, mode: .sync)
    var slow = Request.get("slow")
    var quick = Request.get("quick")
    slow.timeout = 3
    quick.timeout = 2.5
    let first = api.request(slow)
    let second = api.request(quick)
    #expect(try await failure(of: first).kind == .timedOut)
    #expect(try await second.value.statusCode == 200)
  }

  @Test func anEncodingErrorFreesItsSlot() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url, mode: .sync)
    let bad = api.request(.post("bad", parameters: ["ratio": Double.nan]))
    _ = try await api.request(.get("good")).value
    #expect(try await failure(of: bad).kind == .invalidRequest)
    #expect(server.requests.map(\.path) == ["/good"])
  }

  @Test func suspendHoldsRequestsUntilResume() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    api.suspend()
    let held = api.request(.get("held"))
    _ = try await client(for: server.url).request(.get("other")).value
    #expect(server.requests.map(\.path) == ["/other"])
    api.resume()
    #expect(try await held.value.statusCode == 200)
  }

  @Test func blockedHandlersAndHooksDelayNoOtherRequest() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    let release = DispatchSemaphore(value: 0)
    let blocked = (0..<8).map { _ in Promise<Void>() }
    defer { for _ in blocked { release.signal() } }
    @Sendable func block(_ index: Int) {
      blocked[index].resolve()
      release.wait()
    }
    for index in 0..<4 { api.request(.get("handler")).done { _ in block(index) } }
    api.beforeEach = { request in
      if let index = Int(request.resource) { block(index) }
      return request
    }
    for index in 4..<8 { api.request(.get("\(index)")) }
    _ = try await when(blocked).timeout(60).value
    #expect(try await api.request(.get("free")).validate().timeout(60).value.statusCode == 200)
  }
}
