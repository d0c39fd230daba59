import Foundation

/// A transport that runs on Foundation's `URLSession`. It follows no redirects, and keeps no cookies or cache.
///
///     let api = Networking<Library>(
///       sessionConfiguration: settings, transport: URLSessionTransport(configuration: settings))
///
/// With a setting that it cannot honour, such as `tls`, each request fails unsent with `.invalidRequest`.
public struct URLSessionTransport: Transport {
  private let pool: FoundationSession
  private let limiter: OriginLimiter
  private let unreadLimit: Int
  private var refusal: NetworkError?

  /// Creates a transport with the limits in `configuration`.
  public init(configuration: SessionConfiguration = .default) {
    let connections = min(max(1, configuration.maxConnectionsPerHost), Int(Int32.max))
    pool = FoundationSession(connections: connections)
    limiter = OriginLimiter(perOrigin: connections)
    unreadLimit = configuration.maxResponseSize
    refusal = UnsupportedSetting.refusal(of: configuration)
  }

  /// This transport for a client with `configuration`, which need not be the one that it was created with.
  func serving(_ configuration: SessionConfiguration) -> URLSessionTransport {
    var copy = self
    copy.refusal = refusal ?? UnsupportedSetting.refusal(of: configuration)
    return copy
  }

  /// Sends `request` and returns its reply.
  public func send(_ request: PreparedRequest) async throws -> Reply {
    do {
      if let refusal { throw refusal }
      try request.check()
      guard request.method != .get || request.body == nil else {
        throw NetworkError(kind: .invalidRequest, reason: "URLSessionTransport cannot send a GET with a body")
      }
      guard !request.asksForUpgrade else {
        throw NetworkError(kind: .invalidRequest, reason: "URLSessionTransport cannot open a WebSocket")
      }
      // Foundation would hand it to the server.
      guard request.headers["Proxy-Authorization"] == nil else {
        throw NetworkError(
          kind: .invalidRequest, reason: "URLSessionTransport cannot send Proxy-Authorization")
      }
      guard request.decompresses else {
        throw NetworkError(
          kind: .invalidRequest, reason: "URLSessionTransport cannot honour decompresses = false")
      }
      let reply = try await open(request)
      guard let limit = request.bufferLimit else { return reply }
      do {
        return try await reply.collected(limit: limit)
      } catch {
        throw error.leavingUnread(reply, to: request)
      }
    } catch {
      throw error.about(request.description)
    }
  }

  private func open(_ request: PreparedRequest) async throws -> Reply {
    let file = try await SpooledBody(request.body)
    let permit = try await limiter.take(at: request.address.origin)
    // Foundation sends any request again when a pooled connection dies, and then hangs if it has a body.
    let isPooled = request.method.isIdempotent && request.body == nil
    let session = isPooled ? pool : FoundationSession(connections: 1)
    let receiver = TaskReceiver(request, isPooled: isPooled, limit: request.bufferLimit ?? unreadLimit)
    let task = session.start(receiver, uploading: file?.url)
    receiver.end.onSettle { error in
      if error != nil { task.cancel() }
      permit.resolve()
      withExtendedLifetime((session, file)) {}
    }
    return try await receiver.reply()
  }
}
