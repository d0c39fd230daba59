extension Session {
  func requestThroughOutbox(_ order: Order) -> NetworkPromise {
    let promise: NetworkPromise = queue.makePromise(progress: order.progress)
    do {
      try order.request.checkPreconditions()
      // Closures cannot be stored, so they are applied here, whichever way the reply comes.
      var plain = order.request
      (plain.preconditions, plain.validators) = ([], [])
      outbox.submit(plain, context: order, settling: promise, to: self)
    } catch {
      promise.reject(error)
    }
    promise.fail { self.pipeline.report($0) }
    guard !order.request.validators.isEmpty else { return promise }
    return promise.step { response in
      try order.request.validate(response)
      return response
    }
  }
}

extension Session: Courier {
  func subject(of request: Request) -> String { encoder.subject(of: request) }

  func storable(_ request: Request) throws -> Request { try encoder.storable(request) }

  func send(_ request: Request, as role: CourierRole, within wrapper: @escaping CourierWrapper)
    -> NetworkPromise
  {
    var order = role.context as? Order ?? Order(request: request)
    (order.request, order.isReplay) = (request, role.isReplay)
    if role.isReplay { order.mock = order.mock ?? hooks.mocks?.proposal(for: request) }
    return enqueue(order) { [order] pipeline in try await wrapper { try await pipeline.response(to: order) } }
  }
}
