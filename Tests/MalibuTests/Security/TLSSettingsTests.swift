import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.enabled(if: Nginx.isAvailable, "nginx is not installed")) struct TLSSettingsTests {
  private static let wrongPin = "sha256//" + Data(count: 32).base64EncodedString()

  private func api(_ nginx: Nginx, at url: URL? = nil, _ change: (inout TLSConfiguration) -> Void = { _ in })
    -> Networking<Request>
  {
    client(for: url ?? nginx.http2Url) {
      $0.proxy = .direct
      $0.tls.trustedCertificates = nginx.trustedCertificates
      change(&$0.tls)
    }
  }

  private func text(_ api: Networking<Request>, _ path: String = "1k.json") async throws -> String {
    try await api.request(.get(path)).validate().toString().value
  }

  private func expectRefusal(
    _ api: Networking<Request>, _ path: String = "1k.json", saying words: String, wasSent: Bool = false,
    sourceLocation: SourceLocation = #_sourceLocation
  ) async throws {
    let error = try await failure(of: api.request(.get(path)), sourceLocation: sourceLocation)
    #expect(
      error.kind == .tls && error.wasSent == wasSent && error.reason.contains(words), "\(error)",
      sourceLocation: sourceLocation)
  }

  @Test(arguments: ["expired", "name", "issuer"]) func badCertificatesFailDespiteTheirPin(flaw: String)
    async throws
  {
    let authority = flaw == "issuer" ? try await CertificateAuthority() : try await .shared()
    let certificate = try await authority.issue(
      names: [flaw == "name" ? "DNS:other.test" : "IP:127.0.0.1"], isExpired: flaw == "expired")
    let nginx = try await Nginx(certificate: certificate)
    let pin = try await certificate.pin()
    try await expectRefusal(api(nginx), saying: flaw)
    try await expectRefusal(api(nginx) { $0.pins = ["127.0.0.1": [pin]] }, saying: flaw)
    try await nginx.stop()
  }

  @Test(arguments: ["localhost", "LocalHost", "localhost."]) func pinsHoldInAnySpelling(key: String)
    async throws
  {
    let nginx = try await Nginx.shared()
    let url = try #require(URL(string: "https://LOCALHOST:\(nginx.http2Url.port ?? 0)"))
    let pin = try await nginx.certificate.pin()
    #expect(try await text(api(nginx, at: url) { $0.pins = [key: [Self.wrongPin, pin]] }) == Nginx.smallJson)
    try await expectRefusal(api(nginx, at: url) { $0.pins = [key: [Self.wrongPin]] }, saying: "pinned")
  }

  @Test func aPinIsCheckedAfterARedirect() async throws {
    let nginx = try await Nginx(
      server: "location = /away { return 302 https://localhost:$server_port/1k.json; }")
    let pin = try await nginx.certificate.pin()
    let wrong = api(nginx) { $0.pins = ["127.0.0.1": [pin], "localhost": [Self.wrongPin]] }
    #expect(try await text(wrong) == Nginx.smallJson)
    try await expectRefusal(wrong, "away", saying: "pinned", wasSent: true)
    #expect(try await text(api(nginx) { $0.pins = ["localhost": [pin]] }, "away") == Nginx.smallJson)
    try await nginx.stop()
  }

  @Test(arguments: ["127.0.0.1", "localhost", "localhost."]) func cleartextToAPinnedHostIsRefused(
    host: String
  )
    async throws
  {
    let server = try LoopbackServer { _ in .text("hi") }
    let pinned = client(for: server.url) {
      $0.tls.pins = ["127.1": [Self.wrongPin], "localhost": [Self.wrongPin]]
    }
    try await expectRefusal(pinned, "http://\(host):\(server.port)/", saying: "plain HTTP")
    #expect(server.connectionCount == 0)
  }

  @Test(arguments: [
    [], [""], ["sha256//"], ["sha256//AAAA"], ["sha256/" + wrongPin.dropFirst(8)], [wrongPin + ";"],
  ])
  func aMalformedListFailsItsHostOnly(list: [String]) async throws {
    let nginx = try await Nginx.shared()
    let pin = try await nginx.certificate.pin()
    try await expectRefusal(
      api(nginx) { $0.pins = ["127.0.0.1": list, "127.1": [pin]] }, saying: list.isEmpty ? "empty" : "Base64")
    #expect(try await text(api(nginx) { $0.pins = ["other.test": list] }) == Nginx.smallJson)
  }

  @Test(arguments: ["", "*.a.test", ".a.test", "a.test:443", "https://a.test"])
  func aKeyThatIsNoHostFailsEverything(key: String) async throws {
    try await expectRefusal(
      api(Nginx.shared()) { $0.pins = [key: [Self.wrongPin]] }, saying: "must be a host")
  }

  @Test func aClientCertificateIsPresented() async throws {
    let authority = try await CertificateAuthority.shared()
    let own = try await authority.issue(for: .client)
    let nginx = try await Nginx(
      server: """
        ssl_verify_client on;
        ssl_client_certificate "\(authority.root.file.path)";
        location = /who { return 200 $ssl_client_s_dn; }
        """)
    let folder = try TemporaryFolder()
    for command in [
      ["pkey", "-aes256", "-in", own.key.path, "-out", "locked"],
      ["pkcs12", "-export", "-in", own.file.path, "-inkey", own.key.path, "-out", "archive"],
    ] {
      try await ChildProcess.output(
        of: Executable.installed("openssl"), command + ["-passout", "pass:hunter2"], in: folder.url)
    }
    let both = try folder.write(Data(contentsOf: own.file) + Data(contentsOf: own.key), to: "both")
    for good in [
      ClientCertificate(file: own.file, key: own.key), ClientCertificate(file: both, hosts: ["127.0.0.1"]),
      ClientCertificate(file: own.file, key: folder.file("locked"), password: "hunter2"),
      ClientCertificate(pkcs12: folder.file("archive"), password: "hunter2"),
    ] {
      #expect(try await text(api(nginx) { $0.clientCertificate = good }, "who") == "CN=client")
      #expect(!String(reflecting: good).contains("hunter2"))
    }
    for absent in [nil, ClientCertificate(file: both, hosts: ["other.test"])] {
      #expect(
        try await api(nginx) { $0.clientCertificate = absent }.request(.get("who")).value.statusCode == 400)
    }
    for (bad, words) in [
      (ClientCertificate(file: folder.file("missing")), "certificate"),
      (ClientCertificate(file: own.file, key: folder.file("locked")), "key"),
      (ClientCertificate(file: own.file, key: nginx.certificate.key), "key"),
    ] {
      try await expectRefusal(api(nginx) { $0.clientCertificate = bad }, saying: words)
    }
    try await nginx.stop()
  }

  @Test func theMinimumVersionHolds() async throws {
    let old = try await Nginx(
      server: "ssl_protocols TLSv1.2; location = /version { return 200 $ssl_protocol; }")
    #expect(try await text(api(old), "version") == "TLSv1.2")
    try await expectRefusal(api(old) { $0.minimumVersion = .tls13 }, saying: "version")
    #expect(try await text(api(Nginx.shared()) { $0.minimumVersion = .tls13 }) == Nginx.smallJson)
    try await old.stop()
  }

  @Test(arguments: ["TLSv1.2", "TLSv1.3"]) func sessionsAreResumed(version: String) async throws {
    let nginx = try await Nginx(
      server:
        """
        ssl_protocols \(version);
        ssl_session_cache shared:sessions:1m;
        keepalive_timeout 0;
        location = /r { return 200 $ssl_session_reused; }
        """)
    let pin = try await nginx.certificate.pin()
    let api = api(nginx, at: nginx.httpsUrl) { $0.pins = ["127.0.0.1": [pin]] }
    let reused = try await [text(api, "r"), text(api, "r"), text(api, "r")]
    #expect(reused == [".", "r", "r"], "\(nginx.errorLog)")
    try await nginx.stop()
  }

  @Test func theBundleIsLoadedOnce() async throws {
    let nginx = try await Nginx.shared()
    let copy = try TemporaryFolder().write(Data(contentsOf: nginx.trustedCertificates), to: "roots.pem")
    let first = api(nginx) { $0.trustedCertificates = copy }
    _ = try await text(first)
    try FileManager.default.removeItem(at: copy)
    // Another port has no session to resume, so its certificate is verified in full.
    #expect(try await text(first, "\(nginx.httpsUrl)/1k.json") == Nginx.smallJson)
    try await expectRefusal(api(nginx) { $0.trustedCertificates = copy }, saying: "roots.pem")
  }
}
