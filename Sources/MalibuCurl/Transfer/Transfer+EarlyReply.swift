import CMalibuCurl
import Foundation
import MalibuCore

/// A server may answer before it has read the request's body (RFC 9112 §9.5). libcurl keeps such a reply back
/// while the body's source is idle, and drops it if a write fails first.
extension Transfer {
  enum EarlyReply {
    case pending
    /// The caller has a successful reply. The server may still want the body, so that goes on.
    case answered
    case ended(failure: (any Error)?)
  }

  /// How long the body's source must be idle before a whole reply stops waiting for it.
  private static let idleTime: TimeInterval = 0.25

  /// Only libcurl's log shows the bytes that end a chunked body.
  func watchEarlyReply(_ head: HeadParser.Head) {
    guard let upload, !upload.isFinished, bytesGiven != request.body?.length else { return }
    earlyBody = ReplyReader(bodyOf: head)
    try? easy?.set(CURLOPT_VERBOSE, 1)
    scheduleReplyCheck()
  }

  func noteRawBody(_ bytes: UnsafeRawBufferPointer) {
    try? earlyBody?.read(bytes)
    _ = earlyBody?.takeBody()
  }

  func scheduleReplyCheck() {
    guard earlyBody != nil, pauses & CURLPAUSE_SEND != 0, nextReplyCheck == .never else { return }
    nextReplyCheck = .now + Self.idleTime
    inbox.post(.watch(self))
  }

  func checkForEarlyReply() -> EarlyReply {
    nextReplyCheck = .never
    guard pauses == CURLPAUSE_SEND, let head = parser.head, let earlyBody else { return .pending }
    if earlyBody.isWhole, !head.statusCode.isSuccessStatus {
      forbidReuse()
      return .ended(failure: nil)
    }
    if earlyBody.isWhole, secondsSinceProgress >= Self.idleTime {
      self.earlyBody = nil
      answerEarly()
      return .answered
    }
    // libcurl ends a transfer whose server has closed only once it is not paused. Pausing schedules the next check.
    return unpause(isProgress: false).map { .ended(failure: $0) } ?? .pending
  }

  /// Reads what the server sent before it reset the connection, and tells whether that makes a whole reply.
  func recoverEarlyReply() -> Bool {
    guard upload != nil, pauses & CURLPAUSE_RECV == 0 else { return false }
    let unread = connection?.takeUnreadBytes() ?? []
    var rest = unread[...]
    if firstByte == nil, unread.starts(with: "HTTP/1.".utf8) {
      while !parser.isDone, fault == nil, let end = rest.firstIndex(of: UInt8(ascii: "\n")) {
        _ = rest[...end].withUnsafeBytes { receive(line: $0) }
        rest = rest[(end + 1)...]
      }
      earlyBody = parser.head.map(ReplyReader.init(bodyOf:))
    }
    guard fault == nil, let head = parser.head, var reader = earlyBody else { return false }
    // libcurl may have been decompressing the body.
    guard rest.isEmpty || head.headers["Content-Encoding"] == nil else { return false }
    try? rest.withUnsafeBytes { try reader.read($0) }
    let isWhole = reader.isWhole || reader.endsAtClose && !head.isMultiplexed && head.statusCode >= 400
    guard isWhole, body.count + reader.body.count <= bufferLimit ?? .max else { return false }
    reader.body.withUnsafeBytes { body.append($0) }
    return true
  }
}
