import CMalibuCurl
import Foundation
import MalibuCore

/// A client's TLS settings, read once and applied to each hop.
final class TLSPolicy {
  private let roots: TrustRoots
  private let pins: Pins
  private let minimumVersion: Int
  private let certificate: ClientCertificate?
  private let certificateHosts: [String]?
  private let certificateFile: CertificateFile?
  /// `nil` for a PKCS #12 archive.
  private let keyFile: CertificateFile?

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
    certificateFile = certificate.map { CertificateFile($0.file.path) }
    keyFile = certificate?.key.map { CertificateFile($0.path) }
  }

  func apply(to easy: Easy, for origin: Origin) throws {
    if let keys = try pins.option(for: origin) { try easy.set(CURLOPT_PINNEDPUBLICKEY, keys) }
    guard origin.isSecure else { return }
    try roots.apply(to: easy, file: CURLOPT_CAINFO, folder: CURLOPT_CAPATH, blob: CURLOPT_CAINFO_BLOB)
    try easy.set(CURLOPT_SSLVERSION, minimumVersion)
  }

  /// Without `hosts`, the certificate goes only where the user has sent the client, and not where a server or a
  /// hook has.
  func presentsCertificate(for request: PreparedRequest) -> Bool {
    guard certificate != nil, case let origin = request.address.origin, origin.isSecure else { return false }
    if let certificateHosts { return certificateHosts.contains(origin.hostIdentity) }
    guard let call = request.call, origin != call.credentialOrigin else { return true }
    if let link = call.request.link { return origin == link.origin }
    let resource = HTTPURL.replacingWebSocketScheme(in: call.request.resource)
    let named = HTTPURL.isAbsolute(resource) ? resource : call.request.storedBaseUrl
    return named.flatMap { try? HTTPURL(absolute: $0).origin } == origin
  }

  func presentCertificate(on easy: Easy) throws {
    do {
      try setCertificate(on: easy)
    } catch let error as NetworkError {
      throw NetworkError.clientCertificateUnsupported(detail: error.reason)
    }
  }

  /// What is wrong with the files, since libcurl's words for `result` do not tell.
  func flawInFiles(behind result: CURLcode) -> String? {
    if result == CURLE_SSL_CACERT_BADFILE { return roots.flaw }
    guard result == CURLE_SSL_CERTPROBLEM || result == CURLE_BAD_FUNCTION_ARGUMENT else { return nil }
    let flaw =
      if let keyFile {
        certificateFile?.flaw(asSourceOf: "CERTIFICATE") ?? keyFile.flaw(asSourceOf: "PRIVATE KEY")
      } else {
        certificateFile?.readingFlaw
      }
    return flaw.map { "the client certificate cannot be loaded: \($0)" }
  }

  /// The pins and the client's certificate are for servers, so a proxy has only the roots and the version.
  func apply(toProxyOf easy: Easy) throws {
    try roots.apply(
      to: easy, file: CURLOPT_PROXY_CAINFO, folder: CURLOPT_PROXY_CAPATH, blob: CURLOPT_PROXY_CAINFO_BLOB)
    try easy.set(CURLOPT_PROXY_SSLVERSION, minimumVersion)
  }

  /// With GnuTLS, libcurl accepts a certificate from memory and then presents none.
  private static func requireBlobs() throws {
    guard Library.usesGnuTLS else { return }
    throw NetworkError(kind: .tls, reason: "it reads only plain PEM and PKCS #12 files")
  }

  private func setCertificate(on easy: Easy) throws {
    guard let certificateFile else { return }
    // With no password at all, OpenSSL would stop the event thread to ask for one at the terminal. With an
    // empty one, GnuTLS would try to decrypt a plain key.
    let password = certificate?.password ?? ""
    if !password.isEmpty || !Library.usesGnuTLS { try easy.set(CURLOPT_KEYPASSWD, password) }
    try easy.set(CURLOPT_SSLCERTTYPE, keyFile == nil ? "P12" : "PEM")
    guard let keyFile else { return try easy.set(CURLOPT_SSLCERT, certificateFile.path) }
    if let converted = certificateFile.convertedCertificates {
      try Self.requireBlobs()
      try easy.set(CURLOPT_SSLCERT_BLOB, blob: converted)
      // A handle that is kept would go on presenting this copy after the file has been renewed.
      easy.isSingleUse = true
    } else {
      try easy.set(CURLOPT_SSLCERT, certificateFile.path)
    }
    switch keyFile.form {
    case .asItIs:
      try easy.set(CURLOPT_SSLKEY, keyFile.path)
    case .der:
      try easy.set(CURLOPT_SSLKEY, keyFile.path)
      try easy.set(CURLOPT_SSLKEYTYPE, "DER")
    case .repairedPEM(let text):
      try Self.requireBlobs()
      try easy.set(CURLOPT_SSLKEY_BLOB, blob: text)
      easy.isSingleUse = true
    }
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
