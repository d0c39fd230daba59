/// Lets identical GETs that are in flight together share one exchange.
final class MergingInterceptor: Interceptor {
  private let flights = Locked<[String: Promise<Reply>]>([:])

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    guard request.method == .get, request.body == nil, let limit = request.options.bufferLimit,
      !request.options.isMocked
    else {
      let reply = try await next.send(request)
      // A GET that comes after a write must not get a reply from before it.
      if !request.method.isSafe { flights.withLock { $0 = [:] } }
      return reply
    }
    let key = "\(request.address.string) \(request.timeout) \(limit)\n\(request.headers)"
    while true {
      do {
        // Each caller has a link of its own, so the exchange is cancelled only when all of them are.
        var reply = try await share(of: request, key: key, next: next).value
        reply.request = request
        return reply
      } catch is CancellationError where !Task.isCancelled {
        // This caller joined just as the last of the others left.
        continue
      }
    }
  }

  private func share(of request: PreparedRequest, key: String, next: any Transport) -> Promise<Reply> {
    let own = Promise<Reply>()
    let flight = flights.withLock { flights in
      if let running = flights[key], running.result == nil { return running }
      flights[key] = own
      return own
    }
    let link = flight.then { $0 }
    guard flight === own else { return link }
    let task = Workers.startTask {
      do {
        own.resolve(try await next.send(request))
      } catch {
        // A transport's own cancellation must end the callers rather than have them try again.
        own.reject(
          error is CancellationError
            ? NetworkError(kind: .connectionLost, reason: "the shared request was cancelled") : error)
      }
      self.flights.withLock { if $0[key] === own { $0[key] = nil } }
    }
    own.onCancel { task.cancel() }
    return link
  }
}
