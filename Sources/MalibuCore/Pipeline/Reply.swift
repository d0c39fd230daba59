import Foundation
import MalibuPromise

/// A server's answer as transports and interceptors see it. Its body may still be arriving.
public struct Reply: Sendable {
  @usableFromInline
  struct Fields: Sendable {
    @usableFromInline var statusCode: Int
    @usableFromInline var headers: Headers
    @usableFromInline var body: ByteStream
    @usableFromInline var source: Response.Source
    @usableFromInline var metrics: Metrics
    @usableFromInline var redirects: [Redirect] = []
    @usableFromInline var request: PreparedRequest?
  }

  @usableFromInline var box: Boxed<Fields>

  /// Creates a reply.
  public init(
    statusCode: Int, headers: Headers = [:], body: ByteStream = ByteStream(),
    source: Response.Source = .network,
    metrics: Metrics = Metrics()
  ) {
    box = Boxed(
      Fields(statusCode: statusCode, headers: headers, body: body, source: source, metrics: metrics))
  }

  /// The HTTP status.
  @inlinable
  public var statusCode: Int {
    get { box.value.statusCode }
    set { box.value.statusCode = newValue }
  }

  /// The header fields as the server sent them.
  @inlinable
  public var headers: Headers {
    get { box.value.headers }
    set { box.value.headers = newValue }
  }

  /// The decompressed body.
  @inlinable
  public var body: ByteStream {
    get { box.value.body }
    set { box.value.body = newValue }
  }

  /// Where the reply came from.
  @inlinable
  public var source: Response.Source {
    get { box.value.source }
    set { box.value.source = newValue }
  }

  /// What the exchange took.
  @inlinable
  public var metrics: Metrics {
    get { box.value.metrics }
    set { box.value.metrics = newValue }
  }

  /// The hops that led to it.
  @inlinable
  package var redirects: [Redirect] {
    get { box.value.redirects }
    set { box.value.redirects = newValue }
  }

  /// The request that this answers, as it reached the bottom of the pipeline.
  @inlinable
  package var request: PreparedRequest? {
    get { box.value.request }
    set { box.value.request = newValue }
  }
}

extension Reply {
  /// The request's limit, if its reply is to be in memory and is not yet known to be there within it.
  package func limitToCollect(for request: PreparedRequest) -> Int? {
    guard let limit = request.options.bufferLimit else { return nil }
    guard let whole = body.whole, whole.count <= limit else { return limit }
    return nil
  }

  /// This reply with its whole body in memory.
  package func collected(limit: Int) async throws -> Reply {
    var whole = self
    whole.body = ByteStream(try await body.collect(limit: limit))
    return whole
  }
}
