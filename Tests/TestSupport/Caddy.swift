import Foundation
import MalibuTesting

/// A real caddy on loopback, which speaks HTTP/3 for as long as this object lives.
///
/// `/protocol` gives the request's version, and `/peer` the client's address. Other paths go to `upstream`.
package final class Caddy: Sendable {
  private static let path: String? = ProcessInfo.processInfo.environment["MALIBU_CADDY"]

  /// True only under `make http3`, which also links a libcurl that has HTTP/3.
  package static var isAvailable: Bool { path != nil }

  /// Its host is `localhost`, and it listens on 127.0.0.1.
  package let url: URL
  package let port: LoopbackServer.ReservedPort
  package let certificate: Certificate
  package let process: ChildProcess

  /// - Parameters:
  ///   - upstream: The server behind it.
  ///   - certificate: By default, a good one from ``CertificateAuthority/shared()``.
  ///   - clientAuthority: If given, clients need a certificate from it.
  ///   - protocols: The versions that it speaks.
  package init(
    before upstream: URL, certificate: Certificate? = nil, clientAuthority: URL? = nil,
    protocols: String = "h1 h2 h3"
  ) async throws {
    let authority = try await CertificateAuthority.shared()
    self.certificate = if let certificate { certificate } else { try await authority.issue() }
    port = try LoopbackServer.ReservedPort()
    guard let path = Self.path, let url = URL(string: "https://localhost:\(port.port)") else {
      throw SetUpError("Run this with `make http3`.")
    }
    self.url = url
    let clientAuth = clientAuthority.map {
      "client_auth {\nmode require_and_verify\ntrusted_ca_cert_file \"\($0.path)\"\n}"
    }
    let home = try TemporaryFolder()
    try home.write(
      """
      {
        admin off
        auto_https off
        servers {
          protocols \(protocols)
        }
      }
      \(url) {
        bind 127.0.0.1
        tls "\(self.certificate.file.path)" "\(self.certificate.key.path)" {
          \(clientAuth ?? "protocols tls1.2 tls1.3")
        }
        respond /protocol {http.request.proto}
        respond /peer {http.request.remote}
        reverse_proxy \(upstream) {
          flush_interval -1
        }
      }
      """, to: "Caddyfile")
    process = try ChildProcess(
      URL(fileURLWithPath: path), ["run"],
      environment: ["HOME": home.path, "XDG_CONFIG_HOME": home.path, "XDG_DATA_HOME": home.path], in: home.url
    )
    try await process.waitForErrors("serving initial configuration")
  }
}
