import Foundation

/// The bottom of the pipeline: it logs each attempt, and has a mock or the transport answer it.
final class Wire: Transport {
  private let transport: any Transport
  private let logger: NetworkLogger
  private let delegate: WeakDelegate
  private let mocks: (any MockProviding)?

  init(transport: any Transport, logger: NetworkLogger, delegate: WeakDelegate, mocks: (any MockProviding)?) {
    self.transport = transport
    self.logger = logger
    self.delegate = delegate
    self.mocks = mocks
  }

  func send(_ request: PreparedRequest) async throws -> Reply {
    try request.check()
    try Task.checkCancellation()
    logger.log(request)
    var reply: Reply
    if let mock: Mock = try mocks?.answer(to: request) {
      reply = try await mock.reply(to: request)
    } else {
      reply = try await transport.send(request)
    }
    // A body that fails here counts as a failed attempt, whichever transport it came from.
    if let limit: Int = request.options.bufferLimit, (reply.body.whole?.count ?? .max) > limit {
      reply.body = ByteStream(try await reply.body.collect(limit: limit))
    }
    if let size: Int64 = request.body?.length {
      request.options.call?.progress?.reportIfSilent(.upload, size: size)
    }
    reply.request = request
    reply.metrics.queue += request.options.call?.wait ?? 0
    reply.metrics.attempts = request.options.attempt
    logger.log(reply, to: request)
    delegate.value?.didCollect(reply.metrics, for: request)
    return reply
  }
}
