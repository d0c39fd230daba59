import CMalibuCurl
import Foundation
import MalibuCore

extension Transfer {
  static func owner(of easy: UnsafeMutableRawPointer) -> Transfer? {
    unwrap(malibu_get_string(easy, CURLINFO_PRIVATE), as: Easy.self)?.transfer
  }

  /// The pointers are unretained: a handle is used only while its `Easy` lives.
  static func installCallbacks(on easy: Easy, sockets: Sockets) throws {
    let this = Unmanaged.passUnretained(easy).toOpaque()
    for option in Self.contextOptions { try easy.set(option, pointer: this) }
    try easy.set(CURLOPT_HEADERFUNCTION) { bytes, _, count, this in
      unwrap(this, as: Easy.self)?.transfer?.receive(line: UnsafeRawBufferPointer(start: bytes, count: count))
        ?? 0
    }
    try easy.set(CURLOPT_WRITEFUNCTION) { bytes, _, count, this in
      unwrap(this, as: Easy.self)?.transfer?.receive(
        chunk: UnsafeRawBufferPointer(start: bytes, count: count)) ?? 0
    }
    try easy.set(CURLOPT_READFUNCTION) { bytes, _, count, this in
      unwrap(this, as: Easy.self)?.transfer?.fill(UnsafeMutableRawBufferPointer(start: bytes, count: count))
        ?? 0
    }
    try easy.check(
      malibu_set_prereq_callback(easy.handle, CURLOPT_PREREQFUNCTION) { this, _, _, _, localPort in
        guard let transfer = unwrap(this, as: Easy.self)?.transfer else { return CURL_PREREQFUNC_ABORT }
        return transfer.maySend(from: Int(localPort)) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT
      }, CURLOPT_PREREQFUNCTION)
    try easy.check(
      malibu_set_lookup_callback(easy.handle, CURLOPT_RESOLVER_START_FUNCTION) { _, _, this in
        unwrap(this, as: Easy.self)?.transfer?.noteConnecting()
        return 0
      }, CURLOPT_RESOLVER_START_FUNCTION)
    try easy.check(
      malibu_set_open_callback(easy.handle, CURLOPT_OPENSOCKETFUNCTION) { this, _, address in
        address.flatMap { unwrap(this, as: Easy.self)?.transfer?.openSocket(for: $0) }
          ?? CURL_SOCKET_BAD
      }, CURLOPT_OPENSOCKETFUNCTION)
    try easy.check(
      malibu_set_debug_callback(easy.handle, CURLOPT_DEBUGFUNCTION) { _, kind, bytes, count, this in
        let transfer = unwrap(this, as: Easy.self)?.transfer
        let logged = UnsafeRawBufferPointer(start: bytes, count: count)
        if kind == CURLINFO_TEXT, let line = LogLine(logged) { transfer?.note(line) }
        if kind == CURLINFO_DATA_IN { transfer?.noteRawBody(logged) }
        return 0
      }, CURLOPT_DEBUGFUNCTION)
    // A connection outlives its transfer, so closing goes to the table rather than to this object.
    try easy.set(CURLOPT_CLOSESOCKETDATA, pointer: Unmanaged.passUnretained(sockets).toOpaque())
    try easy.check(
      malibu_set_close_callback(easy.handle, CURLOPT_CLOSESOCKETFUNCTION) { sockets, descriptor in
        unwrap(sockets, as: Sockets.self)?.forget(descriptor)
        return close(descriptor)
      }, CURLOPT_CLOSESOCKETFUNCTION)
  }

  private static let contextOptions: [CURLoption] = [
    CURLOPT_PRIVATE, CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA, CURLOPT_PREREQDATA,
    CURLOPT_OPENSOCKETDATA, CURLOPT_DEBUGDATA, CURLOPT_RESOLVER_START_DATA,
  ]

  /// libcurl asks before each write of the request, and writes it again, whatever the method, when a
  /// pooled connection dies before the reply. That is allowed only where it can do no harm.
  private func maySend(from localPort: Int) -> Bool {
    guard !isUnprocessed else {
      // libcurl has opened this connection for its own retry. If it were kept, the next try would count as a reuse,
      // on which a version before 8.19 cannot tell a refusal from a dead connection.
      if let next = sockets?.connection(at: localPort), !next.hasCarriedRequest { forbidReuse() }
      fault = refusal
      return false
    }
    let next = sockets?.connection(at: localPort)
    // libcurl 7 would take bytes that came while the connection was idle, such as a 408, for this reply.
    if sendCount == 0, !isOnFreshConnection, let next, next.isHTTP1, malibu_is_readable(next.descriptor) {
      fault = StaleConnection(wasSent: false)
      return false
    }
    if sendCount == 0, !isOnFreshConnection, let next, next.hasExpired(maxAge: maxConnectionAge) {
      leave(expired: next)
      return false
    }
    if !request.method.isIdempotent || upload != nil {
      if sendCount > 0 {
        let isRepeatable = request.method.isIdempotent && !isOnFreshConnection
        fault = isRepeatable ? StaleConnection(wasSent: true) : lostBeforeReply
        return false
      }
      // libcurl misses a recent close, or one that comes behind a TLS alert.
      if !isOnFreshConnection, let sockets, sockets.hasClosed(next) {
        fault = StaleConnection(wasSent: false)
        return false
      }
    }
    sendCount += 1
    request.call?.countSend()
    connection?.remove(self)
    connection = next
    stream = nil
    wasRefused = false
    if offersHTTP2, let next, !next.isHTTP1 { next.add(self) }
    let hasSecureProxy = easy?.hasSecureProxy ?? true
    let isCleartext = !origin.isSecure && !offersHTTP2 && !hasSecureProxy
    next?.noteRequest(keepingUnreadBytes: upload != nil && isCleartext)
    if upload != nil, origin.isSecure, !offersHTTP2, let easy, let next {
      malibu_read_before_failing_writes(easy.handle, next.descriptor)
    }
    if let easy, easy.offersHTTP3 { easy.forgetMessage() }
    mayBeQueued = false
    isConnecting = false
    verdict = nil
    noteProgress(isReply: false)
    return true
  }

  /// libcurl closes the connection as this transfer is stopped, unless other streams are on it.
  private func leave(expired connection: Connection) {
    forbidReuse()
    if !connection.transfers.isEmpty { expiredConnection = connection }
    fault = StaleConnection(wasSent: false, needsFreshConnection: expiredConnection == nil)
  }

  private func note(_ line: LogLine) {
    // On a reused connection, the line about the downgrade comes after the one about retrying.
    guard isLogged || line == .downgrading else { return }
    switch line {
    case .opened(let id): stream = id
    case .goAway(let last): connection?.lastProcessedStream = last
    case .refused:
      wasRefused = true
      isLogged = false
    case .retrying: isLogged = false
    case .downgrading:
      wasRefused = true
      needsHTTP1 = true
    }
  }

  private func fill(_ buffer: UnsafeMutableRawBufferPointer) -> Int {
    switch upload?.fill(buffer, for: self) ?? .end {
    case .bytes(let count):
      noteProgress(isReply: false)
      bytesGiven += Int64(count)
      request.call?.progress?.report(
        TransferProgress(.upload, completed: bytesGiven, total: request.body?.length))
      return count
    case .starved:
      pauses |= CURLPAUSE_SEND
      scheduleReplyCheck()
      return Int(CURL_READFUNC_PAUSE)
    case .end:
      return 0
    }
  }

  func receive(line: UnsafeRawBufferPointer) -> Int {
    noteProgress(isReply: true)
    let hadHead = parser.isDone
    do {
      try parser.read(line.bindMemory(to: UInt8.self))
      if !hadHead, parser.isDone, let head = parser.head { try receive(head) }
      return line.count
    } catch {
      fault = error
      return 0
    }
  }

  private func receive(_ head: HeadParser.Head) throws {
    if head.isMultiplexed, !isKnownToMultiplex { inbox.post(.multiplex(origin)) }
    if head.version.hasPrefix("HTTP/1") { connection?.noteHTTP1Reply(with: head.headers) }
    if isStream { inbox.post(.streamOpened(self)) }
    watchEarlyReply(head)
    // Something on the way may have framed this reply by its length, and left the rest for the next request.
    if head.hadTwoFramings { forbidReuse() }
    guard let limit = bufferLimit else { return answerCaller() }
    guard let length = head.contentLength, request.method != .head, head.statusCode != 304 else {
      return
    }
    guard length <= limit else { throw NetworkError.tooLarge(limit: limit) }
    body.expect(length: length)
  }

  private func receive(chunk: UnsafeRawBufferPointer) -> Int {
    if let limit = bufferLimit {
      guard body.count + chunk.count <= limit else {
        fault = NetworkError.tooLarge(limit: limit)
        return 0
      }
    } else if body.count >= Self.streamBuffer {
      pauses |= CURLPAUSE_RECV
      return Int(CURL_WRITEFUNC_PAUSE)
    }
    noteProgress(isReply: true)
    body.append(chunk)
    reportDownload()
    answerReader()
    return chunk.count
  }

  /// The body of a redirect or a refusal is not the one that the caller is waiting for. A streamed body's
  /// reader does its own counting.
  private func reportDownload() {
    guard bufferLimit != nil, let head = parser.head, head.statusCode < 300
    else { return }
    request.call?.progress?.report(
      TransferProgress(.download, completed: Int64(body.count), total: head.contentLength))
  }
}
