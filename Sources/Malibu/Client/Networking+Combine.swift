#if canImport(Combine)
  @preconcurrency import Combine

  extension Networking {
    /// Sends the request for `endpoint` once for each subscriber. Cancelling the subscription cancels it.
    public func publisher(for endpoint: Endpoint) -> AnyPublisher<Response, any Error> {
      coldPublisher { self.request(endpoint) }
    }

    /// Loads `typed` once for each subscriber. Cancelling the subscription cancels it.
    @_disfavoredOverload
    public func publisher<Value>(for typed: some TypedRequestConvertible<Value>)
      -> AnyPublisher<TypedResponse<Value>, any Error>
    {
      coldPublisher { self.load(typed) }
    }
  }

  private func coldPublisher<Value>(_ start: @escaping () -> Promise<Value>) -> AnyPublisher<Value, any Error>
  {
    Deferred { () -> AnyPublisher<Value, any Error> in
      let promise = start()
      let future = Future { fulfil in
        // Combine does not mark this closure Sendable, though it may be called from any thread.
        nonisolated(unsafe) let fulfil = fulfil
        promise.always { fulfil($0) }
      }
      return future.handleEvents(receiveCancel: { promise.cancel() }).eraseToAnyPublisher()
    }.eraseToAnyPublisher()
  }
#endif
