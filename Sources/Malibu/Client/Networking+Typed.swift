extension Networking {
  /// Sends a typed request and unpacks its answer. It needs a 2xx.
  @discardableResult
  public func load<Value>(_ typed: some TypedRequestConvertible<Value>, cachePolicy: CachePolicy? = nil)
    -> Promise<TypedResponse<Value>>
  {
    session.request(order(for: typed, cachePolicy: cachePolicy)).step { try typed.typedResponse(from: $0) }
  }
}
