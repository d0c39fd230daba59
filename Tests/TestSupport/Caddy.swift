import Foundation
import MalibuTesting

/// A real caddy on loopback, which speaks HTTP/3 for as long as this object lives.
///
/// `/protocol` gives the request's version, and `/peer` the client's address. Other paths go to `upstream`.
package final class Caddy: Sendable {
  /// Where `.ci/install-http3` has put its programs.
  package static let folder: URL? = ProcessInfo.processInfo.environment["MALIBU_HTTP3"].map(
    URL.init(fileURLWithPath:))

  /// True only under `make http3`, which also links a libcurl that has HTTP/3.
  package static var isAvailable: Bool { folder != nil }

  /// Its host is `localhost`, and it listens on 127.0.0.1.
  package let url: URL
  package let port: LoopbackServer.ReservedPort
  package let certificate: Certificate
  package let process: ChildProcess

  /// - Parameters:
  ///   - upstream: The server behind it.
  ///   - certificate: By default, a good one from ``CertificateAuthority/shared()``.
  ///   - clientAuthority: If given, clients need a certificate from it.
  ///   - protocols: The versions that it speaks. With others beside HTTP/3, a busy machine may let TCP win.
  package init(
    before upstream: URL, certificate: Certificate? = nil, clientAuthority: URL? = nil,
    protocols: String = "h3"
  ) async throws {
    let authority = try await CertificateAuthority.shared()
    self.certificate = if let certificate { certificate } else { try await authority.issue() }
    port = try LoopbackServer.ReservedPort()
    guard let folder = Self.folder, let url = URL(string: "https://localhost:\(port.port)") else {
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
          # Over HTTP/3 this version does not see the name, and would answer 421 to a client with a certificate.
          strict_sni_host insecure_off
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
      folder.appendingPathComponent("usr/bin/caddy"), ["run"],
      environment: ["HOME": home.path, "XDG_CONFIG_HOME": home.path, "XDG_DATA_HOME": home.path], in: home.url
    )
    try await process.waitForErrors("serving initial configuration")
  }
}
