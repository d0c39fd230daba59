import Foundation

/// Joins a socket's ``WebSocketState`` to its connection and to the tasks that wait on it.
///
/// The event thread only splits frames. Masking, compression and decoding run on the callers' threads.
final class WebSocketSession: ConnectionHandler {
  private typealias Waiter = UnsafeContinuation<Void, any Error>
  private typealias Wakeup = (waiter: Waiter, error: (any Error)?)

  private struct Shared {
    var state: WebSocketState
    var connection: (any UpgradedConnection)?
    var readers: [Waiter] = []
    var closers: [Waiter] = []
    /// The sends that wait for room, by ticket. One that is cancelled leaves a gap.
    var senders: [Int: (frames: [[UInt8]], waiter: Waiter)] = [:]
    var firstTicket: Int = 0
    var nextTicket: Int = 0

    /// Takes out the waiters that can go on. Nothing else resumes one, so each is resumed once.
    mutating func takeWakeups(admittingAll: Bool = false) -> [Wakeup] {
      var wakeups: [Wakeup] = []
      while !senders.isEmpty, admittingAll || state.hasRoomToSend || state.sendRefusal != nil {
        if let (frames, waiter) = senders.removeValue(forKey: firstTicket) {
          wakeups.append((waiter, state.sendRefusal))
          if state.sendRefusal == nil { state.send(frames) }
        }
        firstTicket += 1
      }
      while !readers.isEmpty, state.isReadable { wakeups.append((readers.removeLast(), nil)) }
      while !closers.isEmpty, state.outcome != nil { wakeups.append((closers.removeLast(), nil)) }
      return wakeups
    }
  }

  /// It settles as the socket ends, and cancelling it closes the socket.
  let lifetime = Promise<Void>()
  private let deflate: DeflateParameters?
  private let subject: String
  private let shared: Lock<Shared>
  /// Held while a message is taken and decoded, so that several readers decompress in order.
  private let decoder: Lock<MessageDecoder>

  init(
    on connection: any UpgradedConnection, settings: WebSocketConfiguration, deflate: DeflateParameters?,
    subject: String
  ) {
    self.deflate = deflate
    self.subject = subject
    let state = WebSocketState(settings: settings, allowsCompression: deflate != nil, now: .now)
    shared = Lock(Shared(state: state, connection: connection))
    decoder = Lock(MessageDecoder(maxMessageSize: settings.maxMessageSize, deflate: deflate))
    lifetime.onCancel { [weak self] in self?.cancel() }
    connection.start(self)
  }

  // MARK: From the caller

  var closure: Closure? { shared.withLock { $0.state.closure } }

  nonisolated(nonsending) func receive() async throws -> WebSocket.Message? {
    while true {
      if Task.isCancelled {
        cancel()
        throw CancellationError()
      }
      if let result = takeMessage() { return try result.mapError { $0.about(subject) }.get() }
      try await wait { $0.readers.append($1) }
    }
  }

  nonisolated(nonsending) func send(_ message: WebSocket.Message) async throws {
    try Task.checkCancellation()
    let frames = Frame.frames(of: message, deflate: deflate)
    let isBuffered = change { shared in
      guard shared.senders.isEmpty, shared.state.hasRoomToSend, shared.state.sendRefusal == nil else {
        return false
      }
      shared.state.send(frames)
      return true
    }
    guard !isBuffered else { return }
    do {
      try await waitForRoom(for: frames)
    } catch {
      throw error.about(subject)
    }
  }

  nonisolated(nonsending) func close(_ closure: Closure) async throws {
    try closure.check()
    // Sends that began before this call still go out ahead of the close frame.
    let admitted = change { shared in
      defer { shared.state.close(closure, now: .now) }
      return shared.takeWakeups(admittingAll: true)
    }
    Self.resume(admitted)
    try await wait { $0.closers.append($1) }
    try shared.withLock { $0.state.outcome }?.mapError { $0.about(subject) }.get()
  }

  /// Closes the socket, since nobody can use it any more.
  func abandon() { change { $0.state.abandon(within: .infinity, now: .now) } }

  private func cancel() { change { $0.state.abandon(within: WebSocketState.grace, now: .now) } }

  /// Gives `nil` if the reader has to wait.
  private func takeMessage() -> Result<WebSocket.Message?, any Error>? {
    decoder.withLock { decoder in
      let (message, outcome) = change { ($0.state.nextMessage(now: .now), $0.state.outcome) }
      guard let message else { return outcome?.map { nil } }
      do throws(Violation) {
        return .success(try decoder.decode(message))
      } catch {
        change { $0.state.reject(error, now: .now) }
        return .failure(error.error)
      }
    }
  }

  private nonisolated(nonsending) func wait(_ register: (inout Shared, Waiter) -> Void) async throws {
    try await withTaskCancellationHandler {
      try await withUnsafeThrowingContinuation { waiter in change { register(&$0, waiter) } }
    } onCancel: {
      cancel()
    }
  }

  private nonisolated(nonsending) func waitForRoom(for frames: [[UInt8]]) async throws {
    let ticket = Locked<Int?>(nil)
    @Sendable func withdraw() {
      let sender = shared.withLock { shared in ticket.value.flatMap { shared.senders.removeValue(forKey: $0) }
      }
      sender?.waiter.resume(throwing: CancellationError())
    }
    try await withTaskCancellationHandler {
      try await withUnsafeThrowingContinuation { waiter in
        change { shared in
          ticket.withLock { $0 = shared.nextTicket }
          shared.senders[shared.nextTicket] = (frames, waiter)
          shared.nextTicket += 1
        }
        if Task.isCancelled { withdraw() }
      }
    } onCancel: {
      withdraw()
    }
  }

  /// Changes the state, and then wakes the waiters and the event loop if that concerns them.
  private func change<Output>(onEventThread: Bool = false, _ body: (inout Shared) -> Output) -> Output {
    let (output, wakeups, toUpdate) = shared.withLock { shared in
      let before = onEventThread ? nil : shared.state.interest
      let output = body(&shared)
      let wakeups = shared.takeWakeups()
      return (output, wakeups, onEventThread || before == shared.state.interest ? nil : shared.connection)
    }
    toUpdate?.update()
    Self.resume(wakeups)
    return output
  }

  private static func resume(_ wakeups: [Wakeup]) {
    for (waiter, error) in wakeups { waiter.resume(with: error.map { .failure($0) } ?? .success(())) }
  }

  // MARK: From the event thread

  var interest: ConnectionInterest { shared.withLock { $0.state.interest } }

  func didRead(_ bytes: UnsafeRawBufferPointer) {
    change(onEventThread: true) { $0.state.read(bytes, now: .now) }
  }
  func nextOutput() -> [UInt8]? { change(onEventThread: true) { $0.state.nextOutput(now: .now) } }
  func peerDidRead() { shared.withLock { $0.state.noteSignOfLife(now: .now) } }
  func deadlineDidPass() { change(onEventThread: true) { $0.state.enforceDeadline(now: .now) } }

  func didClose(reason: String) {
    let outcome = change(onEventThread: true) { shared in
      shared.state.connectionDidClose(reason: reason)
      shared.connection = nil
      return shared.state.outcome
    }
    lifetime.settle(outcome ?? .success(()))
  }
}
