import CMalibuCurl
import Foundation
import MalibuCore

extension Easy {
  /// Sets what every transfer of a client has in common.
  func configure(with settings: CurlSettings, for origin: Origin, on multi: Multi) throws {
    if settings.httpVersion == .http3 { try Library.requireHTTP3() }
    try set(CURLOPT_PROTOCOLS_STR, "http,https")
    try set(CURLOPT_PATH_AS_IS, 1)
    try set(CURLOPT_NOSIGNAL, 1)
    try set(CURLOPT_TCP_KEEPALIVE, 1)
    try set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1)
    // Otherwise ending a transfer blocks the event thread until its name lookup returns.
    try set(CURLOPT_QUICK_EXIT, 1)
    // The engine keeps the deadline; libcurl's default would end a longer one at 300 seconds.
    try set(CURLOPT_CONNECTTIMEOUT, 86_400)
    // Otherwise an old connection's successor would get its address, which libcurl keeps for a minute.
    if settings.maxConnectionAge < 60 {
      try set(CURLOPT_DNS_CACHE_TIMEOUT, Int(max(0, settings.maxConnectionAge)))
    }
    // An HTTP proxy that forwards the request would be spoken to in HTTP/1.1.
    if settings.speaksCleartextHTTP2(to: origin) { try set(CURLOPT_HTTPPROXYTUNNEL, 1) }
    if settings.decodesBrotliAndZstd { try set(CURLOPT_ACCEPT_ENCODING, "") }
    if origin.isSecure { try set(CURLOPT_SHARE, pointer: multi.share) }
    try multi.tls.apply(to: self, for: origin)
    try multi.routing.apply(to: self, for: origin, tls: multi.tls)
  }

  /// The engine keeps the deadline. libcurl is given a slightly later one, because it shares that time out among a
  /// host's addresses, and so gets past one that is silent. It is given none if it may count time in its queue.
  func limitConnecting(to seconds: TimeInterval, mayBeQueued: Bool) throws {
    guard seconds > 0 else {
      throw NetworkError(
        kind: .invalidRequest, reason: "connectTimeout is \(seconds), not a positive number of seconds")
    }
    try set(
      CURLOPT_CONNECTTIMEOUT_MS,
      Int((min(mayBeQueued ? .infinity : seconds * 1.1, 86_400) * 1000).rounded(.up)))
  }

  /// Has libcurl try QUIC first, and TCP if that fails or is slow. QUIC passes no proxy or Unix socket.
  func offerHTTP3() throws {
    guard detour == nil else { return }
    try set(CURLOPT_HTTP_VERSION, Int(CURL_HTTP_VERSION_3))
    // With GnuTLS 3.7, a QUIC handshake that resumes a session can fail before it is sent, and TCP then takes over.
    if Library.usesGnuTLS { try set(CURLOPT_SSL_SESSIONID_CACHE, 0) }
    offersHTTP3 = true
  }

  /// Has libcurl stop once it has a byte stream to the server.
  func connectOnly() throws {
    try set(CURLOPT_CONNECT_ONLY, 1)
    try set(CURLOPT_HTTPPROXYTUNNEL, 1)
    try set(CURLOPT_BUFFERSIZE, 16 << 10)
  }

  /// Sets the method, URL, headers and the way in which the body is given.
  func describe(_ request: PreparedRequest) throws {
    try request.address.withCString { try set(CURLOPT_URL, pointer: $0) }
    // A name with no value removes what libcurl would add; waiting for "100 Continue" can cost a second.
    var suppressed: [String] = []
    if request.method == .head {
      try set(CURLOPT_NOBODY, 1)
    } else if let body = request.inlineBody {
      suppressed = ["Content-Type", "Expect"]
      try set(CURLOPT_POSTFIELDSIZE_LARGE, size: Int64(body.count))
      try (body.isEmpty ? Data([0]) : body).withUnsafeBytes {
        try set(CURLOPT_COPYPOSTFIELDS, pointer: $0.baseAddress)
      }
    } else if let body = request.body {
      suppressed = ["Expect"]
      try set(CURLOPT_UPLOAD, 1)
      try set(CURLOPT_INFILESIZE_LARGE, size: body.length ?? -1)
      try set(CURLOPT_UPLOAD_BUFFERSIZE, 256 << 10)
    }
    if request.method != .head, request.method != .get || request.body != nil {
      try set(CURLOPT_CUSTOMREQUEST, request.method.rawValue)
    }
    if request.bufferLimit == nil { try set(CURLOPT_BUFFERSIZE, 256 << 10) }
    // The handle of such a request is never pooled, so no other request inherits this.
    if !request.letsLibcurlDecode { try set(CURLOPT_HTTP_CONTENT_DECODING, 0) }
    if let described, described.suppressed == suppressed,
      described.headers.isIdentical(to: request.headers)
        || described.headers.elementsEqual(request.headers, by: ==)
    {
      return
    }
    try removeHeaderLines()
    defer { described = (request.headers, suppressed) }
    for (name, value) in request.headers {
      // "Name;" is how libcurl spells an empty value.
      let line = value.utf8.allSatisfy(\.isBlank) ? name + ";" : name + ": " + value
      if ByteEscapes.apply(toHeader: name), let bytes = ByteEscapes.bytes(ifAnyIn: line) {
        try add(headerLine: bytes.map(CChar.init(truncatingIfNeeded:)) + [0])
        continue
      }
      // Among the others, this one would go through a tunnel to the server.
      try add(headerLine: line, isForProxy: name.equalsIgnoringCase("Proxy-Authorization"))
    }
    for name in suppressed where request.headers[name] == nil { try add(headerLine: name + ":") }
  }
}

extension PreparedRequest {
  /// The body, if it is small enough to leave in one write with the headers.
  var inlineBody: Data? {
    guard let body else { return method.expectsBody ? Data() : nil }
    return body.data.flatMap { $0.count <= 64 << 10 ? $0 : nil }
  }
}
