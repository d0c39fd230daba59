import Foundation

/// Transfers are recorded before they join the queue, so that those still waiting survive the process too.
extension Session {
  func upload(_ order: Order, in log: TransferLog) -> NetworkPromise {
    run(order, isContinued: false, claiming: { try log.beginUpload(encoder.storable(order.request)) }) {
      _, pipeline in
      TypedResponse(body: (), response: try await self.response(to: order, through: pipeline))
    } result: {
      $0.response
    }
  }

  func download(_ order: Order, to destination: URL?, in log: TransferLog) -> Promise<TypedResponse<URL>> {
    func claim() throws -> TransferClaim {
      try log.beginDownload(
        encoder.storable(order.request), from: encoder.url(of: order.request), to: destination)
    }
    return run(order, isContinued: false, claiming: claim) { transfer, pipeline in
      try await self.save(order, to: transfer.destination, through: pipeline)
    } result: {
      $0
    }
  }

  func continueTransfer(_ id: UUID, as order: Order) -> Promise<TypedResponse<URL?>> {
    func claim() throws -> TransferClaim {
      guard let claim = try transfers?.claim(id) else {
        throw NetworkError(kind: .invalidRequest, reason: "the transfer is running, or is no longer recorded")
      }
      return claim
    }
    return run(order, isContinued: true, claiming: claim) { transfer, pipeline -> TypedResponse<URL?> in
      guard let destination = transfer.destination else {
        let response = try await self.response(to: order, through: pipeline)
        try StatusValidator.success.validate(response)
        return TypedResponse(body: nil, response: response)
      }
      let saved = try await self.save(order, to: destination, through: pipeline)
      return TypedResponse(body: saved.body, response: saved.response)
    } result: {
      $0
    }
  }

  /// The record is brought up to date before the caller hears the outcome. If that fails the outcome still
  /// stands, and the transfer is offered again.
  private func run<Body, Value>(
    _ order: Order, isContinued: Bool, claiming makeClaim: () throws -> TransferClaim,
    work: @escaping @Sendable (UnfinishedTransfer, Pipeline) async throws -> TypedResponse<Body>,
    result: @escaping @Sendable (TypedResponse<Body>) -> Value
  ) -> Promise<Value> {
    let claim: TransferClaim
    do {
      claim = try makeClaim()
    } catch {
      let error = error.about(encoder.subject(of: order.request))
      pipeline.report(error)
      return Promise(error: error)
    }
    let promise: Promise<Value> = enqueue(order) { pipeline in
      let refresh = RefreshWitness()
      do {
        let reply = try await RefreshWitness.$current.withValue(refresh) {
          try await work(claim.transfer, pipeline)
        }
        try? claim.end(TransferClaim.Ending(after: reply.response))
        return result(reply)
      } catch {
        // A failed refresh says nothing about the transfer, which can go on once the user has signed in.
        let ending: TransferClaim.Ending =
          refresh.sawFailure ? .interrupted : .init(after: error, isContinued: isContinued)
        try? claim.end(Task.isCancelled ? .cancelled : ending)
        // The download may have made its folder again after the cancellation removed it.
        if Task.isCancelled { claim.removeOwnFolder() }
        throw error
      }
    }
    // Handlers of a cancelled promise run later, which a process that is about to exit cannot wait for.
    promise.onCancel { try? claim.end(.cancelled) }
    promise.onSettle { error in
      if let error { try? claim.end(TransferClaim.Ending(after: error, isContinued: isContinued)) }
    }
    return promise
  }
}

extension Order {
  /// A mocked request must not reach a real server later, and a streamed body cannot be read again.
  var isRecordable: Bool {
    if case .stream = request.body?.content { false } else { mock == nil }
  }
}

extension TransferClaim.Ending {
  private static let passing: Set<NetworkError.Kind> = [
    .unreachable, .timedOut, .connectionLost, .tls, .invalidResponse, .storage,
  ]

  /// A status means what it means to the offline queue.
  fileprivate init(after response: Response) {
    switch Verdict(response) {
    case .delivered: self = .finished
    case .refused: self = .abandoned
    case .tryLater: self = .interrupted
    }
  }

  fileprivate init(after error: any Error, isContinued: Bool) {
    switch error {
    case is CancellationError: self = .cancelled
    case let error as NetworkError:
      let mayPass = Self.passing.contains(error.kind) || error.response.map(Self.init) == .interrupted
      self = mayPass ? .interrupted : .abandoned
    // A precondition or validator is not recorded, so a later launch would go ahead despite its refusal.
    default: self = isContinued ? .interrupted : .abandoned
    }
  }
}
