import Foundation

/// Tells the client's observers of each try and hop.
///
/// The logger and the delegate get the same events, but in the call's own task: they see the caller's
/// task-local values, and are done before the caller goes on.
final class ObserverStep: Step {
  private let logger: NetworkLogger
  private let delegate: WeakDelegate?

  init(logger: NetworkLogger, delegate: WeakDelegate?) {
    self.logger = logger
    self.delegate = delegate
  }

  func handle(_ exchange: Exchange) throws -> Action {
    let runsUserCode = logger.level >= .info || delegate != nil
    guard runsUserCode || exchange.monitor != nil else { return .proceed(exchange) }
    // A request that is refused here is no attempt.
    try exchange.checkBeforeSending()
    guard runsUserCode else { return Self.send(exchange) }
    let observers: [any CallObserver] = [LoggingObserver(logger: logger), delegate ?? WeakDelegate()]
    return .wait { next in
      try Task.checkCancellation()
      for observer in observers { observer.observe(CallEvent(.attemptStarted, request: exchange.request)) }
      let reply = try await next.run(Self.send(exchange))
      var event = CallEvent(.attemptEnded, request: exchange.request, result: .success(reply))
      event.reply = reply
      for observer in observers { observer.observe(event) }
      return .reply(reply)
    }
  }

  private static func send(_ exchange: Exchange) -> Action {
    guard let number = exchange.monitor?.beginAttempt(exchange.request) else { return .proceed(exchange) }
    return .proceed(exchange) { result, sent in
      sent.monitor?.endAttempt(number, with: copy result)
      return .finish(result)
    }
  }
}

private struct LoggingObserver: CallObserver {
  let logger: NetworkLogger

  func observe(_ event: CallEvent) {
    guard let request = event.request else { return }
    if let reply = event.reply { logger.log(reply, to: request) } else { logger.log(request) }
  }
}

extension WeakDelegate: CallObserver {
  func observe(_ event: CallEvent) {
    if let metrics = event.metrics, let request = event.request { value?.didCollect(metrics, for: request) }
  }
}

extension Exchange {
  /// Tells the observers that the cache has given `reply`, if it has.
  func noteCacheHit(_ reply: Reply) -> Reply {
    if let monitor, reply.source != .network, reply.source != .mock {
      monitor.send(CallEvent(.cacheHit, result: .success(reply)))
    }
    return reply
  }

  func noteRetry(after result: Result<Reply, any Error>, delay: TimeInterval) {
    guard let monitor else { return }
    var event = CallEvent(.retryScheduled, result: result)
    event.delay = delay
    monitor.send(event)
  }

  /// This exchange for work that is not part of its call, which ``observed(_:)`` then reports as a call of its own.
  func withOwnMonitor() -> Exchange {
    var separate = self
    separate.monitor = monitor?.makeAnother()
    return separate
  }

  /// Reports `work` from its start to its end. The exchange's monitor must not have started.
  func observed(_ work: () async throws -> Reply) async throws -> Reply {
    guard let monitor else { return try await work() }
    monitor.start(CallDescription(call.request, origin: request.address.origin, trace: call.trace))
    do {
      let reply = try await work()
      monitor.finish(response: Response(reply, request: request))
      return reply
    } catch {
      monitor.finish(error: error)
      throw error
    }
  }
}
