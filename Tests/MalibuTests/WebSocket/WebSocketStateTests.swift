import Foundation
import Malibu
import Testing

/// The rules of an open, closing and closed socket, with no sockets and a clock that is a number.
@Suite struct WebSocketStateTests {
  private struct Socket {
    var state: WebSocketState
    var now = Instant.now

    init(pingInterval: TimeInterval? = nil) {
      var settings = WebSocketConfiguration()
      settings.pingInterval = pingInterval
      state = WebSocketState(settings: settings, allowsCompression: false, now: now)
    }

    var errorKind: NetworkError.Kind? {
      if case .failure(let error) = state.outcome { (error as? NetworkError)?.kind } else { nil }
    }

    mutating func receive(_ bytes: [UInt8]) { bytes.withUnsafeBytes { [now] in state.read($0, now: now) } }

    mutating func receive(count: Int) {
      receive(Array(Frame.frames(of: .data(Data(count: count)), deflate: nil, masked: false).joined()))
    }

    mutating func take() -> Int? { [now].compactMap { state.nextMessage(now: $0)?.payload.count }.first }

    mutating func advance(_ seconds: TimeInterval) {
      now = now + seconds
      state.enforceDeadline(now: now)
    }

    /// The events in at most `limit` writes.
    mutating func written(limit: Int = 1000) throws -> [FrameDecoder.Event] {
      var events = [FrameDecoder.Event]()
      var time = now
      for _ in 0..<limit {
        guard let bytes = state.nextOutput(now: time) else { break }
        try bytes.withUnsafeBytes { all in
          var input = all
          while let event = try decoder.next(from: &input) { events.append(event) }
        }
        time = now
      }
      return events
    }

    private var decoder = FrameDecoder(maxMessageSize: .max, allowsCompression: false, expectsMask: true)
  }

  @Test func aPongGoesBetweenFragments() throws {
    var socket = Socket()
    socket.state.send(Frame.frames(of: .data(Data(count: 300_000)), deflate: nil))
    #expect(try socket.written(limit: 1).isEmpty)
    socket.receive([0x89, 1, 9])
    let events = try socket.written()
    #expect(events.count == 2 && events.first == .pong(Data([9])))
  }

  @Test func aFloodOfPingsIsAnsweredInBoundedMemory() throws {
    var socket = Socket()
    for number in 0..<10_000 { socket.receive([0x89, 1, UInt8(number % 250)]) }
    let events = try socket.written()
    #expect(events.count == 128 && events.last == .pong(Data([249])))
  }

  @Test func aSilentPeerIsPingedAndThenTimesOut() throws {
    var socket = Socket(pingInterval: 10)
    socket.advance(9)
    #expect(try socket.written().isEmpty)
    socket.advance(1)
    #expect(try socket.written() == [.ping(Data())])
    socket.advance(10)
    #expect(socket.errorKind == .timedOut && socket.state.interest.isFinished)
  }

  @Test func anyByteIsASignOfLife() {
    var socket = Socket(pingInterval: 10)
    socket.receive([0x82, 100])
    for _ in 0..<50 {
      socket.advance(15)
      socket.receive([0])
    }
    #expect(socket.state.outcome == nil)
  }

  @Test func aCallerWhoDoesNotReadHoldsThePeerBackAndTimesNothingOut() {
    var socket = Socket(pingInterval: 10)
    socket.receive(count: WebSocketState.bufferSize)
    #expect(!socket.state.interest.reads)
    for _ in 0..<5 { socket.advance(1000) }
    #expect(socket.take() == WebSocketState.bufferSize)
    socket.advance(9)
    #expect(socket.state.interest.reads && socket.state.outcome == nil)
  }

  @Test func emptyMessagesFillTheBufferToo() {
    var socket = Socket()
    socket.receive(Array(repeatElement([0x82, 0], count: 20_000).joined()))
    #expect(!socket.state.interest.reads)
  }

  @Test func trafficDoesNotExtendClosing() {
    var socket = Socket()
    socket.state.close(Closure(code: .normal), now: socket.now)
    for _ in 0..<5 {
      #expect(socket.state.outcome == nil)
      socket.receive(count: 1)
      socket.advance(1)
    }
    #expect(socket.errorKind == .timedOut && socket.state.closure == nil)
  }

  @Test(arguments: [true, false]) func aPeerThatClosesAndStopsReadingIsATimeout(isWritten: Bool) throws {
    var socket = Socket()
    socket.state.send(Frame.frames(of: .text("last"), deflate: nil))
    socket.receive([0x88, 2, 0x03, 0xE8])
    if isWritten { #expect(try socket.written().count == 2) }
    socket.advance(5)
    #expect(socket.state.interest.isFinished && socket.state.closure?.code == .normal)
    #expect(socket.errorKind == (isWritten ? nil : .timedOut))
  }

  @Test func theCallerCanAnswerWhatCameBeforeThePeersClose() throws {
    var socket = Socket()
    socket.receive([0x82, 1, 1, 0x88, 2, 0x0F, 0xA1])
    #expect(socket.take() == 1 && socket.state.sendRefusal == nil)
    socket.state.send(Frame.frames(of: .text("answer"), deflate: nil))
    #expect(socket.take() == nil && socket.state.sendRefusal != nil)
    let events = try socket.written()
    #expect(events.count == 2 && events.last == .close(Closure(code: .init(rawValue: 4001))))
    #expect(socket.state.outcome != nil && socket.errorKind == nil)
  }

  @Test func aCloseIsAnsweredThoughNobodyReads() throws {
    var socket = Socket()
    socket.receive([0x82, 1, 1, 0x88, 0])
    socket.advance(WebSocketState.grace)
    #expect(try socket.written() == [.close(Closure(code: .noStatus))])
    #expect(socket.take() == 1)
  }

  @Test func messagesBeforeALostConnectionAreKept() {
    var socket = Socket()
    socket.receive([0x82, 1, 1, 0x82, 5, 1])
    socket.state.connectionDidClose(reason: "the end")
    #expect(socket.take() == 1 && socket.take() == nil && socket.errorKind == .connectionLost)
  }
}
