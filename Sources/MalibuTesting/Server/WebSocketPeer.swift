import Foundation
import Malibu

extension LoopbackServer.Reply {
  /// Accepts a WebSocket handshake, and runs `script` as the server's side, on the connection's own thread.
  ///
  /// ```swift
  /// let server = try LoopbackServer { _ in
  ///   .webSocket { peer in while let message = try peer.receive() { try peer.send(message) } }
  /// }
  /// ```
  ///
  /// When the script returns, the socket is closed with a close handshake. If it throws, the connection is
  /// closed without one. A request that is not a handshake gets a 400.
  /// - Parameters:
  ///   - headers: More headers for the 101, such as `Sec-WebSocket-Protocol`. With `Sec-WebSocket-Extensions`
  ///     set to `permessage-deflate`, the peer compresses and decompresses.
  ///   - script: What the server does.
  public static func webSocket(
    headers: Headers = [:], _ script: @escaping @Sendable (LoopbackServer.WebSocketPeer) throws -> Void
  ) -> Self {
    takingOver { request, connection, unread in
      guard request.headers.lists("websocket", in: "Upgrade"), let key = request.headers["Sec-WebSocket-Key"]
      else { return try connection.send(Self.head(400, ["Content-Length": "0", "Connection": "close"])) }
      let answer = headers.adding(default: "Upgrade", "websocket").adding(default: "Connection", "Upgrade")
        .adding(default: "Sec-WebSocket-Accept", Handshake.accept(for: key))
      try connection.send(Self.head(101, answer))
      let deflate = headers["Sec-WebSocket-Extensions"].flatMap(DeflateParameters.init)
      let peer = LoopbackServer.WebSocketPeer(on: connection, unread: unread, deflate: deflate)
      try connection.runHandler { try script(peer) }
      try peer.close()
    }
  }
}

extension LoopbackServer {
  /// The server's side of a WebSocket. Its methods block, and throw if the connection is lost or the client
  /// breaks the protocol. It answers pings only while it is reading.
  public final class WebSocketPeer {
    /// The code in the client's close frame, once that has been read.
    public var closeCode: WebSocket.CloseCode? { closure?.code }

    /// The text in the client's close frame, once that has been read.
    public var closeReason: String? { closure?.reason }

    private let connection: Connection
    private let deflate: DeflateParameters?
    private var frames: FrameDecoder
    private var decoder: MessageDecoder
    private var unread: Data
    private var messages = Deque<WebSocket.Message>()
    private var lastPong: Data?
    private var closure: Closure?
    private var hasSentClose: Bool = false

    fileprivate init(on connection: Connection, unread: Data, deflate: DeflateParameters?) {
      self.connection = connection
      self.unread = unread
      self.deflate = deflate
      frames = FrameDecoder(maxMessageSize: 1 << 30, allowsCompression: deflate != nil, expectsMask: true)
      decoder = MessageDecoder(maxMessageSize: 1 << 30, deflate: deflate)
    }

    /// Waits for the client's next message, and returns `nil` once the client has sent its close frame.
    public func receive() throws -> WebSocket.Message? {
      try read { !messages.isEmpty }
      return messages.popFirst()
    }

    /// Sends a message.
    public func send(_ message: WebSocket.Message) throws {
      for frame in Frame.frames(of: message, deflate: deflate, masked: false) { try send(raw: Data(frame)) }
    }

    /// Sends exactly these bytes, for a test of fragments or of a server that breaks the rules.
    public func send(raw bytes: Data) throws { try connection.send(bytes) }

    /// Sends a ping, and waits for its pong or the client's close frame. Messages that come first are kept.
    public func ping(_ payload: Data = Data()) throws {
      lastPong = nil
      try send(raw: Data(Frame.control(.ping, Array(payload), masked: false)))
      try read { lastPong == payload }
    }

    /// Sends a close frame, and waits for the client's.
    public func close(code: WebSocket.CloseCode = .normal, reason: String = "") throws {
      if !hasSentClose { try send(raw: Data(Closure(code: code, reason: reason).frame(masked: false))) }
      hasSentClose = true
      try read { false }
    }

    private func read(until isDone: () -> Bool) throws {
      while !isDone(), closure == nil {
        if unread.isEmpty { unread = try connection.receive() }
        let (event, left) = try unread.withUnsafeBytes { bytes in
          var input = bytes
          return (try frames.next(from: &input), input.count)
        }
        unread = unread.suffix(left)
        switch event {
        case .message(let message): messages.append(try decoder.decode(message))
        case .ping(let payload): try send(raw: Data(Frame.control(.pong, Array(payload), masked: false)))
        case .pong(let payload): lastPong = payload
        case .close(let closure): self.closure = closure
        case nil: break
        }
      }
    }
  }
}
