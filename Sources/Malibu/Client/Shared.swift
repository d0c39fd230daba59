private let sharedClient: Locked<Networking<Request>> = {
  var configuration: SessionConfiguration = .default
  configuration.name = "shared"
  return Locked(Networking(sessionConfiguration: configuration))
}()

/// The client behind `Malibu.request(_:cachePolicy:)`. It needs no set-up, and can be replaced.
public var shared: Networking<Request> {
  get { sharedClient.value }
  set {
    // The old client is returned so that it is released outside the lock.
    _ = sharedClient.withLock { client in
      defer { client = newValue }
      return client
    }
  }
}

/// The encoders of every client that does not override them.
///
///     Malibu.parameterEncoders[.custom("application/xml")] = XMLBody()
public let parameterEncoders = ParameterEncoders()

/// The logger of every client that does not have its own. It is silent until its level is set.
public let logger = NetworkLogger()

/// Sends a request with the shared client.
@discardableResult
public func request(_ request: Request, cachePolicy: CachePolicy? = nil) -> NetworkPromise {
  shared.request(request, cachePolicy: cachePolicy)
}
