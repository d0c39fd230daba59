import CMalibuCrypto
import CMalibuCurl
import Foundation
import MalibuCore

/// The part of a client's configuration that concerns the wire.
package struct CurlSettings: Sendable {
  package var maxConnectionsPerHost: Int = 32
  package var maxConnectionAge: TimeInterval = 300
  package var tls = TLSConfiguration()
  package var proxy: ProxyConfiguration = .environment
  package var addressPolicy: AddressPolicy?
  package var connectTimeout: TimeInterval?
  package var resolve: [String: [String]] = [:]
  package var httpVersion: HTTPVersionPolicy = .automatic
  package var decodesBrotliAndZstd: Bool = false
  /// Uses `curl_multi_poll` even where epoll exists, so that tests can run what other systems run.
  package var usesPortableLoop: Bool = false

  package init() {}

  /// HTTP/3 falls back to HTTP/2, and shares connections in the same way.
  var asksForHTTP2: Bool { httpVersion != .automatic && httpVersion != .http1 }

  func offersHTTP2(to origin: Origin) -> Bool {
    origin.isSecure ? asksForHTTP2 : httpVersion == .http2PriorKnowledge
  }

  func speaksCleartextHTTP2(to origin: Origin) -> Bool {
    !origin.isSecure && httpVersion == .http2PriorKnowledge
  }

  /// The content codings that these settings can undo, as a value for `Accept-Encoding`.
  package var acceptEncoding: String {
    guard decodesBrotliAndZstd else { return "gzip, deflate" }
    return "gzip, deflate" + (Library.has(CURL_VERSION_BROTLI) ? ", br" : "")
      + (Library.has(CURL_VERSION_ZSTD) ? ", zstd" : "")
  }
}

/// The libcurl that the process has loaded, which need not be the one that it was built against.
enum Library {
  static let isReady: Bool = {
    // OpenSSL would free its tables at exit, while an event thread may still use them.
    OPENSSL_init_crypto(UInt64(OPENSSL_INIT_NO_ATEXIT), nil)
    return curl_global_init(Int(CURL_GLOBAL_ALL)) == CURLE_OK
  }()

  /// The built-in bundle of trust roots, if that file exists.
  static let certificateBundle: String? = {
    guard isReady, let handle = curl_easy_init() else { return nil }
    defer { curl_easy_cleanup(handle) }
    let path = malibu_get_string(handle, CURLINFO_CAINFO).map { String(cString: $0) }
    return path.flatMap { access($0, R_OK) == 0 ? $0 : nil }
  }()

  /// libcurl 7.88 starts HTTP/2 over again when a request with prior knowledge reuses a connection, which breaks it.
  static let restartsCleartextHTTP2: Bool =
    curl_version_info(CURLVERSION_FIRST).pointee.version_num >> 8 == 0x0758

  /// The TLS library and its version, such as `OpenSSL/3.0.11`.
  static var tlsBackend: String {
    curl_version_info(CURLVERSION_FIRST).pointee.ssl_version.map { String(cString: $0) } ?? "no TLS library"
  }

  static var usesGnuTLS: Bool { tlsBackend.hasPrefix("GnuTLS") }

  /// Throws unless it speaks HTTP/3, with all the checks that it makes over TCP.
  static func requireHTTP3() throws {
    let info = curl_version_info(CURLVERSION_FIRST).pointee
    func refusal(_ flaw: String) -> NetworkError {
      let version = String(cString: info.version)
      return NetworkError(
        kind: .invalidRequest, reason: "httpVersion is .http3, and libcurl \(version) \(flaw)")
    }
    guard has(CURL_VERSION_HTTP3) else { throw refusal("was built without HTTP/3") }
    guard info.version_num >= 0x080E00 || !tlsBackend.hasPrefix("wolfSSL") else {
      throw refusal("with wolfSSL checks no pins over it; use 8.14 or later")
    }
  }

  static func has(_ feature: Int32) -> Bool {
    isReady && curl_version_info(CURLVERSION_FIRST).pointee.features & feature != 0
  }
}
