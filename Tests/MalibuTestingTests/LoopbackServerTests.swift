import Foundation
import MalibuTesting
import Testing

private let get = "GET / HTTP/1.1\r\n\r\n"

@Suite struct LoopbackRequestTests {
  @Test func recordsARequestAsItArrived() async throws {
    let server = try LoopbackServer(replies: [.status(204)])
    let client = try RawClient(port: server.port)
    client.send("POST /a%2Fb?x=1&y HTTP/1.1\r\nX-A: 1\r\nContent-Length: 5\r\nx-a:2\r\n\r\nhe")
    client.send("llo")
    let request = try #require(await server.waitForRequests(1).first)
    #expect(request.method == "POST")
    #expect(request.target == "/a%2Fb?x=1&y")
    #expect(request.path == "/a%2Fb")
    #expect(request.query == "x=1&y")
    #expect(request.headers.map(\.name) == ["X-A", "Content-Length", "x-a"])
    #expect(request.headers.values(for: "X-a") == ["1", "2"])
    #expect(request.text == "hello")
    client.hangUp()
  }

  @Test func readsAChunkedBodyAfterSayingContinue() async throws {
    let server = try LoopbackServer { .text($0.text + ".") }
    defer { server.stop() }
    let client = try RawClient(port: server.port)
    client.send("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n")
    #expect(try await client.read(through: "\r\n\r\n") == "HTTP/1.1 100 Continue\r\n\r\n")
    client.send("2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nTrailer: 1\r\n\r\n")
    #expect(try await client.read(through: "9.").hasSuffix("\r\n\r\nab0123456789."))
  }

  @Test(arguments: [
    "nonsense\r\n", "GET / HTTP/1.1\n", "GET / HTTP/1.1\r\nno colon\r\n",
    "PUT / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
  ])
  func refusesAMalformedRequest(text: String) async throws {
    let server = try LoopbackServer(replies: [])
    let client = try RawClient(port: server.port)
    client.send(text)
    #expect(try await client.read().hasPrefix("HTTP/1.1 400"))
    #expect(server.requests.isEmpty)
  }

  @Test func answersFromAListAcrossConnections() async throws {
    let server = try LoopbackServer(replies: [.text("one"), .text("two")])
    let first = try RawClient(port: server.port)
    first.send(get + get)
    #expect(try await first.read(through: "two").contains("oneHTTP/1.1 200"))
    let second = try RawClient(port: server.port)
    second.send(get)
    #expect(try await second.read(through: "left.").hasPrefix("HTTP/1.1 500"))
    #expect(server.requests.map(\.connection) == [1, 1, 2])
    #expect(server.connectionCount == 2)
  }
}

@Suite struct LoopbackReplyTests {
  private func bytes(of reply: LoopbackServer.Reply, method: String = "GET") async throws -> [UInt8] {
    let server = try LoopbackServer(replies: [reply])
    defer { server.stop() }
    let client = try RawClient(port: server.port)
    client.send("\(method) / HTTP/1.1\r\nConnection: close\r\n\r\n")
    return try await client.readBytes()
  }

  private func text(of reply: LoopbackServer.Reply, method: String = "GET") async throws -> String {
    String(decoding: try await bytes(of: reply, method: method), as: UTF8.self)
  }

  @Test func framesABody() async throws {
    #expect(
      try await text(of: .json(encoding: [1], headers: ["A": "1", "A": "2"]))
        == "HTTP/1.1 200 OK\r\nA: 1\r\nA: 2\r\nContent-Type: application/json\r\nContent-Length: 3\r\n\r\n[1]"
    )
    #expect(
      try await text(of: .chunked(["ab", "", "c"]))
        == "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
  }

  @Test func leavesOutABodyThatIsNotAllowed() async throws {
    #expect(try await text(of: .text("abc"), method: "HEAD").hasSuffix("Content-Length: 3\r\n\r\n"))
    #expect(try await text(of: .data(Data([1]), status: 204)) == "HTTP/1.1 204 OK\r\n\r\n")
    #expect(try await text(of: .generated(count: 9, status: 304)) == "HTTP/1.1 304 Redirection\r\n\r\n")
  }

  @Test func generatesALargeBody() async throws {
    let count = 300_001
    let head = Array("HTTP/1.1 200 OK\r\nContent-Length: \(count)\r\n\r\n".utf8)
    let isExact = try await bytes(of: .generated(count: count)) == head + (0..<count).map { UInt8($0 % 251) }
    #expect(isExact)
  }

  @Test func playsStepsUpToAClose() async throws {
    let reply: LoopbackServer.Reply = [.raw("a"), .delay(0.01), .delay(.nan), .raw("b"), .close, .raw("c")]
    #expect(try await text(of: reply) == "ab")
  }

  @Test func resets() async throws {
    await #expect(throws: POSIXError(.ECONNRESET)) { try await text(of: .reset) }
  }

  @Test func holdsAReplyAtAGate() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer(replies: [[.raw("a"), .wait(for: gate), .raw("b"), .close]])
    let client = try RawClient(port: server.port)
    client.send(get)
    #expect(try await client.read(through: "a") == "a")
    #expect(server.closeIdleConnections() == 0)
    #expect(!client.hasBytesWaiting)
    gate.open()
    #expect(try await client.read() == "b")
    server.stop()
  }
}

@Suite struct LoopbackLifeCycleTests {
  @Test(arguments: [
    LoopbackServer.Reply.stall, .wait(for: LoopbackServer.Gate()), .delay(.infinity), .status(204),
  ])
  func noticesTheClientClosing(during reply: LoopbackServer.Reply) async throws {
    let server = try LoopbackServer(replies: [reply])
    let client = try RawClient(port: server.port)
    client.send(get)
    try await server.waitForRequests(1)
    client.hangUp()
    await #expect(throws: Never.self) { try await server.waitForClientCloses(1) }
  }

  @Test func noticesTheClientLeavingAnEndlessBody() async throws {
    let server = try LoopbackServer(replies: [.generated(count: .max)])
    var client: RawClient? = try RawClient(port: server.port)
    client?.send(get)
    try await server.waitForRequests(1)
    client = nil
    await #expect(throws: Never.self) { try await server.waitForClientCloses(1) }
  }

  @Test func aWaitIsBounded() async throws {
    let server = try LoopbackServer(replies: [])
    await #expect(throws: LoopbackServer.Failure.self) { try await server.waitForRequests(1, timeout: 0.01) }
  }

  @Test func aConnectionIsIdleAsSoonAsItsReplyIsRead() async throws {
    let server = try LoopbackServer { _ in .text("done") }
    for _ in 1...50 {
      let client = try RawClient(port: server.port)
      client.send(get)
      _ = try await client.read(through: "done")
      #expect(server.closeIdleConnections() == 1)
      #expect(try await client.read().isEmpty)
    }
    await #expect(throws: LoopbackServer.Failure.self) { try await server.waitForClientCloses(1, timeout: 0) }
  }

  @Test func releasingTheServerClosesEverything() async throws {
    let address = try LoopbackServer.ReservedPort()
    var server: LoopbackServer? = try LoopbackServer(port: address.port, replies: [.stall])
    let client = try RawClient(port: address.port)
    client.send(get)
    try await server?.waitForRequests(1)
    server = nil
    #expect(try await client.read().isEmpty)
    #expect(throws: POSIXError(.ECONNREFUSED)) { try RawClient(port: address.port) }
  }

  @Test func aReservedPortGoesUpAndDown() async throws {
    let address = try LoopbackServer.ReservedPort()
    for _ in 1...3 {
      #expect(throws: POSIXError(.ECONNREFUSED)) { try RawClient(port: address.port) }
      let server = try LoopbackServer(port: address.port, replies: [.text("up")])
      #expect(server.url == address.url)
      #expect(throws: LoopbackServer.Failure.self) { try LoopbackServer(port: address.port, replies: []) }
      let client = try RawClient(port: address.port)
      client.send(get)
      #expect(try await client.read(through: "up").hasPrefix("HTTP/1.1 200"))
      server.stop()
    }
  }

  @Test func reservedPortsAreNotHandedOutAgain() throws {
    let addresses = try (1...200).map { _ in try LoopbackServer.ReservedPort() }
    #expect(Set(addresses.map(\.port)).count == 200)
  }
}
