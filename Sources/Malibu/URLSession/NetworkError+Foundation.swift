import Foundation

extension NetworkError {
  /// Translates a task's error. A pooled task may have been written to an old connection before it failed to
  /// open a new one, so only a task with a session of its own is ever known to be unsent.
  init(foundation error: any Error, isPooled: Bool) {
    let reason = error.localizedDescription
    let kind = Self.kind(of: (error as? URLError)?.code ?? .unknown, reason: reason)
    self.init(kind: kind, reason: reason, underlyingError: error, wasSent: isPooled || kind != .unreachable)
  }

  private static func kind(of code: URLError.Code, reason: String) -> Kind {
    func mentions(_ words: String...) -> Bool { words.contains { reason.contains($0) } }
    switch code {
    case .secureConnectionFailed where describesCutHandshake(reason),
      .unknown where mentions("SSL_connect") && describesCutHandshake(reason):
      return .unreachable
    case .cannotFindHost, .cannotConnectToHost, .dnsLookupFailed: return .unreachable
    case .timedOut: return .timedOut
    case .badURL: return .invalidRequest
    case .secureConnectionFailed, .serverCertificateUntrusted, .serverCertificateHasBadDate,
      .serverCertificateNotYetValid, .serverCertificateHasUnknownRoot, .clientCertificateRejected,
      .clientCertificateRequired:
      return .tls
    case .unsupportedURL, .cannotParseResponse, .cannotDecodeContentData, .cannotDecodeRawData:
      return .invalidResponse
    // On Linux most failures have no code of their own, only libcurl's message.
    case .unknown where mentions("certificate", "SSL_connect", "handshake"): return .tls
    case .unknown where mentions("Content-Length", "chunked-encoding", "unencoding"): return .invalidResponse
    default: return .connectionLost
    }
  }
}
