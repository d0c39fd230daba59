extension Networking {
  /// The server-sent events of `endpoint`. Nothing is sent until a loop reads them.
  ///
  /// Once connected, it reconnects with `Last-Event-ID` whenever the connection ends or times out, until the
  /// server answers 204. A request that is not idempotent, such as a POST, is sent only once.
  public func events(_ endpoint: Endpoint) -> EventStream {
    session.events(order(for: endpoint, isStreamed: true))
  }

  /// The server-sent events of any request.
  @_disfavoredOverload
  public func events(_ request: Request) -> EventStream {
    session.events(order(for: request, isStreamed: true))
  }
}

extension Session {
  fileprivate func events(_ order: Order) -> EventStream {
    EventStream(request: order.request, clock: configuration.clock) { request in
      self.stream(Order(request: request, mock: order.mock, progress: nil, isStreamed: true))
    } makeLifetime: {
      self.queue.makePromise()
    }
  }
}
