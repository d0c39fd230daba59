import Foundation

extension Session {
  /// The slot is free once the headers have arrived, since a stream may never end.
  func stream(_ order: Order) -> Promise<TypedResponse<ByteStream>> {
    enqueue(order) { pipeline in
      let opened: TypedResponse<ByteStream> = try await pipeline.stream(order)
      try await opened.requireSuccess()
      self.outbox.noteSuccess()
      // It stands for the stream among the promises that `cancelAllRequests` reaches.
      let reading: Promise<Void> = self.queue.makePromise()
      reading.onCancel { opened.body.close() }
      let body: ByteStream = opened.body.transformed { chunks in
        // Bytes that have already arrived would otherwise outlast the cancelling.
        guard reading.result == nil, !Task.isCancelled else { throw CancellationError() }
        return try await chunks.next()
      } onClose: {
        reading.resolve()
      }
      return TypedResponse(body: body, response: opened.response)
    }
  }

  func download(_ order: Order, to destination: URL?) -> Promise<TypedResponse<URL>> {
    if let transfers, order.isRecordable { return download(order, to: destination, in: transfers) }
    return enqueue(order) { try await self.save(order, to: destination, through: $0) }
  }

  func save(_ order: Order, to destination: URL?, through pipeline: Pipeline) async throws -> TypedResponse<
    URL
  > {
    let download: Download = Download(
      request: order.request, url: try self.encoder.url(of: order.request), destination: destination,
      progress: order.progress
    ) { request in
      var attempt: Order = order
      attempt.request = request
      return try await pipeline.stream(attempt)
    }
    let saved: TypedResponse<URL> = try await download.run()
    self.outbox.noteSuccess()
    return saved
  }
}
