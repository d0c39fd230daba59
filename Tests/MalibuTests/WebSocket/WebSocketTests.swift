import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// An open socket, against the loopback server's peer.
@Suite(.timeLimit(.minutes(3))) struct WebSocketTests {
  typealias Script = @Sendable (LoopbackServer.WebSocketPeer) throws -> Void

  private static let echo: Script = { peer in
    while let message = try peer.receive() { try peer.send(message) }
  }

  /// The client is released at once, which the socket must outlive.
  private func open(
    headers: Headers = [:], configure: (inout SessionConfiguration) -> Void = { _ in },
    _ script: @escaping Script
  ) async throws -> (socket: WebSocket, server: LoopbackServer) {
    let server = try LoopbackServer { _ in .webSocket(headers: headers, script) }
    return (try await client(for: server.url, configure: configure).webSocket(.get("a")), server)
  }

  @Test(arguments: [false, true], [false, true])
  func concurrentSendsArriveWhole(compresses: Bool, isPortable: Bool) async throws {
    let (socket, server) = try await open(
      headers: compresses ? ["Sec-WebSocket-Extensions": "permessage-deflate"] : [:],
      configure: { $0.usesPortableLoop = isPortable }, Self.echo)
    defer { server.stop() }
    let sent = (0..<40).map { WebSocket.Message.data(Data(repeating: UInt8($0), count: $0 * 10_001)) }
    let received = try await withThrowingTaskGroup(of: Void.self) { group in
      for message in sent { group.addTask { try await socket.send(message) } }
      return try await socket.messages.prefix(sent.count).reduce([]) { $0 + [$1] }
    }
    #expect(Set(received) == Set(sent))
    try await socket.close()
    #expect(socket.closeCode == .normal)
  }

  @Test func anOpenSocketHoldsNoSlotAndNoConnectionOfItsHost() async throws {
    let server = try LoopbackServer { $0.path == "/plain" ? .text("ok") : .webSocket(Self.echo) }
    let api = client(for: server.url, mode: .sync) { $0.maxConnectionsPerHost = 1 }
    let sockets = [try await api.webSocket(.get("a")), try await api.webSocket(.get("b"))]
    #expect(try await api.request(.get("plain")).toString().value == "ok")
    for socket in sockets {
      try await socket.send(.text("hi"))
      #expect(try await socket.receive() == .text("hi"))
    }
  }

  @Test func anUnreadSocketHoldsTheServerBack() async throws {
    let sent = Locked(0)
    let size = 256 << 10
    let (socket, server) = try await open { peer in
      for _ in 0..<400 {
        try peer.send(.data(Data(count: size)))
        sent.withLock { $0 += 1 }
      }
    }
    defer { server.stop() }
    var read = 0
    var lead = 0
    for try await _ in socket.messages {
      read += 1
      // A whole request to another server is much slower than this one's writes.
      if read < 20 {
        let other = try await open { _ in }
        defer { other.server.stop() }
        _ = try await other.socket.receive()
      }
      lead = max(lead, sent.value - read)
    }
    #expect(read == 400 && lead * size < 64 << 20)
  }

  @Test func aSendWaitsForRoomAndCanBeCancelledWithoutATrace() async throws {
    let mayRead = DispatchSemaphore(value: 0)
    let sizes = Promise<[Int]>()
    let (socket, server) = try await open { peer in
      mayRead.wait()
      var seen: [Int] = []
      while case .data(let data) = try peer.receive() { seen.append(data.count) }
      sizes.resolve(seen)
    }
    defer { server.stop() }
    try await socket.send(.data(Data(count: 64 << 20)))
    let started = Promise<Void>()
    let waiting = Task {
      started.resolve()
      try await socket.send(.data(Data(count: 1)))
    }
    try await started.value
    waiting.cancel()
    await #expect(throws: CancellationError.self) { try await waiting.value }
    mayRead.signal()
    try await socket.send(.data(Data(count: 2)))
    try await socket.close()
    #expect(try await sizes.value == [64 << 20, 2])
  }

  @Test func aLostConnectionSettlesEveryWaiter() async throws {
    let mayEnd = DispatchSemaphore(value: 0)
    let (socket, server) = try await open { _ in
      mayEnd.wait()
      throw CancellationError()
    }
    defer { server.stop() }
    try await socket.send(.data(Data(count: 64 << 20)))
    let waiters = (0..<10).map { number in
      Task {
        number < 5 ? try await socket.send(.text("a")) : try await socket.messages.reduce(()) { _, _ in }
      }
    }
    mayEnd.signal()
    for waiter in waiters {
      #expect(await #expect(throws: NetworkError.self) { try await waiter.value }?.kind == .connectionLost)
    }
    #expect(socket.closeCode == nil)
  }

  @Test func aSilentPeerTimesOutAndOneThatNeverClosesDoesToo() async throws {
    let mayEnd = DispatchSemaphore(value: 0)
    defer { for _ in 0..<2 { mayEnd.signal() } }
    let pinging = try await open(configure: { $0.webSocket.pingInterval = 0.05 }, { _ in mayEnd.wait() })
    #expect(
      await #expect(throws: NetworkError.self) { try await pinging.socket.receive() }?.kind == .timedOut)
    let closing = try await open(configure: { $0.webSocket.closeTimeout = 0.05 }, { _ in mayEnd.wait() })
    #expect(await #expect(throws: NetworkError.self) { try await closing.socket.close() }?.kind == .timedOut)
    withExtendedLifetime((pinging, closing)) {}
  }

  @Test(arguments: ["release", "cancel", "cancelAll"]) func aSocketThatIsGivenUpSaysSo(way: String)
    async throws
  {
    let code = Promise<WebSocket.CloseCode?>()
    let server = try LoopbackServer { _ in
      .webSocket { peer in
        let received = [try peer.receive(), try peer.receive()]
        #expect(received == [.text("last words"), nil])
        code.resolve(peer.closeCode)
      }
    }
    defer { server.stop() }
    let api = client(for: server.url)
    var socket: WebSocket? = try await api.webSocket(.get("a"))
    try await socket?.send(.text("last words"))
    if way == "release" {
      socket = nil
    } else {
      let reader = Task { [socket] in try await socket?.receive() }
      if way == "cancel" { reader.cancel() } else { api.cancelAllRequests() }
      await #expect(throws: CancellationError.self) { try await reader.value }
    }
    #expect(try await code.value == .goingAway)
    withExtendedLifetime(socket) {}
  }

  @Test func aBadCloseCodeOrReasonClosesNothing() async throws {
    let closure = Promise<String>()
    let (socket, server) = try await open { peer in
      try Self.echo(peer)
      closure.resolve("\(peer.closeCode?.rawValue ?? 0) \(peer.closeReason ?? "")")
    }
    defer { server.stop() }
    for (code, reason) in [(1006, ""), (-1, ""), (70_000, ""), (1000, String(repeating: "é", count: 62))] {
      let error = await #expect(throws: NetworkError.self) {
        try await socket.close(code: .init(rawValue: code), reason: reason)
      }
      #expect(error?.kind == .invalidRequest)
    }
    try await socket.close(code: .init(rawValue: 4000), reason: "done")
    #expect(try await closure.value == "4000 done")
    await #expect(throws: NetworkError.self) { try await socket.send(.text("late")) }
    try await socket.close()
  }
}
