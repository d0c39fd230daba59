import CMalibuCurl
import Foundation
import MalibuCore

extension Transfer {
  var timeoutError: NetworkError {
    let stage = parser.head != nil ? "more of the body" : isConnecting ? "a connection" : "a reply"
    return NetworkError(kind: .timedOut, reason: "waited \(timeout) seconds for \(stage)")
  }

  var lostBeforeReply: NetworkError {
    NetworkError(kind: .connectionLost, reason: "the connection closed before the reply's headers were whole")
  }

  /// What libcurl's `result` means, or `nil` if the transfer succeeded.
  func failure(for result: CURLcode) -> (any Error)? {
    if let fault { return fault }
    if result != CURLE_OK, easy?.offersHTTP3 ?? false { connection?.hasFailed = true }
    guard result != CURLE_OK else { return parser.head == nil && channel == nil ? lostBeforeReply : nil }
    if result == CURLE_SEND_ERROR || result == CURLE_RECV_ERROR, recoverEarlyReply() { return nil }
    lookupFailed = result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY
    if case .refused(let error) = verdict { return error }
    if isUnprocessed { return refusal }
    // libcurl 7 has this code for a stream that a GOAWAY has left out, where no log is read to confirm it.
    if result == CURLE_HTTP2, parser.head == nil, request.method.isIdempotent, !isOnFreshConnection,
      hasConnected,
      upload == nil, stream == nil
    {
      return StaleConnection(wasSent: true)
    }
    // libcurl gives up after five more tries, which in a burst can all meet a connection that is full or closing.
    if sendCount > 5, parser.head == nil, !isOnFreshConnection {
      return StaleConnection(wasSent: true)
    }
    if let socketFailure, !hasConnected { return NetworkError.lacking("a socket", code: socketFailure) }
    if let refusedTunnel { return refusedTunnel }
    // libcurl would blame the host's name, or the file of certificates.
    if !hasConnected, let code = Sockets.shortage {
      return NetworkError.lacking("a connection", code: code)
    }
    // If both QUIC and TCP fail, libcurl reports only the former, and so a bad certificate as a closed port.
    if !hasConnected, !lookupFailed, result != CURLE_OPERATION_TIMEDOUT, easy?.offersHTTP3 ?? false {
      return StaleConnection(wasSent: false, needsTCP: true)
    }
    // libcurl wanted to send the body again because a pooled connection had died.
    if result == CURLE_SEND_FAIL_REWIND {
      return request.method.isIdempotent && !isOnFreshConnection
        ? StaleConnection(wasSent: true) : lostBeforeReply
    }
    // libcurl 7 has no code for this but "out of memory"; 100 is libcurl 8's CURLE_TOO_LARGE.
    if hasConnected, parser.head == nil, result == CURLE_OUT_OF_MEMORY || result.rawValue == 100 {
      return NetworkError(
        kind: .invalidResponse, reason: "the reply is not valid HTTP: a header line has 100 KiB or more")
    }
    let message = easy?.message(for: result) ?? ""
    let kind = kind(of: result, message: message)
    if kind == .tls, let flaw = easy?.tls?.flawInFiles(behind: result) {
      return NetworkError(kind: .tls, reason: flaw)
    }
    if result == CURLE_SSL_CERTPROBLEM, !Library.tlsBackend.hasPrefix("OpenSSL") {
      return NetworkError.clientCertificateUnsupported(detail: message)
    }
    let system = Int32(clamping: easy?.number(CURLINFO_OS_ERRNO) ?? 0)
    var cause = result == CURLE_COULDNT_CONNECT && system != 0 ? " (\(SystemError.text(system)))" : ""
    // libcurl 8 names the server's port even when it was the proxy's that did not answer.
    if result == CURLE_COULDNT_CONNECT, let detour = easy?.detour {
      cause += "; the route is through \(detour)"
    }
    // A failed attempt to reconnect says nothing about the attempt that was written.
    return kind == .unreachable && hasConnected
      ? lostBeforeReply : NetworkError(kind: kind, reason: message + cause)
  }

  /// The code and words that libcurl has for this differ from version to version.
  private var refusedTunnel: NetworkError? {
    guard !hasConnected, let status = easy?.number(CURLINFO_HTTP_CONNECTCODE), status >= 300 else {
      return nil
    }
    let hint = status == 401 || status == 407 ? "; its credential is missing or wrong" : ""
    return NetworkError(
      kind: .unreachable, reason: "the proxy refused the tunnel with status \(status)\(hint)")
  }

  private func kind(of result: CURLcode, message: String) -> NetworkError.Kind {
    switch result {
    case CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_RESOLVE_PROXY, CURLE_COULDNT_CONNECT, CURLE_PROXY,
      CURLE_QUIC_CONNECT_ERROR:
      return .unreachable
    case CURLE_OPERATION_TIMEDOUT:
      return .timedOut
    // A peer that hangs up has refused nothing. libcurl has only words to tell it from an alert.
    case CURLE_SSL_CONNECT_ERROR where NetworkError.describesCutHandshake(message):
      return .unreachable
    case CURLE_SSL_CONNECT_ERROR, CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE,
      CURLE_SSL_CERTPROBLEM,
      CURLE_SSL_CIPHER, CURLE_SSL_PINNEDPUBKEYNOTMATCH, CURLE_SSL_CLIENTCERT, CURLE_SSL_ISSUER_ERROR,
      CURLE_SSL_INVALIDCERTSTATUS, CURLE_SSL_CRL_BADFILE:
      return .tls
    // This is how libcurl 8 refuses a client certificate's key.
    case CURLE_BAD_FUNCTION_ARGUMENT where message.contains("private key"):
      return .tls
    case CURLE_RECV_ERROR, CURLE_SEND_ERROR:
      // One code covers a broken tunnel, a TLS alert, broken framing and a reset.
      guard hasConnected else { return .unreachable }
      if message.contains(" alert ") { return .tls }
      return message.contains("chunk") || message.contains("header") ? .invalidResponse : .connectionLost
    case CURLE_GOT_NOTHING, CURLE_PARTIAL_FILE, CURLE_HTTP2, CURLE_HTTP2_STREAM, CURLE_HTTP3:
      return .connectionLost
    default:
      return hasConnected ? .invalidResponse : .invalidRequest
    }
  }
}
