import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

struct StatisticsTests {
  /// The waiting calls, active calls and connections.
  private func figures(_ api: Networking<Request>, at server: LoopbackServer? = nil) -> [Int] {
    let statistics = api.statistics
    guard let counts = server.map({ statistics.origins["\($0.url)"] }) ?? statistics.total else { return [] }
    return [counts.waitingCalls, counts.activeCalls, counts.connections]
  }

  @Test(arguments: [NetworkingMode.async, .limited(3)])
  func callsAreCountedByOrigin(mode: NetworkingMode) async throws {
    let gate = LoopbackServer.Gate()
    let one = try LoopbackServer { _ in [.wait(for: gate), .status(204)] }
    let two = try LoopbackServer { _ in [.wait(for: gate), .status(204)] }
    let api = client(for: one.url, mode: mode) { $0.maxConnectionsPerHost = 2 }
    #expect(api.statistics.origins.isEmpty)
    let calls = [api.request(.post(two.url))] + (0..<5).map { _ in api.request(.post("a")) }
    try await one.waitForRequests(2)
    try await two.waitForRequests(1)
    #expect(figures(api, at: one) == [3, 2, 2] && figures(api, at: two) == [0, 1, 1])
    calls[5].cancel()
    #expect(figures(api) == [2, 3, 3])
    gate.open()
    for call in calls.prefix(5) { _ = try await call.value }
    #expect(figures(api) == [0, 0, 3])
  }

  @Test func aCallInMiddlewareOrASuspendedQueueWaits() throws {
    let server = try LoopbackServer { _ in .status(204) }
    let api = client(for: server.url)
    api.suspend()
    api.request(.get("a"))
    api.middleware = { _ in }
    api.request(.get("b"))
    #expect(figures(api, at: server) == [2, 0, 0])
    api.cancelAllRequests()
    #expect(api.statistics.origins.isEmpty)
  }

  @Test func aCallThatTheRateLimitHoldsWaits() async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let clock = ManualClock()
    let api = client(for: server.url) {
      $0.rateLimit = RateLimit(perSecond: 1)
      $0.clock = clock
    }
    _ = try await api.request(.post("a")).value
    api.request(.post("b"))
    _ = try await clock.waitForSleep()
    #expect(figures(api, at: server) == [1, 0, 1])
    api.cancelAllRequests()
  }

  @Test func streamsAndSocketsAreActiveUntilTheyClose() async throws {
    let server = try LoopbackServer { request in
      request.path == "/socket"
        ? .webSocket { while try $0.receive() != nil {} } : [.head(headers: ["Content-Length": "9"]), .stall]
    }
    let log = EventLog()
    let api = client(for: server.url) { $0.observers = [log] }
    let open = (try await api.stream(.get("stream")), try await api.webSocket(.get("socket")))
    #expect(figures(api, at: server) == [0, 2, 2])
    try await open.1.close()
    open.0.body.close()
    // After the close handshake, the socket's connection stays until the server has closed it.
    _ = await log.calls(after: 2)
    #expect(api.statistics.origins.isEmpty)
  }

  @Test func aHopCountsWhereItGoesAndOnlyForItsOwnClient() async throws {
    let back = try LoopbackServer { _ in .stall }
    let front = try LoopbackServer { [url = back.url] _ in .status(302, headers: ["Location": "\(url)"]) }
    let transport = CurlTransport()
    let clients = (0..<2).map { _ in
      Networking<Request>(sessionConfiguration: .ephemeral, transport: transport)
    }
    clients[0].request(.get(front.url))
    try await back.waitForRequests(1)
    #expect(figures(clients[0], at: front) == [0, 0, 1] && figures(clients[0], at: back) == [0, 1, 1])
    #expect(figures(clients[1]) == [0, 0, 2])
    clients[0].cancelAllRequests()
  }

  @Test func withAnotherTransportACallWithASlotIsActive() async throws {
    let server = try LoopbackServer { _ in .stall }
    let api = Networking<Request>(
      mode: .sync, sessionConfiguration: .ephemeral, transport: RecordingTransport())
    for _ in 0..<3 { api.request(.get(server.url)) }
    try await server.waitForRequests(1)
    #expect(figures(api, at: server) == [2, 1, 0])
    api.cancelAllRequests()
  }
}
