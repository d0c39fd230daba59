import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What becomes of a socket, and of its messages, when its end overlaps with something else.
@Suite(.timeLimit(.minutes(3))) struct ClosingTests {
  private static let large = WebSocket.Message.data(Data(count: 3 << 20))

  private actor Reader {
    /// Starts reading up to `limit` messages, and returns once the first read is waiting.
    func start(on socket: WebSocket, limit: Int = .max) async throws -> Task<Int, any Error> {
      let started = Promise<Void>()
      let task = Task {
        // This actor runs nothing else until the read suspends.
        self.assertIsolated()
        started.resolve()
        var count = 0
        while count < limit, try await socket.receive() != nil { count += 1 }
        return count
      }
      try await started.value
      return task
    }
  }

  @Test func aReaderThatKeepsUpLosesNothingWhileClosing() async throws {
    let sent = [Self.large, .text("a"), Self.large, .text("b")]
    let server = try LoopbackServer { _ in
      .webSocket { peer in
        _ = try peer.receive()
        for message in sent { try peer.send(message) }
      }
    }
    let socket = try await client(for: server.url) { $0.webSocket.closeTimeout = 60 }.webSocket(.get("a"))
    let reader = try await Reader().start(on: socket)
    try await socket.close()
    #expect(try await reader.value == sent.count)
  }

  @Test(arguments: [true, false]) func unreadMessagesDoNotFailClosing(hadReader: Bool) async throws {
    let server = try LoopbackServer { _ in
      .webSocket { peer in
        _ = try peer.receive()
        for _ in 0..<4 { try peer.send(Self.large) }
      }
    }
    // Waiting for a reader that never was would outlast the test's time limit.
    let api = client(for: server.url) { $0.webSocket.closeTimeout = hadReader ? 8 : 3600 }
    let socket = try await api.webSocket(.get("a"))
    if hadReader { _ = try await Reader().start(on: socket, limit: 1) }
    try await socket.close()
    #expect(socket.closeCode == .normal)
  }

  @Test func aMessageThatInflatesTooFarGets1009ThoughTheServerHasClosed() async throws {
    let code = Promise<WebSocket.CloseCode?>()
    let message = Frame.frames(
      of: .data(Data(count: 5000)), deflate: DeflateParameters("permessage-deflate"), masked: false)
    let server = try LoopbackServer { _ in
      .webSocket(headers: ["Sec-WebSocket-Extensions": "permessage-deflate"]) { peer in
        _ = try peer.receive()
        try peer.send(raw: Data(message.joined()) + [0x88, 2, 3, 0xE8])
        _ = try peer.receive()
        code.resolve(peer.closeCode)
      }
    }
    let socket = try await client(for: server.url) { $0.webSocket.maxMessageSize = 1000 }.webSocket(.get("a"))
    try await socket.send(.text("go"))
    #expect(
      await #expect(throws: NetworkError.self) { try await socket.receive() }?.kind == .responseTooLarge)
    #expect(try await code.value == .messageTooBig && socket.closeCode == .messageTooBig)
  }

  @Test func aHandshakeThatEndsAfterItsCallerHasLeftIsClosed() async throws {
    let code = Promise<WebSocket.CloseCode?>()
    let kept = Locked<PreparedRequest?>(nil)
    let server = try LoopbackServer { _ in
      .webSocket { peer in
        _ = try peer.receive()
        code.resolve(peer.closeCode)
      }
    }
    let answered = Promise<Void>()
    let left = Promise<Void>()
    let late = Intercepting { request, next in
      kept.withLock { $0 = request }
      let reply = try await next.send(request)
      answered.resolve()
      // A task of its own, since cancellation must not end this wait.
      try await Task { try await left.value }.value
      return reply
    }
    let api = client(for: server.url) { $0.networkInterceptors = [late] }
    let opening = Task { try await api.webSocket(.get("a")) }
    try await answered.value
    opening.cancel()
    await #expect(throws: CancellationError.self) { try await opening.value }
    left.resolve()
    #expect(try await code.value == .goingAway && kept.value != nil)
  }

  @Test func cancellingAllReachesASocketAtAnyMomentOfItsOpening() async throws {
    let current = Locked<Networking<Request>?>(nil)
    let spins = Locked(0)
    defer { current.withLock { $0 = nil } }
    let server = try LoopbackServer { _ in
      .webSocket { peer in
        let end = Instant.now + Double(spins.value) / 1e6
        while .now < end {}
        current.value?.cancelAllRequests()
        try peer.send(.text("still open"))
      }
    }
    defer { server.stop() }
    let api = client(for: server.url)
    current.withLock { $0 = api }
    for round in 0..<200 {
      spins.withLock { $0 = 5 * round }
      await #expect(throws: CancellationError.self) { try await api.webSocket(.get("a")).receive() }
    }
  }
}
