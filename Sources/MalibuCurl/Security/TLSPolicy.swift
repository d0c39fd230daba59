import CMalibuCurl
import Foundation
import MalibuCore

/// A client's TLS settings, read once and applied to each hop.
struct TLSPolicy {
  private let roots: TrustRoots
  private let pins: Pins
  private let minimumVersion: Int
  private let certificate: ClientCertificate?
  private let certificateHosts: [String]?

  init(_ tls: TLSConfiguration) {
    roots = TrustRoots(tls.trustedCertificates)
    pins = Pins(tls.pins)
    minimumVersion =
      switch tls.minimumVersion {
      case .tls12: Int(CURL_SSLVERSION_TLSv1_2)
      case .tls13: Int(CURL_SSLVERSION_TLSv1_3)
      }
    certificate = tls.clientCertificate
    certificateHosts = certificate?.hosts?.compactMap(Origin.identity(ofHost:))
  }

  func apply(to easy: Easy, for origin: Origin) throws {
    if let keys = try pins.option(for: origin) { try easy.set(CURLOPT_PINNEDPUBLICKEY, keys) }
    guard origin.isSecure else { return }
    try roots.apply(to: easy, file: CURLOPT_CAINFO, folder: CURLOPT_CAPATH)
    try easy.set(CURLOPT_SSLVERSION, minimumVersion)
    if let certificate, certificateHosts?.contains(origin.hostIdentity) ?? true {
      do {
        try present(certificate, on: easy)
      } catch let error as NetworkError {
        throw NetworkError.clientCertificateUnsupported(detail: error.reason)
      }
    }
  }

  /// The pins and the client's certificate are for servers, so a proxy has only the roots and the version.
  func apply(toProxyOf easy: Easy) throws {
    try roots.apply(to: easy, file: CURLOPT_PROXY_CAINFO, folder: CURLOPT_PROXY_CAPATH)
    try easy.set(CURLOPT_PROXY_SSLVERSION, minimumVersion)
  }

  private func present(_ certificate: ClientCertificate, on easy: Easy) throws {
    try easy.set(CURLOPT_SSLCERT, certificate.file.path)
    try easy.set(CURLOPT_SSLCERTTYPE, certificate.key == nil ? "P12" : "PEM")
    if let key = certificate.key { try easy.set(CURLOPT_SSLKEY, key.path) }
    // With no password at all, OpenSSL would stop the event thread to ask for one at the terminal.
    try easy.set(CURLOPT_KEYPASSWD, certificate.password ?? "")
  }
}

extension NetworkError {
  /// Only a libcurl that is built with OpenSSL takes every kind of client certificate.
  static func clientCertificateUnsupported(detail: String) -> NetworkError {
    NetworkError(
      kind: .tls,
      reason:
        "this libcurl, built with \(Library.tlsBackend), cannot take the client certificate (\(detail)); "
        + "check the certificate, or use a libcurl that is built with OpenSSL")
  }
}
