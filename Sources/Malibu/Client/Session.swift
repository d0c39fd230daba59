import Foundation

/// The part of a client that its requests hold on to. It takes each through middleware and the queue to
/// the pipeline.
final class Session: Sendable {
  let configuration: SessionConfiguration
  let queue: RequestQueue
  let outbox: Outbox
  let encoder: RequestEncoder
  let parts: Pipeline.Parts
  /// Only under `.background`.
  let transfers: TransferLog?

  private let current: Locked<Pipeline>

  init(
    mode: NetworkingMode, configuration: SessionConfiguration, endpoint: EndpointType, hooks: Hooks,
    transport: (any Transport)?
  ) {
    self.configuration = configuration
    encoder = RequestEncoder(configuration: configuration, endpoint: endpoint)
    queue = RequestQueue(mode: mode, connectionsPerHost: configuration.maxConnectionsPerHost)
    let folders = Folders(
      configuration: configuration, endpointType: endpoint.name, baseUrl: encoder.baseUrl)
    let storesCookies = configuration.cookies.usesDisk && !configuration.isEphemeral
    let foundation: (any Transport)? = (transport as? URLSessionTransport)?.serving(configuration)
    parts = Pipeline.Parts(
      encoder: encoder, jar: CookieJar(in: storesCookies ? folders?.data : nil, clock: configuration.clock),
      cache: configuration.cacheKeeper(in: folders),
      transport: foundation ?? transport ?? CurlTransport(configuration: configuration))
    current = Locked(Pipeline(parts, hooks: hooks))
    transfers =
      configuration.recordsTransfers ? TransferLog(in: folders?.data, clock: configuration.clock) : nil
    outbox = Outbox(configuration: configuration.offline, folder: folders?.data, clock: configuration.clock)
    outbox.attach(to: self)
  }

  var pipeline: Pipeline { current.value }
  var hooks: Hooks { pipeline.hooks }

  /// Requests in flight keep the pipeline that they started with.
  func changeHooks(_ change: (inout Hooks) -> Void) {
    // The old pipeline is returned so that the closures in it are released outside the lock.
    _ = current.withLock { pipeline in
      var hooks = pipeline.hooks
      change(&hooks)
      defer { pipeline = Pipeline(parts, hooks: hooks) }
      return pipeline
    }
  }

  func request(_ order: Order) -> NetworkPromise {
    guard order.request.storePolicy == .unspecified else { return requestThroughOutbox(order) }
    if let transfers, order.isRecordable, order.request.sendsFiles { return upload(order, in: transfers) }
    return enqueue(order) { try await self.response(to: order, through: $0) }
  }

  func response(to order: Order, through pipeline: Pipeline) async throws -> Response {
    let response = try await pipeline.response(to: order)
    if response.isSuccess { outbox.noteSuccess() }
    return response
  }

  /// Passes middleware, waits for a slot, and runs `work` in it with the pipeline as it is by then.
  func enqueue<Value>(_ order: Order, _ work: @escaping @Sendable (Pipeline) async throws -> Value)
    -> Promise<Value>
  {
    let promise: Promise<Value> = queue.makePromise(progress: order.isInOutbox ? nil : order.progress)
    let pipeline = pipeline
    let line: @Sendable () -> Void = {
      do {
        try order.request.checkPreconditions()
      } catch {
        return self.fail(promise, of: order, with: error)
      }
      self.queue.add(order, for: promise, isPlain: pipeline.runsNoUserCode(for: order)) {
        do {
          let value = try await work(self.pipeline)
          await order.progress?.flush()
          promise.resolve(value)
        } catch {
          await order.progress?.flush()
          self.fail(promise, of: order, with: error)
        }
      }
    }
    guard !order.isRefresh, let middleware = pipeline.hooks.middleware
    else {
      line()
      return promise
    }
    let gate = Promise<Void>()
    gate.onSettle { error in
      guard let error else { return line() }
      Workers.run { self.fail(promise, of: order, with: error) }
    }
    promise.onCancel { gate.cancel() }
    middleware(gate)
    return promise
  }

  @inline(never)
  private func fail<Value>(_ promise: Promise<Value>, of order: Order, with error: any Error) {
    guard promise.result == nil else { return }
    let error = error.about(encoder.subject(of: order.request))
    // A request with a store policy is logged once it is known whether it was stored.
    if !order.isInOutbox { pipeline.report(error) }
    promise.reject(error)
  }
}
