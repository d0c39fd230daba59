/// Compresses a request's body, once for all its attempts and before any hook that may sign its bytes.
final class CompressionStep: Step {
  /// A caller who has set one of these has described the bytes that are to be sent.
  private static let describingBytes: [String] = [
    "Content-Encoding", "Content-Range", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest",
  ]

  private let compressesByDefault: Bool

  init(settings: SessionConfiguration) { compressesByDefault = settings.compressesBody }

  func isOn(for exchange: Exchange) -> Bool {
    // Another server, such as a store behind a presigned URL, might keep the gzip as the content.
    exchange.call.request.compressesBody ?? (compressesByDefault && exchange.isAtCredentialOrigin)
  }

  func handle(_ exchange: Exchange) throws -> Action {
    let request = exchange.request
    guard let body = request.body, body.length != 0, exchange.call.request.resumableFile == nil,
      Self.describingBytes.allSatisfy({ request.headers[$0] == nil })
    else { return .proceed(exchange) }
    // A wrong length would go unnoticed afterwards.
    try request.check()
    return .wait { _ in
      var compressed = exchange
      compressed.request.body = try await body.gzipped()
      compressed.request.headers["Content-Encoding"] = "gzip"
      compressed.request.headers["Content-Length"] = nil
      return .proceed(compressed)
    }
  }
}
