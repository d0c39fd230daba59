/// One use of a user's interceptor or authenticator, for which it is the `next`.
///
/// User code may build a new reply, so what the steps below have said about theirs is carried across it. It may
/// also throw an error of its own, so theirs is noted on the call.
final class Interception: Transport {
  private struct Carried {
    var wasValidated: Bool = false
    var isPrivate: Bool = false
    var interim: Reply?
    var upgrade: Upgrade?
    /// Whether an earlier send of the call's request may have reached the server.
    var wasSent: Bool = false
  }

  private let exchange: Exchange
  private let next: Next
  private let makeExchange: (@Sendable (PreparedRequest) -> Exchange)?
  private let isPrivate: (@Sendable (Reply, _ sent: Exchange) -> Bool)?
  private let carried = Lock(Carried())

  /// - Parameters:
  ///   - exchange: What the interceptor is given.
  ///   - next: The steps below it.
  ///   - makeExchange: Gets each request that the interceptor sends, if there is more to do than to take it in.
  ///   - isPrivate: Says whether the interceptor's changes have made a reply one that no other call may get.
  init(
    of exchange: Exchange, next: Next, makeExchange: (@Sendable (PreparedRequest) -> Exchange)? = nil,
    isPrivate: (@Sendable (Reply, _ sent: Exchange) -> Bool)? = nil
  ) {
    self.exchange = exchange
    self.next = next
    self.makeExchange = makeExchange
    self.isPrivate = isPrivate
  }

  func run(_ interceptor: any Interceptor) async throws -> Reply {
    // The interceptor may have kept this object, which must not keep a connection open.
    defer { _ = self.carried.withLock { $0.upgrade.take() } }
    var reply: Reply
    exchange.call.forgetInterceptedFailure()
    do {
      reply = try await interceptor.intercept(exchange.request, next: self)
    } catch {
      // Refusing a cached reply is no reason to fail while a fresh one is still to come.
      guard var refused = self.carried.withLock({ $0.interim }) else { throw markedIfSent(error) }
      refused.rejection = error
      return refused
    }
    exchange.call.forgetInterceptedFailure()
    let carried = self.carried.value
    reply.wasValidated = carried.wasValidated
    reply.isInterim = carried.interim != nil
    if isPrivate != nil { reply.isPrivate = carried.isPrivate }
    if let upgrade = carried.upgrade { reply.body.upgrade = upgrade }
    return reply
  }

  func send(_ request: PreparedRequest) async throws -> Reply {
    let sent = makeExchange?(request) ?? exchange.replacingRequest(with: request)
    let reply: Reply
    exchange.call.forgetInterceptedFailure()
    do {
      reply = try await next.send(sent)
    } catch {
      let marked = markedIfSent(error)
      exchange.call.noteIntercepted(marked)
      guard mayBeCallsRequest(sent) else { throw error }
      if error.asNetworkError?.wasSent ?? true { carried.withLock { $0.wasSent = true } }
      throw marked
    }
    // A success for another path, with more sends to follow, was for something like a sign-in.
    let wasSent = mayBeCallsRequest(sent) && (sent.role == .own || !reply.statusCode.isSuccessStatus)
    let isPrivate = isPrivate?(reply, sent) ?? false
    carried.withLock { carried in
      if wasSent { carried.wasSent = true }
      if reply.wasValidated { carried.wasValidated = true }
      if reply.isInterim { carried.interim = reply }
      if isPrivate { carried.isPrivate = true }
      if let upgrade = reply.body.upgrade { carried.upgrade = upgrade }
    }
    // An interceptor below has refused the cached reply. This one must get the error, and not what was refused.
    if reply.isInterim, let refusal = reply.rejection { throw refusal }
    return reply
  }

  private func mayBeCallsRequest(_ sent: Exchange) -> Bool {
    sent.call.id == exchange.call.id && sent.role != .side
  }

  private func markedIfSent(_ error: any Error) -> any Error {
    carried.withLock { $0.wasSent } ? error.asSent : error
  }
}
