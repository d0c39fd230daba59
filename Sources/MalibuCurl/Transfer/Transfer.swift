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
  /// Whether its caller reads the body for as long as they like, as with an event feed.
  let isStream: Bool
  /// If set, the transfer only connects, and this gets the connection.
  let channel: Channel?
  /// Why an earlier transfer of the same request failed.
  private let stale: StaleConnection?
  private let created: Instant = .now

  @exclusivity(unchecked) private(set) var easy: Easy?
  @exclusivity(unchecked) private(set) var sockets: Sockets?
  @exclusivity(unchecked) private var shape: HandlePool.Shape?
  private var successor: Transfer?
  @exclusivity(unchecked) private var completion: CurlTransport.Completion?
  @exclusivity(unchecked) private var reader: UnsafeContinuation<Data?, any Error>?
  @exclusivity(unchecked) private var outcome: Result<Void, any Error>?
  private var admitted: Instant = .never
  private(set) var firstByte: Instant?
  private var lastProgress: Instant = .never
  /// Where a streamed reply's trailers go.
  private var trailers: Trailers?
  private(set) var connectTimeout: TimeInterval?
  /// `nil` unless it speaks HTTP/2 without TLS.
  private(set) var cleartextHTTP2: CleartextHTTP2?
  /// Whether an earlier transfer of the request found no connection with room for it.
  private var needsRoom: Bool = false
  private(set) var offersHTTP2: Bool = false
  private(set) var maxConnectionAge: TimeInterval = .infinity
  private(set) var presentsCertificate: Bool = false
  /// Whether it no longer counts against its host's limit.
  var isSetAside: Bool = false
  /// Whether the whole reply is the caller's, although the request's body is still being sent.
  private var isAnsweredEarly: Bool = false

  // The callbacks' state.
  @exclusivity(unchecked) var parser = HeadParser()
  @exclusivity(unchecked) var body = ReceivedBody()
  @exclusivity(unchecked) var upload: Upload?
  var bytesGiven: Int64 = 0
  /// How often libcurl has been let write the request. Its error codes do not tell.
  var sendCount: Int = 0
  /// The TCP connection that the request was last written to.
  @exclusivity(unchecked) var connection: Connection?
  /// Its HTTP/2 stream there, if libcurl's log has told.
  var stream: Int?
  var wasRefused: Bool = false
  /// Whether the server has reset its stream with HTTP_1_1_REQUIRED.
  var needsHTTP1: Bool = false
  var isLogged: Bool = false
  /// An HTTP/2 connection that was too old for it, and that other streams keep open.
  var expiredConnection: Connection?
  /// Follows the body of a reply that has begun before the request's has ended.
  @exclusivity(unchecked) var earlyBody: ReplyReader?
  var nextReplyCheck: Instant = .never
  var lookupFailed: Bool = false
  /// Past a server's HTTP/2 stream limit libcurl queues a transfer without telling, and that wait is no
  /// stall. It is known to be over when the transfer opens a socket or is about to be written.
  var mayBeQueued: Bool = false
  var isKnownToMultiplex: Bool = false
  var pauses: Int32 = 0
  /// Why a callback stopped the transfer. libcurl keeps only that one did, and at times not even that.
  @exclusivity(unchecked) var fault: (any Error)?
  /// `errno` from the last failure to make a socket.
  var socketFailure: Int32?
  /// Whether it has no connection at present, which can be so again after one has died.
  var isConnecting: Bool = true
  /// What the address policy has said of the addresses for the connection that is being made.
  var verdict: AddressVerdict?

  init(
    _ request: PreparedRequest, for channel: Channel? = nil, after stale: StaleConnection? = nil, inbox: Inbox
  ) {
    self.channel = channel
    self.request = request
    self.stale = stale
    self.inbox = inbox
    origin = request.address.origin
    bufferLimit = request.bufferLimit
    isStream = bufferLimit == nil && channel == nil && !(request.call?.isDownload ?? false)
  }

  var isOnFreshConnection: Bool { stale?.needsFreshConnection ?? false }
  private var wasSentBefore: Bool { stale?.wasSent ?? false }
  /// The transfer that the caller is waiting for now.
  var latest: Transfer { successor?.latest ?? self }
  var secondsSinceProgress: TimeInterval { .now - lastProgress }

  /// Whether the server has declared that it did not process the request (RFC 9113 §8.7).
  var isUnprocessed: Bool {
    guard sendCount == 1, parser.head == nil else { return false }
    guard let stream, let last = connection?.lastProcessedStream else { return wasRefused }
    return wasRefused || stream > last
  }

  var hasConnected: Bool { sendCount > 0 }
  var hasEnded: Bool { outcome != nil }

  /// Whether nothing is left for the caller to get, so that closing the reply must not cut the request's body.
  var hasOutlivedCaller: Bool { isAnsweredEarly && body.isEmpty }

  /// When the engine next has to look at it.
  var deadline: Instant { min(expiry, nextReplyCheck) }
  /// When it times out. A reader that is slow is not a server that has stalled.
  var expiry: Instant { hasEnded || pauses & CURLPAUSE_RECV != 0 ? .never : lastProgress + timeout }
  /// Nothing counts as progress while it is connecting, so that has this long in all.
  var timeout: TimeInterval { min(request.timeout, (isConnecting ? connectTimeout : nil) ?? .infinity) }

  /// Returns `false` if the transfer was cancelled before this arrived.
  func begin(_ completion: @escaping CurlTransport.Completion) -> Bool {
    if hasEnded { completion(.failure(CancellationError()), request) } else { self.completion = completion }
    return !hasEnded
  }

  /// Hands the caller over to a transfer of the same request on a new connection.
  func makeSuccessor(after stale: StaleConnection) -> Transfer? {
    guard let completion = completion.take() else { return nil }
    var cause = stale
    cause.wasSent = stale.wasSent || wasSentBefore
    cause.needsFreshConnection = stale.needsFreshConnection || isOnFreshConnection
    cause.needsTCP = stale.needsTCP || self.stale?.needsTCP ?? false
    cause.count = (self.stale?.count ?? 0) + (stale.lacksRoom ? 0 : 1)
    successor = Transfer(request, for: channel, after: cause, inbox: inbox)
    successor?.completion = completion
    successor?.needsRoom = stale.lacksRoom
    successor?.needsHTTP1 = needsHTTP1
    return successor
  }

  /// What to fail with if the server has not processed the request. A server that keeps refusing gets an end.
  var refusal: any Error {
    let isBodySpent = request.body?.isSpent ?? false
    guard stale?.count ?? 0 < 10, !isBodySpent else {
      return NetworkError(
        kind: .connectionLost, reason: "the server refused the request without processing it")
    }
    return StaleConnection(wasSent: false, needsFreshConnection: false)
  }

  /// The handle is then not kept either, since it would close the connection of every later request.
  func forbidReuse() {
    try? easy?.set(CURLOPT_FORBID_REUSE, 1)
    shape = nil
  }

  func setLogging(_ isOn: Bool) {
    isLogged = isOn
    try? easy?.set(CURLOPT_VERBOSE, isOn ? 1 : 0)
  }

  /// Makes sure that the transfer has at least this long, or its whole timeout if that is shorter.
  func extendDeadline(toAtLeast seconds: TimeInterval) {
    lastProgress = max(lastProgress, .now + min(0, seconds - timeout))
  }

  func startClock(connectTimeout: TimeInterval?) {
    // One that is not valid is reported when the transfer is attached.
    self.connectTimeout = connectTimeout.flatMap { $0 > 0 ? $0 : nil }
    admitted = .now
    lastProgress = admitted
  }

  /// The wait for another transfer's handshake is over, and is not held against this one's own.
  func noteHandshake(of first: Transfer) {
    lastProgress = .now
    if first.cleartextHTTP2 == .opening { needsRoom = false }
  }

  func noteProgress(isReply: Bool) {
    lastProgress = .now
    if isReply, firstByte == nil { firstByte = lastProgress }
  }

  /// libcurl is done with bytes once the socket has them, and a slow server can take long to read those.
  func noteBytesLeavingSocket() {
    guard request.body != nil, let connection, let output = connection.lastOutput else { return }
    // In HTTP/2 they may be another stream's, or the answer to a ping.
    let isOwn =
      connection.transfers.isEmpty || connection.isHTTP1
      || connection.transfers.count == 1 && malibu_unsent_bytes(connection.descriptor) > 0
    if isOwn { lastProgress = max(lastProgress, output) }
  }

  func attach(to multi: Multi, settings: CurlSettings, usingStreamPool: Bool) throws {
    if request.inlineBody == nil { upload = request.body.map(Upload.init) }
    offersHTTP2 = channel == nil && !needsHTTP1 && settings.offersHTTP2(to: origin)
    maxConnectionAge = settings.maxConnectionAge
    presentsCertificate = multi.tls.presentsCertificate(for: request)
    // A pool of its own keeps a channel out of the host's limit, and libcurl 7 looks through the whole pool
    // for each read and write.
    var pool = try channel == nil ? multi.retired.pool(for: origin) : ConnectionPool()
    if offersHTTP2, !origin.isSecure {
      cleartextHTTP2 = CleartextHTTP2(
        needsConnection: needsRoom || isOnFreshConnection || multi.sockets.counts[origin] == nil)
    }
    // Cleartext HTTP/2 decides whether to join by the open sockets, whichever pool has them.
    if pool == nil, cleartextHTTP2 == nil, !usingStreamPool {
      _ = multi.sockets.crawl.renewPool()
      pool = multi.sockets.crawl.pool
    }
    shape = pool == nil ? HandlePool.Shape(self) : nil
    let easy = try shape.flatMap { multi.handles.take($0) } ?? newHandle(on: multi, settings: settings)
    easy.pool = pool
    if let share = pool?.handle ?? (usingStreamPool ? multi.streamPool : nil) {
      try easy.set(CURLOPT_SHARE, pointer: share)
    }
    try easy.describe(request)
    if multi.failedLookups.contains(origin) { easy.bypassDNSCache() }
    if channel != nil { try easy.connectOnly() }
    try cleartextHTTP2?.apply(to: easy)
    if let seconds = settings.connectTimeout {
      try easy.limitConnecting(to: seconds, mayBeQueued: mayBeQueued)
    }
    easy.transfer = self
    sockets = multi.sockets
    try require(curl_multi_add_handle(multi.handle, easy.handle))
    self.easy = easy
  }

  private func newHandle(on multi: Multi, settings: CurlSettings) throws -> Easy {
    let easy = try Easy()
    try easy.configure(with: settings, for: origin, on: multi)
    if !offersHTTP2 { try easy.set(CURLOPT_HTTP_VERSION, Int(CURL_HTTP_VERSION_1_1)) }
    if offersHTTP2, settings.httpVersion == .http3, !(stale?.needsTCP ?? false) { try easy.offerHTTP3() }
    if presentsCertificate { try multi.tls.presentCertificate(on: easy) }
    easy.tls = multi.tls
    try Self.installCallbacks(on: easy, sockets: multi.sockets)
    if isOnFreshConnection { try easy.set(CURLOPT_FRESH_CONNECT, 1) }
    return easy
  }

  /// Gives the handle, still in the multi, if it has connected for a channel.
  func end(with failure: (any Error)?, on multi: Multi) -> Easy? {
    guard !hasEnded else { return nil }
    if failure != nil, isUnprocessed {
      sendCount = 0
      request.call?.uncountSend()
    }
    outcome = failure.map { .failure(markedIfSent($0)) } ?? .success(())
    if failure != nil, !isAnsweredEarly, let head = parser.head {
      request.noteUnreadReply(status: head.statusCode, headers: head.headers)
    }
    if failure == nil, let trailers, let fields = parser.trailers { trailers.fields.withLock { $0 = fields } }
    let bodySize = body.count
    let reply = failure == nil && completion != nil ? makeReply() : nil
    // libcurl 7 sends an HTTP/2 stream's reset only when the connection is next used, and the server works
    // on until then. This closes the connection instead, unless other streams are using it.
    if failure != nil, hasConnected || connection != nil { forbidReuse() }
    if lookupFailed { multi.failedLookups.insert(origin) }
    if hasConnected { multi.failedLookups.remove(origin) }
    connection?.idleSince = lastProgress
    nextReplyCheck = .never
    connection.take()?.remove(self)
    easy?.transfer = nil
    let connected = failure == nil && channel != nil ? easy.take() : nil
    if let easy = easy.take() {
      curl_multi_remove_handle(multi.handle, easy.handle)
      // Before libcurl 8.17 a handle keeps its count of re-sends, and gives up for good after five.
      if failure == nil, sendCount == 1, let shape {
        easy.expectBodies(ofSize: bodySize)
        multi.handles.keep(easy, for: shape)
      }
    }
    upload?.stop()
    upload = nil
    sockets = nil
    if failure is CancellationError { _ = body.take() }
    if case .failure(let error) = outcome { completion.take()?(.failure(error), request) }
    if let reply = consume reply { completion.take()?(.success(consume reply), request) }
    answerReader()
    return connected
  }

  /// Hands over the reply to a streamed request, with its body still to come.
  func answerCaller() {
    trailers = Trailers()
    if let reply = makeReply() { completion.take()?(.success(reply), request) }
  }

  /// Hands over a reply that is whole, and leaves the request's body to go on.
  func answerEarly() {
    isAnsweredEarly = true
    if let trailers, let fields = parser.trailers { trailers.fields.withLock { $0 = fields } }
    if completion != nil, let reply = makeReply() { completion.take()?(.success(reply), request) }
    answerReader()
  }

  /// For a channel, the reply has nothing but the metrics of connecting.
  private func makeReply() -> Reply? {
    var metrics = easy?.metrics ?? Metrics()
    metrics.queue = admitted - created
    metrics.firstByte = (firstByte ?? admitted) - admitted
    metrics.total = lastProgress - admitted
    guard let head = parser.head else { return channel == nil ? nil : Reply(statusCode: 0, metrics: metrics) }
    metrics.httpVersion = head.version
    let whole = ByteStream(bufferLimit == nil ? Data() : body.take())
    var reply = Reply(statusCode: head.statusCode, headers: head.headers, body: whole, metrics: metrics)
    if let trailers = trailers ?? parser.trailers.map(Trailers.init) { reply.sharedTrailers = trailers }
    return reply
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
      reader.take()?.resume(returning: body.take())
    } else if isAnsweredEarly {
      reader.take()?.resume(returning: nil)
    } else if let outcome {
      reader.take()?.resume(with: outcome.map { nil })
    }
  }

  func write(_ chunk: Data?, from writer: UnsafeContinuation<Bool, Never>) {
    guard upload != nil else { return writer.resume(returning: false) }
    upload?.offer(chunk, from: writer)
  }

  /// Lets libcurl try both directions again; one that is still blocked pauses itself anew.
  func unpause(isProgress: Bool = true) -> (any Error)? {
    guard pauses != 0, let easy else { return nil }
    pauses = 0
    if isProgress { lastProgress = .now }
    // The callbacks run inside this call, and libcurl 7 would forget that one of them failed.
    let result = curl_easy_pause(easy.handle, CURLPAUSE_CONT)
    return result == CURLE_OK ? fault : failure(for: result)
  }

  private func markedIfSent(_ error: any Error) -> any Error {
    guard var known = error as? NetworkError else { return error }
    known.wasSent = sendCount > 0 || wasSentBefore
    let named = known.about(request.description)
    guard let head = parser.head, !isAnsweredEarly else { return named }
    return named.leavingUnread(Reply(statusCode: head.statusCode, headers: head.headers), to: request)
  }
}

extension Transfer: Hashable {
  static func == (lhs: Transfer, rhs: Transfer) -> Bool { lhs === rhs }
  func hash(into hasher: inout Hasher) { hasher.combine(ObjectIdentifier(self)) }
}

/// A connection turned out to be dead or closing, and the request is safe to send again.
struct StaleConnection: Error {
  var wasSent: Bool
  var needsFreshConnection: Bool = true
  /// Whether HTTP/3 is not to be offered again.
  var needsTCP: Bool = false
  /// Whether the only fault is that no open connection could take the request. See ``CleartextHTTP2``.
  var lacksRoom: Bool = false
  /// How many transfers of the request have ended this way.
  var count: Int = 0
}
