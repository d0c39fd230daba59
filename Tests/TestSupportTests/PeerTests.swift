import Foundation
import TestSupport
import Testing

/// Python is the client here, so that a fault in a peer's set-up cannot be mistaken for one in Malibu.
private func fetch(_ url: String, trusting root: URL? = nil, as client: Certificate? = nil) async throws
  -> String
{
  let script = """
    import ssl, sys, urllib.request as web
    url, root, *identity = sys.argv[1:]
    context = ssl.create_default_context(cafile=root or None)
    if identity: context.load_cert_chain(*identity)
    opener = web.build_opener(web.ProxyHandler({}), web.HTTPSHandler(context=context))
    try: print(opener.open(url).read().decode(), end="")
    except OSError as error: print(error)
    """
  let identity = client.map { [$0.file.path, $0.key.path] } ?? []
  return try await ChildProcess.output(
    of: URL(fileURLWithPath: "/usr/bin/python3"), ["-c", script, url, root?.path ?? ""] + identity)
}

@Suite(.enabled(if: Nginx.isAvailable && Httpbin.isAvailable, "nginx or httpbin is not installed"))
struct PeerTests {
  @Test func nginxServesOnEveryListener() async throws {
    let nginx = try await Nginx.shared()
    let root = nginx.trustedCertificates
    #expect(try await fetch("\(nginx.url)/1k.json").utf8.count == 1024)
    #expect(try await fetch("\(nginx.httpsUrl)/protocol", trusting: root) == "HTTP/1.1")
    #expect(try await fetch("\(nginx.http2Url)/gzip", trusting: root) == Nginx.longText)
  }

  @Test func badCertificatesAreBadForTheReasonAskedFor() async throws {
    let authority = try await CertificateAuthority.shared()
    let certificates = [
      "has expired": try await authority.issue(isExpired: true),
      "mismatch": try await authority.issue(names: ["DNS:other.test"]),
      "unable to get local issuer": try await CertificateAuthority().issue(),
    ]
    for (reason, certificate) in certificates {
      let nginx = try await Nginx(certificate: certificate)
      #expect(try await fetch("\(nginx.httpsUrl)/protocol", trusting: authority.root.file).contains(reason))
      try await nginx.stop()
    }
  }

  @Test func nginxAcceptsAClientCertificate() async throws {
    let authority = try await CertificateAuthority.shared()
    let client = try await authority.issue(for: .client)
    let nginx = try await Nginx(
      server: """
        ssl_client_certificate \(authority.root.file.path);
        ssl_verify_client on;
        location = /who { return 200 $ssl_client_s_dn; }
        """)
    #expect(
      try await fetch("\(nginx.httpsUrl)/who", trusting: authority.root.file, as: client) == "CN=client")
    #expect(try await client.pin().wholeMatch(of: #/sha256//[A-Za-z0-9+/]{43}=/#) != nil)
    try await nginx.stop()
  }

  @Test func nginxExplainsABadConfiguration() async throws {
    let error = await #expect(throws: SetUpError.self) { try await Nginx(server: "nonsense;") }
    #expect(error?.description.contains("nonsense") == true)
  }

  @Test func httpbinEchoesARequest() async throws {
    let httpbin = try await Httpbin.shared()
    #expect(try await fetch("\(httpbin.url)/get?word=a%2Bb").contains(#""a+b""#))
  }
}
