import Foundation
import MalibuCore
import MalibuPromise

/// An accepted socket. Its own thread reads, writes and closes it; any thread may disconnect it.
final class Connection: Sendable {
  /// Why a connection was closed.
  enum CloseReason: Error {
    case closedByClient
    case closedByServer
    case reset
  }

  private struct State {
    var isIdle: Bool = true
    var isInHandler: Bool = false
    /// Once set, other threads leave the descriptor alone, since its number may have been reused.
    var isClosed: Bool = false
  }

  let number: Int
  private let socket: Socket
  private let state = Locked(State())
  private let running = DispatchGroup()

  init(_ socket: Socket, number: Int) {
    self.socket = socket
    self.number = number
    running.enter()
  }

  // MARK: From any thread

  func disconnect() { _ = disconnect { _ in true } }

  func disconnectIfIdle() -> Bool { disconnect { $0.isIdle } }

  /// Waits for the socket to be closed after `disconnect()`, unless that depends on the user's handler.
  func join() {
    if !state.value.isInHandler { running.wait() }
  }

  private func disconnect(if condition: (State) -> Bool) -> Bool {
    state.withLock { state in
      guard !state.isClosed, condition(state) else { return false }
      state.isClosed = true
      socket.shutDown()
      return true
    }
  }

  // MARK: From the connection's thread

  /// Waits for bytes. Returns none if `latch` is released or `seconds` pass first.
  func receive(until latch: Latch? = nil, seconds: TimeInterval? = nil) throws -> Data {
    socket.wait(for: POLLIN, or: latch, seconds: seconds)
    return try whileOpen { state in
      guard let bytes = socket.receive() else { throw CloseReason.closedByClient }
      if !bytes.isEmpty { state.isIdle = false }
      return bytes
    }
  }

  /// Sends all of `bytes`.
  ///
  /// With `endsReply`, the connection turns idle under the same lock as the last write. Otherwise a test
  /// could read the whole reply and still find the connection busy.
  func send(_ bytes: Data, endsReply: Bool = false) throws {
    var rest = bytes
    repeat {
      socket.wait(for: POLLOUT)
      try whileOpen { state in
        guard let count = socket.send(rest) else { throw CloseReason.closedByClient }
        rest = rest.dropFirst(count)
        state.isIdle = endsReply && rest.isEmpty
      }
    } while !rest.isEmpty
  }

  func setIdle(_ isIdle: Bool) { state.withLock { $0.isIdle = isIdle } }

  func runHandler<Output>(_ handler: () throws -> Output) throws -> Output {
    try whileOpen { $0.isInHandler = true }
    defer { state.withLock { $0.isInHandler = false } }
    return try handler()
  }

  func close(_ reason: CloseReason) {
    state.withLock { $0.isClosed = true }
    if reason == .reset {
      socket.set(SO_LINGER, to: linger(l_onoff: 1, l_linger: 0))
    } else {
      socket.shutDown()
    }
    socket.close()
    running.leave()
  }

  private func whileOpen<Outcome>(_ body: (inout State) throws -> Outcome) throws -> Outcome {
    try state.withLock { state in
      guard !state.isClosed else { throw CloseReason.closedByServer }
      return try body(&state)
    }
  }
}

/// The work of a connection's thread: read a request, play its reply, and again until either side closes.
struct ConnectionWorker {
  /// A block of the generated body. It holds whole periods of 251 bytes, so it can be sent repeatedly.
  private static let pattern = Data((0..<251 * 256).lazy.map { UInt8($0 % 251) })

  private let connection: Connection
  private let reader: RequestReader
  private let state: Observed<ServerState>
  private let handler: LoopbackServer.Handler

  init(on connection: Connection, state: Observed<ServerState>, handler: @escaping LoopbackServer.Handler) {
    self.connection = connection
    self.state = state
    self.handler = handler
    reader = RequestReader(connection)
  }

  func run() {
    let reason = serveRequests()
    connection.close(reason)
    state.update {
      $0.open[connection.number] = nil
      if reason == .closedByClient { $0.clientCloseCount += 1 }
    }
  }

  private func serveRequests() -> Connection.CloseReason {
    do {
      while true { try answer(reader.next()) }
    } catch let malformed as RequestReader.Malformed {
      let head = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n"
      try? connection.send(Data("\(head)Malformed \(malformed.reason).".utf8))
      return .closedByServer
    } catch {
      return error as? Connection.CloseReason ?? .closedByServer
    }
  }

  private func answer(_ arrived: LoopbackServer.Request) throws {
    var request = arrived
    let reply: LoopbackServer.Reply = try connection.runHandler {
      state.update { state in
        request.number = state.requests.count + 1
        state.requests.append(request)
      }
      do {
        return try handler(request)
      } catch {
        return .text("The server's handler threw \(error)", status: 500)
      }
    }
    let actions = reply.actions(for: request)
    for (index, action) in actions.enumerated() {
      try perform(action, for: request, endsReply: index == actions.count - 1 && !reader.hasUnreadBytes)
    }
    connection.setIdle(!reader.hasUnreadBytes)
  }

  private func perform(
    _ action: LoopbackServer.Reply.Action, for request: LoopbackServer.Request, endsReply: Bool
  ) throws {
    switch action {
    case .send(let bytes):
      try connection.send(bytes, endsReply: endsReply)
    case .generate(var count):
      while count > 0 {
        let block = Self.pattern.prefix(count)
        count -= block.count
        try connection.send(block, endsReply: endsReply && count == 0)
      }
    case .wait(let gate):
      while let latch = try gate.latch() { try reader.readAhead(until: latch) }
    case .pause(let seconds):
      let end = Instant.now + seconds
      while .now < end { try reader.readAhead(seconds: end - .now) }
    case .takeOver(let takeover):
      try takeover(request, connection, reader.buffer)
      throw Connection.CloseReason.closedByServer
    case .close(let reason):
      throw reason
    }
  }
}

/// Reads HTTP/1.1 requests from a connection. It is strict, so that tests notice a malformed request.
private final class RequestReader {
  struct Malformed: Error {
    let reason: String
  }

  private static let lineLimit: Int = 1 << 20

  private let connection: Connection
  private(set) var buffer = Data()

  init(_ connection: Connection) { self.connection = connection }

  var hasUnreadBytes: Bool { !buffer.isEmpty }

  func next() throws -> LoopbackServer.Request {
    let start = try line().split(separator: " ", omittingEmptySubsequences: false)
    guard start.count == 3, start[2].hasPrefix("HTTP/1.") else { throw Malformed(reason: "request line") }
    let headers = try fields()
    if headers.lists("100-continue", in: "Expect") {
      try connection.send(Data("HTTP/1.1 100 Continue\r\n\r\n".utf8))
    }
    return LoopbackServer.Request(
      method: String(start[0]), target: String(start[1]), headers: headers,
      body: try body(framedBy: headers), connection: connection.number)
  }

  /// Buffers the next bytes that arrive. Reading also detects that the client has closed while a reply is
  /// paused.
  func readAhead(until latch: Latch? = nil, seconds: TimeInterval? = nil) throws {
    buffer.append(try connection.receive(until: latch, seconds: seconds))
  }

  private func fields() throws -> Headers {
    var fields: [Headers.Element] = []
    while true {
      let field = try line()
      guard !field.isEmpty else { return Headers(fields) }
      guard case (let name, let value?) = field.cut(at: ":") else { throw Malformed(reason: "header") }
      fields.append((name, value.withoutBlanks))
    }
  }

  private func body(framedBy headers: Headers) throws -> Data {
    guard headers.lists("chunked", in: "Transfer-Encoding") else {
      return try bytes(size(headers["Content-Length"] ?? "0", radix: 10))
    }
    var body = Data()
    while true {
      let count = try size(line().prefix { $0 != ";" }, radix: 16)
      guard count > 0 else { break }
      body.append(try bytes(count))
      guard try line().isEmpty else { throw Malformed(reason: "chunk") }
    }
    _ = try fields()
    return body
  }

  private func size(_ text: some StringProtocol, radix: Int) throws -> Int {
    guard let size = Int(text, radix: radix), size >= 0 else { throw Malformed(reason: "length") }
    return size
  }

  private func line() throws -> String {
    while true {
      if let end = buffer.firstIndex(of: UInt8(ascii: "\n")) {
        let line = try bytes(end - buffer.startIndex + 1).dropLast()
        guard line.last == UInt8(ascii: "\r") else { throw Malformed(reason: "line ending") }
        return String(decoding: line.dropLast(), as: UTF8.self)
      }
      guard buffer.count < Self.lineLimit else { throw Malformed(reason: "line, which is too long") }
      try readAhead()
    }
  }

  private func bytes(_ count: Int) throws -> Data {
    while buffer.count < count { try readAhead() }
    // Both halves are copied, since a slice of Data keeps the whole buffer and its indices.
    defer { buffer = Data(buffer.dropFirst(count)) }
    return Data(buffer.prefix(count))
  }
}
