import Foundation

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

extension NetworkError {
  /// Whether the network failed, as opposed to the request, the reply or the server's certificate.
  package var isNetworkFailure: Bool { kind == .unreachable || kind == .timedOut || kind == .connectionLost }

  /// Whether the same request may succeed later, though not at once if a circuit is open.
  package var isTransient: Bool { isNetworkFailure || kind == .circuitOpen }

  /// Whether libcurl's message about a TLS handshake says that the peer closed or reset the connection.
  package static func describesCutHandshake(_ message: String) -> Bool {
    [
      "SSL_ERROR_SYSCALL", "SSL_ERROR_ZERO_RETURN", "unexpected eof", "Connection reset", "Broken pipe",
      "Recv failure", "Send failure", "closed abruptly", "error:00000000", "non-properly terminated",
    ].contains { message.contains($0) }
  }
}

extension Error {
  /// This error as the pipeline understands it. Middleware may well use URLSession, and mocks often throw
  /// its errors.
  package var asNetworkError: NetworkError? {
    guard let error = self as? URLError else { return self as? NetworkError }
    switch error.code {
    case .notConnectedToInternet, .cannotFindHost, .cannotConnectToHost, .dnsLookupFailed:
      return NetworkError(kind: .unreachable, underlyingError: error)
    case .timedOut: return NetworkError(kind: .timedOut, underlyingError: error)
    case .networkConnectionLost: return NetworkError(kind: .connectionLost, underlyingError: error)
    default: return nil
    }
  }

  /// This error for a request of which an earlier attempt or hop reached the server.
  package var asSent: any Error {
    guard var error = asNetworkError else { return self }
    error.wasSent = true
    return error
  }
}
