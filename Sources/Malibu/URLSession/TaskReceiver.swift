import Foundation

/// Makes a ``Reply`` of one task's callbacks.
final class TaskReceiver: Sendable {
  private struct State {
    var unread = Data()
    var received: Int64 = 0
    /// The length to report progress against; `nil` until a reply's progress is wanted.
    var total: Int64??
    var reader: Promise<Void>?
  }

  let request: PreparedRequest
  /// Settles when nothing more will arrive. Failing it stops the task.
  let end = Promise<Void>()

  private let isPooled: Bool
  private let limit: Int
  private let head = Promise<Reply>()
  private let state = Locked(State())

  /// `limit` bounds the bytes that wait for the reader, since Foundation cannot hold a server back.
  init(_ request: PreparedRequest, isPooled: Bool, limit: Int) {
    self.request = request
    self.isPooled = isPooled
    self.limit = limit
    end.onSettle { [head, state] error in
      if let error { head.reject(error) }
      state.withLock { $0.reader.take() }?.resolve()
    }
  }

  /// Waits for the headers.
  func reply() async throws -> Reply {
    do {
      var reply = try await head.value
      reply.body = ByteStream(next: { try await self.read() }, close: { self.end.cancel() })
      return reply
    } catch {
      end.cancel()
      throw error
    }
  }

  func receive(_ response: URLResponse) {
    guard let response = response as? HTTPURLResponse, response.statusCode >= 200 else {
      return
    }
    let headers = Headers(response.allHeaderFields.map { ("\($0.key)", "\($0.value)") })
    if request.bufferLimit != nil, response.statusCode < 300 {
      let isKnown = response.expectedContentLength >= 0 && headers["Content-Encoding"] == nil
      state.withLock { $0.total = .some(isKnown ? response.expectedContentLength : nil) }
    }
    head.resolve(Reply(statusCode: response.statusCode, headers: headers))
  }

  func receive(_ data: Data) {
    let (fits, received, total) = state.withLock { state in
      let fits = state.unread.count + data.count <= limit
      if fits { state.unread.append(data) }
      state.received += Int64(data.count)
      return (fits, state.received, state.total)
    }
    guard fits else { return end.reject(overflow) }
    if let total {
      request.call?.progress?.report(TransferProgress(.download, completed: received, total: total))
    }
    state.withLock { $0.reader.take() }?.resolve()
  }

  func finish(with error: (any Error)?, response: URLResponse?) {
    if let error { return end.reject(NetworkError(foundation: error, isPooled: isPooled)) }
    if let response, head.result == nil { receive(response) }
    guard head.result != nil else {
      return end.reject(NetworkError(kind: .connectionLost, reason: "the connection closed before a reply"))
    }
    end.resolve()
  }

  private var overflow: NetworkError {
    guard request.bufferLimit == nil else { return .tooLarge(limit: limit) }
    return NetworkError(
      kind: .responseTooLarge,
      reason: "more than \(limit) bytes are unread, and URLSessionTransport cannot hold the server back")
  }

  /// What arrived before a failure is read before the failure.
  private func read() async throws -> Data? {
    while true {
      try Task.checkCancellation()
      let signal = Promise<Void>()
      state.withLock { $0.reader = signal }
      let hasEnded = end.result != nil
      let chunk = state.withLock { state in
        defer { state.unread = Data() }
        return state.unread
      }
      if !chunk.isEmpty { return chunk }
      try await (hasEnded ? end : signal).value
      if hasEnded { return nil }
    }
  }
}
