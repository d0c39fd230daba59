import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// Events and figures say what happened, and no more than they should.
@Suite(.timeLimit(.minutes(3))) struct EventAccuracyTests {
  private let log = EventLog()
  private let metrics = MetricsRecorder()

  @Test func anEventsRequestHidesWhatTheClientHidesAndKeepsItsSettings() async throws {
    let server = try LoopbackServer { _ in .status(500) }
    let api = client(for: server.url) {
      $0.observers = [log]
      $0.sensitiveHeaders = ["X-Partner"]
    }
    var request = Request.post("a?access_token=hunter2", parameters: ["password": "hunter2"])
    request.headers = ["X-Partner": "hunter2", "Authorization": "Bearer hunter2"]
    request.decompresses = false
    request.delivery.metadata = ["subscriber": "7"]
    request.storePolicy = .durable
    _ = try? await api.request(request).value
    let events = await log.calls()[0]
    #expect(events.allSatisfy { !"\($0) \(String(reflecting: $0))".contains("hunter2") })
    let sent = events.compactMap(\.request)
    #expect(sent.count == 2 && sent.allSatisfy { !$0.curlCommand().contains("hunter2") })
    #expect(sent.allSatisfy { $0.deliveryMetadata == ["subscriber": "7"] && !$0.decompresses })
  }

  @Test(arguments: [false, true]) func aDeliveryIsHeardAfterItsCallerHasLeft(isSent: Bool) async throws {
    let gate = LoopbackServer.Gate()
    let arrived = Promise<Void>()
    let goOn = Promise<Void>()
    let server = try LoopbackServer { _ in [.wait(for: gate), .status(201)] }
    let hook = Intercepting { request, next in
      arrived.resolve()
      try await goOn.value
      return try await next.send(request)
    }
    let api = client(for: server.url) {
      $0.observers = [log]
      $0.interceptors = [hook]
    }
    let write = api.request(.post("a", storePolicy: .durable))
    try await arrived.value
    if isSent {
      goOn.resolve()
      try await server.waitForRequests(1)
    }
    write.cancel()
    goOn.resolve()
    gate.open()
    _ = try await api.replay().value
    let calls = await log.calls()
    #expect(calls.map(\.kinds) == ["started stored attemptStarted attemptEnded finished"])
    #expect(calls[0].dropLast().last?.statusCode == 201 && calls[0].last?.error is CancellationError)
    #expect(server.requests.count == 1)
  }

  @Test func anAttemptThatIsPreparedAgainEndsBeforeTheNextStarts() async throws {
    let isBlocked = Locked(true)
    let gate = DispatchSemaphore(value: 0)
    let entered = Promise<Void>()
    let server = try LoopbackServer { _ in .text("ok") }
    let api = client(for: server.url) {
      $0.observers = [log]
      $0.proxy = .direct
      // Holding the event loop keeps the second call between its preparation and its slot.
      $0.addressPolicy = AddressPolicy { _ in
        entered.resolve()
        if isBlocked.withLock({ exchange(&$0, with: false) }) { gate.wait() }
        return true
      }
    }
    api.request(.get("a"))
    try await entered.value
    api.request(.get("b"))
    api.suspend()
    api.resume()
    gate.signal()
    let second = await log.calls(after: 2)[1]
    // A call that got its slot first after all has only one attempt.
    let attempt = "attemptStarted attemptEnded"
    #expect(["started \(attempt) \(attempt) finished", "started \(attempt) finished"].contains(second.kinds))
    #expect(second.dropLast().last?.statusCode == 200)
  }

  @Test func theOutboxGaugesCountEachStoreOfANameOnce() async throws {
    let folders = [try TemporaryFolder(), try TemporaryFolder()]
    let server = try LoopbackServer { _ in .text("ok") }
    let clients = [folders[0], folders[0], folders[1], nil, nil].map { folder in
      client(for: server.url, in: folder) {
        $0.name = "shop"
        $0.observers = [metrics]
      }
    }
    for api in clients {
      api.offlineStore.isPaused = true
      try await api.enqueue(.post("a"))
    }
    #expect(metrics.prometheusText().contains(#"malibu_outbox_pending_requests{client="shop"} 5"#))
    withExtendedLifetime((clients, folders)) {}
  }

  @Test func aLocatorsURLsAreNoLabel() throws {
    var settings = SessionConfiguration.ephemeral
    settings.name = "shop"
    settings.observers = [metrics]
    settings.offline.store = MemoryRequestStore()
    let locator = ServiceLocator(
      services: [], environment: ServerEnvironment(baseUrl: "http://127.0.0.1:1/tenant"), applicationKey: "k",
      applicationSecret: "s", sessionConfiguration: settings)
    #expect(metrics.prometheusText().contains(#"malibu_outbox_pending_requests{client="shop"} 0"#))
    withExtendedLifetime(locator) {}
  }

  @Test func progressStillReachesTheCaller() async throws {
    let gate = LoopbackServer.Gate()
    let reported = Promise<Void>()
    let server = try LoopbackServer { _ in [.wait(for: gate), .text("ok")] }
    let promise = client(for: server.url) { $0.observers = [log] }.request(.get("a"))
    _ = promise.onProgress { _ in reported.resolve() }
    gate.open()
    try await reported.timeout(20).value
  }
}
