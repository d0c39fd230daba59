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
    let reply = try await responder(to: request).send(request)
    // A body that fails here counts as a failed attempt, whichever transport it came from.
    guard let limit = reply.limitToCollect(for: request) else { return announce(reply, to: request) }
    return announce(try await reply.collected(limit: limit), to: request)
  }

  @inline(never)
  private func responder(to request: PreparedRequest) throws -> any Transport {
    try request.check()
    try Task.checkCancellation()
    logger.log(request)
    return try mocks?.answer(to: request).map(MockedTransport.init) ?? transport
  }

  @inline(never)
  private func announce(_ reply: consuming Reply, to request: PreparedRequest) -> Reply {
    if let size = request.body?.length {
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

private struct MockedTransport: Transport {
  let mock: Mock

  func send(_ request: PreparedRequest) async throws -> Reply { try await mock.reply(to: request) }
}
