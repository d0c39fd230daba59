import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

extension TransportContract {
  @Test(arguments: TransportUnderTest.all)
  func keepsAConnectionAlive(_ subject: TransportUnderTest) async throws {
    let server = try LoopbackServer { _ in .text("hi") }
    let driver = subject.make()
    for _ in 0..<3 { try await driver.send(to: server.url) }
    #expect(server.requests.map(\.connection) == [1, 1, 1])
  }

  @Test(arguments: TransportUnderTest.all)
  func opens32ConnectionsToAHost(_ subject: TransportUnderTest) async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .text("hi")] }
    async let bodies = subject.make().burst(80, to: server.url)
    try await server.waitForRequests(32)
    #expect(server.connectionCount == 32)
    gate.open()
    #expect(try await bodies.count == 80)
    #expect(server.connectionCount == 32)
  }

  @Test(arguments: TransportUnderTest.all)
  func doesNotCountTheWaitForAConnection(_ subject: TransportUnderTest) async throws {
    let server = try LoopbackServer(replies: [[.delay(4), .text("slow")], .text("quick")])
    let driver = subject.make { $0.maxConnectionsPerHost = 1 }
    async let slow = driver.text(from: server.url)
    try await server.waitForRequests(1)
    #expect(try await [driver.text(from: server.url, timeout: 3), slow] == ["quick", "slow"])
  }

  @Test(arguments: TransportUnderTest.all)
  func tellsRefusedFromTimedOut(_ subject: TransportUnderTest) async throws {
    let port = try LoopbackServer.ReservedPort()
    let driver = subject.make()
    let refused = try await driver.error(.post, from: port.url)
    #expect(refused?.kind == .unreachable && refused?.wasSent == false)
    let server = try LoopbackServer(port: port.port) { _ in .stall }
    let late = try await driver.error(.post, from: server.url, timeout: 2)
    #expect(late?.kind == .timedOut && late?.wasSent == true)
    try await server.waitForClientCloses(1)
  }

  @Test(arguments: ["file:///nothing", "ftp://127.0.0.1/", "ws://127.0.0.1/", "http:///nothing"])
  func cannotBeGivenAnotherScheme(_ url: String) {
    let error = #expect(throws: NetworkError.self) { try PreparedRequest(url: url) }
    #expect(error?.kind == .invalidRequest)
  }

  @Test(arguments: TransportUnderTest.all, [nil, 10, 100_000] as [Int?])
  func neverSendsAPostTwice(_ subject: TransportUnderTest, size: Int?) async throws {
    for ending in [LoopbackServer.Reply.close, .reset] {
      let server = try LoopbackServer(replies: [.text("hi"), ending])
      let driver = subject.make()
      try await driver.send(to: server.url)
      let error = try await driver.error(.post, from: server.url, body: size.map(Data.init(count:)))
      #expect(error?.kind == .connectionLost && error?.wasSent == true)
      #expect(server.requests.map(\.method) == ["GET", "POST"])
    }
  }

  @Test(arguments: TransportUnderTest.all, [10, 100_000])
  func resendsAnIdempotentRequest(_ subject: TransportUnderTest, size: Int) async throws {
    let server = try LoopbackServer(replies: [.text("hi"), .close, .text("hi"), .close, .text("hi")])
    let driver = subject.make()
    for _ in 0..<2 { try await driver.send(to: server.url) }
    try await driver.send(.put, to: server.url, body: Data(count: size))
    #expect(server.requests.map(\.body.count) == [0, 0, 0, size, size])
  }

  @Test(arguments: TransportUnderTest.all)
  func remembersTheFirstSendWhenTheSecondIsRefused(_ subject: TransportUnderTest) async throws {
    let port = try LoopbackServer.ReservedPort()
    let driver = subject.make()
    let server = try LoopbackServer(port: port.port, replies: [.text("hi"), .stall])
    try await driver.send(to: port.url)
    async let error = driver.error(.put, from: port.url, body: Data(count: 100_000))
    try await server.waitForRequests(2)
    server.stop()
    #expect(try await error?.wasSent == true)
  }

  @Test(arguments: TransportUnderTest.all)
  func postsAfterTheServerClosedAnIdleConnection(_ subject: TransportUnderTest) async throws {
    let server = try LoopbackServer { _ in .text("hi") }
    let driver = subject.make()
    for _ in 0..<10 {
      try await driver.send(.post, to: server.url)
      server.closeIdleConnections()
    }
    #expect(server.requests.map(\.connection) == Array(1...10))
  }

  @Test(arguments: TransportUnderTest.all, [Request.Method.get, .post])
  func takesNoLeftoverBytesForAReply(_ subject: TransportUnderTest, method: Request.Method) async throws {
    // The body is longer than one read, so libcurl stops at its end and leaves the rest in the socket.
    let overlong: LoopbackServer.Reply = [
      .data(Data(count: 20_000)), .raw("HTTP/1.1 408 Request Timeout\r\nContent-Length: 4\r\n\r\nlate"),
    ]
    let server = try LoopbackServer(replies: [overlong, .text("next")])
    let driver = subject.make()
    try await driver.send(to: server.url)
    #expect(try await driver.text(method, from: server.url) == "next")
    #expect(server.requests.map(\.connection) == [1, 2])
  }

  @Test(arguments: TransportUnderTest.all)
  func cancellingClosesTheTransferAndFreesItsPlace(_ subject: TransportUnderTest) async throws {
    let server = try LoopbackServer(replies: [.stall, .text("next")])
    let driver = subject.make { $0.maxConnectionsPerHost = 1 }
    let running = Task { try await driver.send(to: server.url) }
    try await server.waitForRequests(1)
    let waiting = Task { try await driver.send(to: server.url) }
    for task in [waiting, running] {
      task.cancel()
      await #expect(throws: CancellationError.self) { try await task.value }
    }
    try await server.waitForClientCloses(1)
    #expect(try await driver.text(from: server.url) == "next")
  }

  @Test(arguments: TransportUnderTest.all)
  func canBeWrapped(_ subject: TransportUnderTest) async throws {
    struct Tracing: Transport {
      let wrapped: any Transport
      func send(_ request: PreparedRequest) async throws -> Reply {
        var traced = request
        traced.headers["X-Trace"] = "1"
        return try await wrapped.send(traced)
      }
    }
    let server = try LoopbackServer { _ in .text("hi") }
    let driver = TransportUnderTest.Driver(transport: Tracing(wrapped: subject.make().transport))
    #expect(try await driver.text(from: server.url) == "hi")
    #expect(server.requests.map { $0.headers["X-Trace"] } == ["1"])
  }
}
