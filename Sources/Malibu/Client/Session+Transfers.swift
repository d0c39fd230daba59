import Foundation

extension Session {
  /// The slot is free once the headers have arrived, since a stream may never end.
  func stream(_ order: Order) -> Promise<TypedResponse<ByteStream>> {
    enqueue(order) { pipeline in
      let opened = try await pipeline.stream(order)
      try await opened.requireSuccess()
      self.outbox.noteSuccess()
      // It stands for the stream among the promises that `cancelAllRequests` reaches.
      let reading: Promise<Void> = self.queue.makePromise()
      reading.onCancel { opened.body.close() }
      var body = opened.body.transformed { chunks in
        // Bytes that have already arrived would otherwise outlast the cancelling.
        guard reading.result == nil, !Task.isCancelled else { throw CancellationError() }
        return try await chunks.next()
      } onClose: {
        reading.resolve()
      }
      body.charset = opened.response.headers.mediaType?.parameter("charset")
      return TypedResponse(body: body, response: opened.response)
    }
  }

  func download(_ order: Order, to destination: URL?) -> Promise<TypedResponse<URL>> {
    if let transfers, order.isRecordable { return download(order, to: destination, in: transfers) }
    return enqueue(order) { try await self.save(order, to: destination, through: $0) }
  }

  /// The retry policy is applied to the whole download, so that a body that is cut is tried again too, from
  /// where it stopped.
  func save(_ order: Order, to destination: URL?, through pipeline: Pipeline) async throws -> TypedResponse<
    URL
  > {
    let policy = order.request.retryPolicy ?? configuration.retryPolicy ?? RetryPolicy(count: 0)
    let isIdempotent = order.request.method.isIdempotent || order.request.idempotencyKey != nil
    let url = try encoder.url(of: order.request)
    let saved = try await Retrier(
      policy: policy, clock: configuration.clock, isIdempotent: isIdempotent
    ).run { _ in
      var refused: Response?
      let download = Download(
        request: order.request, url: url, destination: destination,
        maxSize: self.configuration.maxDownloadSize, progress: order.progress
      ) { response in
        refused = response
        try order.request.validate(response)
        refused = nil
      } open: { request in
        var attempt = order
        attempt.request = request
        attempt.request.retryPolicy = RetryPolicy(count: 0)
        return try await pipeline.stream(attempt)
      }
      do {
        return Retrier.Attempt(result: .success(try await download.run()))
      } catch {
        let failure = error as? NetworkError
        let isStatus = failure?.kind == .unacceptableStatusCode && failure?.isFromRefresh == false
        let answer = refused ?? (isStatus ? failure?.response : nil)
        return Retrier.Attempt(
          result: .failure(error), answer: answer.map { ($0.statusCode, $0.headers) },
          isRefused: refused != nil)
      }
    }
    outbox.noteSuccess()
    return saved
  }
}
