/// Checks and logs each try and hop on its way to the transport, and records on the reply what it answers.
final class AttemptStep: Step {
  private let logger: NetworkLogger
  private let delegate: WeakDelegate?

  init(logger: NetworkLogger, delegate: WeakDelegate?) {
    self.logger = logger
    self.delegate = delegate
  }

  func handle(_ exchange: Exchange) throws -> Action {
    try exchange.request.check()
    guard logger.level >= .info || delegate != nil else {
      return .proceed(exchange) { try AttemptStep.receive($0, to: $1) }
    }
    return .wait { [logger, delegate] next in
      try Task.checkCancellation()
      logger.log(exchange.request)
      let reply = try await next.run(.proceed(exchange, then: AttemptStep.receive))
      logger.log(reply, to: exchange.request)
      delegate?.value?.didCollect(reply.metrics, for: exchange.request)
      return .reply(reply)
    }
  }

  @Sendable private static func receive(_ result: consuming Result<Reply, any Error>, to exchange: Exchange)
    throws
    -> Action
  {
    var reply = try (consume result).get()
    let call = exchange.call
    // A body that fails here counts as a failed attempt, whichever transport it came from.
    if let limit = call.bufferLimit, !reply.isCollected(within: limit) {
      return .wait { [reply] _ in try receive(.success(await reply.collected(limit: limit)), to: exchange) }
    }
    if let size = exchange.request.body?.length { call.progress?.reportIfSilent(.upload, size: size) }
    (reply.request, reply.signature) = (exchange.request, exchange.signature)
    reply.metrics.queue += call.wait
    reply.metrics.attempts = exchange.attempt
    return .reply(reply)
  }
}
