import Foundation

/// The part of a client that its requests hold on to. It takes each through middleware and the queue to
/// the pipeline.
final class Session: Sendable {
  let queue: RequestQueue
  let outbox: Outbox

  private let configuration: SessionConfiguration
  private let encoder: RequestEncoder
  private let transport: any Transport
  private let current: Locked<Pipeline>

  init(
    mode: NetworkingMode, configuration: SessionConfiguration, endpoint: EndpointType, hooks: Hooks,
    transport: (any Transport)?
  ) {
    self.configuration = configuration
    self.transport = transport ?? CurlTransport(configuration: configuration)
    encoder = RequestEncoder(configuration: configuration, endpoint: endpoint)
    queue = RequestQueue(mode: mode)
    current = Locked(
      Pipeline(configuration: configuration, hooks: hooks, encoder: encoder, transport: self.transport))
    let folders: Folders? = Folders(
      configuration: configuration, endpointType: endpoint.name, baseUrl: encoder.baseUrl)
    outbox = Outbox(configuration: configuration.offline, folder: folders?.data, clock: configuration.clock)
    outbox.attach(to: self)
  }

  var pipeline: Pipeline { current.value }
  var hooks: Hooks { pipeline.hooks }

  /// Requests in flight keep the pipeline that they started with.
  func changeHooks(_ change: (inout Hooks) -> Void) {
    // The old pipeline is returned so that the closures in it are released outside the lock.
    _ = current.withLock { pipeline in
      var hooks: Hooks = pipeline.hooks
      change(&hooks)
      defer {
        pipeline = Pipeline(
          configuration: configuration, hooks: hooks, encoder: encoder, transport: transport)
      }
      return pipeline
    }
  }

  func request(_ order: Order) -> NetworkPromise {
    guard order.request.storePolicy == .unspecified else {
      let promise: NetworkPromise = outbox.submit(order.request, mock: order.mock, to: self)
      promise.fail { self.pipeline.report($0) }
      return promise
    }
    return enqueue(order) { pipeline in
      let response: Response = try await pipeline.response(to: order)
      if response.isSuccess { self.outbox.noteSuccess() }
      return response
    }
  }

  /// Passes middleware, waits for a slot, and runs `work` in it with the pipeline as it is by then.
  func enqueue<Value>(_ order: Order, _ work: @escaping @Sendable (Pipeline) async throws -> Value)
    -> Promise<Value>
  {
    let promise: Promise<Value> = queue.makePromise()
    let pipeline: Pipeline = pipeline
    let line: @Sendable () -> Void = {
      self.queue.add(for: promise, startsInline: pipeline.runsNoUserCode(for: order)) {
        do {
          promise.resolve(try await work(self.pipeline))
        } catch {
          self.fail(promise, of: order, with: error)
        }
      }
    }
    guard let middleware: @Sendable (Promise<Void>) -> Void = pipeline.hooks.middleware else {
      line()
      return promise
    }
    let gate: Promise<Void> = Promise()
    gate.onSettle { error in
      guard let error else { return line() }
      Workers.run { self.fail(promise, of: order, with: error) }
    }
    promise.onCancel { gate.cancel() }
    middleware(gate)
    return promise
  }

  private func fail<Value>(_ promise: Promise<Value>, of order: Order, with error: any Error) {
    guard promise.result == nil else { return }
    let error: any Error = error.about(encoder.subject(of: order.request))
    // A request with a store policy is logged once it is known whether it was stored.
    if order.request.storePolicy == .unspecified { pipeline.report(error) }
    promise.reject(error)
  }
}

extension Session: Courier {
  func subject(of request: Request) -> String { encoder.subject(of: request) }

  func storable(_ request: Request) throws -> Request { try encoder.storable(request) }

  func send(_ request: Request, as role: CourierRole, within wrapper: @escaping CourierWrapper)
    -> NetworkPromise
  {
    var order: Order = Order(request: request, mock: role.mock as? Mock, isReplay: role.isReplay)
    if role.isReplay, let mocks: any MockSource = hooks.mocks, mocks.isEnabled {
      order.mock = order.mock ?? mocks.mock(for: request)
      guard order.mock != nil else {
        return Promise(error: NetworkError(kind: .unreachable, reason: "mocks are enabled and none matches"))
      }
    }
    return enqueue(order) { [order] pipeline in try await wrapper { try await pipeline.response(to: order) } }
  }
}
