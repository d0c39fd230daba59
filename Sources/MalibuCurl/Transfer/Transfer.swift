import CMalibuCurl
import Foundation
import MalibuCore

/// One attempt at one request, from waiting for a connection to the last byte of the reply.
///
/// It owns a C handle, and is unchecked because other threads only pass it to the event thread.
final class Transfer: @unchecked Sendable {
  /// How much of a streamed reply may wait for its reader before the socket is left unread.
  static let streamBuffer: Int = 1 << 20

  let request: PreparedRequest
  let inbox: Inbox
  let origin: Origin
  let bufferLimit: Int?
  /// Why an earlier transfer of the same request failed.
  private let stale: StaleConnection?
  private let created: Instant = .now

  @exclusivity(unchecked) private(set) var easy: Easy?
  @exclusivity(unchecked) private(set) var sockets: Sockets?
  @exclusivity(unchecked) private var shape: HandlePool.Shape?
  private(set) var successor: Transfer?
  @exclusivity(unchecked) private var completion: CurlTransport.Completion?
  @exclusivity(unchecked) private var reader: UnsafeContinuation<Data?, any Error>?
  @exclusivity(unchecked) private var outcome: Result<Void, any Error>?
  private var admitted: Instant = .never
  private var firstByte: Instant?
  private var lastProgress: Instant = .never

  // The callbacks' state.
  @exclusivity(unchecked) var parser = HeadParser()
  @exclusivity(unchecked) var body = Data()
  @exclusivity(unchecked) var upload: Upload?
  var bytesGiven: Int64 = 0
  /// How often libcurl has been let write the request. Its error codes do not tell.
  var sendCount: Int = 0
  /// Names the connection that the request was last written to.
  var localPort: Int = 0
  /// Past a server's HTTP/2 stream limit libcurl queues a transfer without telling, and that wait is no
  /// stall. It is known to be over when the transfer opens a socket or is about to be written.
  var mayBeQueued: Bool = false
  var isKnownToMultiplex: Bool = false
  var pauses: Int32 = 0
  /// Why a callback stopped the transfer. libcurl keeps only that one did, and at times not even that.
  @exclusivity(unchecked) var fault: (any Error)?
  /// `errno` from the last failure to make a socket.
  var socketFailure: Int32?

  init(_ request: PreparedRequest, after stale: StaleConnection? = nil, inbox: Inbox) {
    self.request = request
    self.stale = stale
    self.inbox = inbox
    (origin, bufferLimit) = (request.address.origin, request.bufferLimit)
  }

  var isOnFreshConnection: Bool { stale != nil }
  var hasConnected: Bool { sendCount > 0 }
  var hasEnded: Bool { outcome != nil }

  /// A reader that is slow is not a server that has stalled.
  var deadline: Instant { hasEnded || pauses & CURLPAUSE_RECV != 0 ? .never : lastProgress + request.timeout }

  /// Returns `false` if the transfer was cancelled before this arrived.
  func begin(_ completion: @escaping CurlTransport.Completion) -> Bool {
    if hasEnded { completion(.failure(CancellationError()), request) } else { self.completion = completion }
    return !hasEnded
  }

  /// Hands the caller over to a transfer of the same request on a new connection.
  func makeSuccessor(after stale: StaleConnection) -> Transfer? {
    guard let completion = completion.take() else { return nil }
    successor = Transfer(request, after: stale, inbox: inbox)
    successor?.completion = completion
    return successor
  }

  func startClock() {
    admitted = .now
    lastProgress = admitted
  }

  func noteProgress(isReply: Bool) {
    lastProgress = .now
    if isReply, firstByte == nil { firstByte = lastProgress }
  }

  func attach(to multi: Multi, settings: CurlSettings, usingStreamPool: Bool) throws {
    if request.inlineBody == nil { upload = request.body.map(Upload.init) }
    shape = HandlePool.Shape(self)
    let easy = try shape.flatMap { multi.handles.take($0) } ?? newHandle(on: multi, settings: settings)
    if usingStreamPool { try easy.set(CURLOPT_SHARE, pointer: multi.streamPool) }
    try easy.describe(request)
    easy.transfer = self
    sockets = multi.sockets
    try require(curl_multi_add_handle(multi.handle, easy.handle))
    self.easy = easy
  }

  private func newHandle(on multi: Multi, settings: CurlSettings) throws -> Easy {
    let easy = try Easy()
    try easy.configure(with: settings, for: origin, on: multi)
    try Self.installCallbacks(on: easy, sockets: multi.sockets)
    if isOnFreshConnection { try easy.set(CURLOPT_FRESH_CONNECT, 1) }
    return easy
  }

  func end(with failure: (any Error)?, on multi: Multi) {
    guard !hasEnded else { return }
    outcome = failure.map { .failure(markedIfSent($0)) } ?? .success(())
    if failure != nil, parser.isDone, let head = parser.head {
      request.call?.noteUnreadReply(status: head.statusCode, headers: head.headers)
    }
    let reply = failure == nil && completion != nil ? makeReply() : nil
    // libcurl 7 sends an HTTP/2 stream's reset only when the connection is next used, and the server works
    // on until then. This closes the connection instead, unless other streams are using it.
    if failure != nil, hasConnected { try? easy?.set(CURLOPT_FORBID_REUSE, 1) }
    if let easy = easy.take() {
      curl_multi_remove_handle(multi.handle, easy.handle)
      easy.transfer = nil
      if failure == nil, let shape { multi.handles.keep(easy, for: shape) }
    }
    upload?.stop()
    (upload, sockets) = (nil, nil)
    if failure is CancellationError { body = Data() }
    if case .failure(let error) = outcome { completion.take()?(.failure(error), request) }
    if let reply = consume reply { completion.take()?(.success(consume reply), request) }
    answerReader()
  }

  /// Hands over the reply to a streamed request, with its body still to come.
  func answerCaller() {
    if let reply = makeReply() { completion.take()?(.success(reply), request) }
  }

  private func makeReply() -> Reply? {
    guard let head = parser.head else { return nil }
    var metrics = easy?.metrics ?? Metrics()
    metrics.httpVersion = head.version
    metrics.queue = admitted - created
    metrics.firstByte = (firstByte ?? admitted) - admitted
    metrics.total = lastProgress - admitted
    let whole = ByteStream(bufferLimit == nil ? Data() : takeBody())
    return Reply(statusCode: head.statusCode, headers: head.headers, body: whole, metrics: metrics)
  }

  func read(for reader: UnsafeContinuation<Data?, any Error>) {
    guard self.reader == nil else {
      return reader.resume(
        throwing: NetworkError(kind: .invalidRequest, reason: "a stream has only one reader", wasSent: true))
    }
    self.reader = reader
    answerReader()
  }

  /// What arrived before a failure is read before the failure.
  func answerReader() {
    guard reader != nil else { return }
    if !body.isEmpty {
      reader.take()?.resume(returning: takeBody())
    } else if let outcome {
      reader.take()?.resume(with: outcome.map { nil })
    }
  }

  func write(_ chunk: Data?, from writer: UnsafeContinuation<Bool, Never>) {
    guard upload != nil else { return writer.resume(returning: false) }
    upload?.offer(chunk, from: writer)
  }

  /// Lets libcurl try both directions again; one that is still blocked pauses itself anew.
  func unpause() -> (any Error)? {
    guard pauses != 0, let easy else { return nil }
    pauses = 0
    lastProgress = .now
    // The callbacks run inside this call, and libcurl 7 would forget that one of them failed.
    let result = curl_easy_pause(easy.handle, CURLPAUSE_CONT)
    return result == CURLE_OK ? fault : failure(for: result)
  }

  private func takeBody() -> Data {
    defer { body = Data() }
    return body
  }

  private func markedIfSent(_ error: any Error) -> any Error {
    guard var known = error as? NetworkError else { return error }
    known.wasSent = sendCount > 0 || stale?.wasSent == true
    return known.about(request.description)
  }
}

extension Transfer: Hashable {
  static func == (lhs: Transfer, rhs: Transfer) -> Bool { lhs === rhs }
  func hash(into hasher: inout Hasher) { hasher.combine(ObjectIdentifier(self)) }
}

/// A pooled connection turned out to be dead, and the request is safe to send on a new one.
struct StaleConnection: Error {
  let wasSent: Bool
}
