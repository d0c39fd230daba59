import CMalibuCurl

/// How a transfer gets to speak HTTP/2 without TLS.
///
/// In libcurl 7.88 a request with prior knowledge breaks any connection that it reuses. One without can join an
/// open HTTP/2 connection, but would speak HTTP/1.1 on a new one. So there each transfer may do only one of the
/// two, and one that finds nothing to join is replaced by one that opens.
enum CleartextHTTP2 {
  case joiningOrOpening, joining, opening

  init(needsConnection: Bool) {
    self = !Library.restartsCleartextHTTP2 ? .joiningOrOpening : needsConnection ? .opening : .joining
  }

  func apply(to easy: Easy) throws {
    if self != .joining { try easy.set(CURLOPT_HTTP_VERSION, Int(CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE)) }
    if self == .opening { try easy.set(CURLOPT_FRESH_CONNECT, 1) }
  }
}
