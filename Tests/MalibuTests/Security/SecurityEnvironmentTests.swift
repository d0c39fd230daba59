import Foundation
import TestSupport
import Testing

/// The environment belongs to the whole process, so each case runs in a child.
@Suite(
  .enabled(if: Nginx.isAvailable && Proxy.isAvailable, "nginx, tinyproxy or microsocks is not installed"))
struct SecurityEnvironmentTests {
  /// It forwards plain requests and refuses tunnels, so either shows that it was used.
  private static let proxy = Task { try await Proxy.http("ConnectPort 443\nBasicAuth ann hunter2") }
  private static let variables = [
    "http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir",
  ].flatMap { [$0, $0.uppercased()] }

  private func fetch(_ arguments: [String], with environment: [String: String]) async throws -> String {
    let blank = Dictionary(uniqueKeysWithValues: Self.variables.map { ($0, "") })
    return try await ChildProcess.output(
      of: Executable.built("Probe"), ["resources", "fetch"] + arguments,
      environment: blank.merging(environment) { $1 })
  }

  @Test(arguments: [
    ("http_proxy=PROXY", "environment", false, "200 proxied"),
    ("ALL_PROXY=PROXY", "environment", false, "200 proxied"),
    ("HTTP_PROXY=PROXY https_proxy=PROXY", "environment", false, "200 direct"),
    ("HTTPS_PROXY=PROXY", "environment", true, "unreachable: the proxy refused the tunnel with status 403"),
    ("http_proxy=PROXY", "environment", true, "200 direct"),
    ("http_proxy=PROXY NO_PROXY=a.test,127.0.0.1", "environment", false, "200 direct"),
    ("http_proxy=PROXY all_proxy=PROXY", "direct", false, "200 direct"),
    ("no_proxy=*", "PROXY", false, "200 proxied"),
    (
      "http_proxy=PROXYx", "environment", false,
      "unreachable: http_proxy is not an http, https or SOCKS URL with a valid host and port"
    ),
  ])
  func proxyVariables(assignments: String, route: String, isSecure: Bool, outcome: String) async throws {
    let nginx = try await Nginx.shared()
    let proxy = try await "http://ann:hunter2@" + Self.proxy.value.authority
    let pairs = assignments.components(separatedBy: " ").map { $0.components(separatedBy: "=") }
    let printed = try await fetch(
      [
        route == "PROXY" ? proxy : route, "\(isSecure ? nginx.httpsUrl : nginx.url)",
        nginx.trustedCertificates.path,
      ],
      with: Dictionary(uniqueKeysWithValues: pairs.map { ($0[0], $0[1].replacing("PROXY", with: proxy)) }))
    #expect(printed == outcome + "\n")
  }

  @Test func trustVariables() async throws {
    let nginx = try await Nginx.shared()
    let folder = try TemporaryFolder()
    let right = try folder.write(Data(contentsOf: nginx.trustedCertificates), to: "root.pem").path
    try await ChildProcess.output(of: Executable.installed("openssl"), ["rehash", folder.path])
    let wrong = try await CertificateAuthority().root.file.path
    let cases: [(environment: [String: String], chosen: [String], outcome: String)] = [
      ([:], [], "tls"),
      (["SSL_CERT_FILE": right], [], "200"),
      (["SSL_CERT_FILE": right + ".missing"], [], "tls"),
      (["SSL_CERT_DIR": try TemporaryFolder().path + ":" + folder.path], [], "200"),
      (["SSL_CERT_FILE": wrong, "SSL_CERT_DIR": folder.path], [], "200"),
      (["SSL_CERT_FILE": right, "SSL_CERT_DIR": folder.path], [wrong], "tls"),
      (["SSL_CERT_FILE": wrong], [folder.path], "200"),
    ]
    for (environment, chosen, outcome) in cases {
      let printed = try await fetch(["direct", "\(nginx.httpsUrl)"] + chosen, with: environment)
      #expect(printed.hasPrefix(outcome), "\(environment) \(chosen)")
    }
  }
}
