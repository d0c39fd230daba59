extension Networking {
  /// Reads, writes and clears the client's cache by hand.
  public var cache: ResponseCache {
    ResponseCache(keeper: session.parts.cache) { [session] request in
      try session.pipeline.preview(Order(request: request))
    }
  }

  /// Each value that the cache policy gives for a typed request: a cached one if it has one, then the final one.
  ///
  /// Nothing is sent until the sequence is read, and leaving the loop cancels the request.
  public func updates<Value>(_ typed: some TypedRequestConvertible<Value>, cachePolicy: CachePolicy? = nil)
    -> Updates<Value>
  {
    let planned = order(for: typed, cachePolicy: cachePolicy)
    return Updates { [session] onInterim in
      var order = Order(request: planned.request, mock: planned.mock)
      order.onInterim = { response in
        // An entry from an older version of the model is no reason to fail, since a fresh one is coming.
        if let cached = try? typed.typedResponse(from: response, isFinal: false) {
          onInterim(cached)
        }
      }
      return session.request(order).step { try typed.typedResponse(from: $0) }
    }
  }
}

extension SessionConfiguration {
  func cacheKeeper(in folders: Folders?) -> CacheKeeper? {
    var cache = cache
    if usesPresetCache {
      cache =
        (isEphemeral ? nil : folders).map { DiskCache(in: $0.cache, maxSize: presetDiskCacheSize) }
        ?? MemoryCache()
    }
    // A certificate or a socket says who is asking, or who is asked, where no header or URL shows it.
    var scope = tls.clientCertificate?.file.path ?? ""
    if case .unixSocket(let socket) = proxy.route { scope += socket.path }
    return cache.map { CacheKeeper(cache: $0, scope: scope, clock: clock) }
  }
}
