/// A server's answer as transports and interceptors see it. Its body may still be arriving.
public struct Reply: Sendable {
  /// The HTTP status.
  public var statusCode: Int

  /// The header fields as the server sent them.
  public var headers: Headers

  /// The decompressed body.
  public var body: ByteStream

  /// Where the reply came from.
  public var source: Response.Source

  /// What the exchange took.
  public var metrics: Metrics

  package var redirects: [Redirect] = []

  /// The request that this answers, as it reached the bottom of the pipeline.
  package var request: PreparedRequest?

  /// Creates a reply.
  public init(
    statusCode: Int, headers: Headers = [:], body: ByteStream = ByteStream(),
    source: Response.Source = .network,
    metrics: Metrics = Metrics()
  ) {
    self.statusCode = statusCode
    self.headers = headers
    self.body = body
    self.source = source
    self.metrics = metrics
  }
}
