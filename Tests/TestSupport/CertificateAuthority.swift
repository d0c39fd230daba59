import Foundation

/// A certificate and its private key, as PEM files.
package struct Certificate: Sendable {
  package let file: URL
  package let key: URL

  /// The hash of the public key, in the form `sha256//BASE64`.
  package func pin() async throws -> String {
    let folder = try TemporaryFolder()
    try await openssl("pkey -pubout -outform der -out public.der -in", key.path, in: folder)
    try await openssl("dgst -sha256 -binary -out hash public.der", in: folder)
    return try "sha256//" + Data(contentsOf: folder.file("hash")).base64EncodedString()
  }
}

/// A private authority that nobody trusts unless told to. A second one makes "unknown authority" certificates.
package struct CertificateAuthority: Sendable {
  package enum Purpose: String, Sendable {
    case server = "serverAuth"
    case client = "clientAuth"
  }

  private static let starting = Task.detached { try await CertificateAuthority() }

  /// The authority's own certificate. Its `file` is what a client or server is told to trust.
  package let root: Certificate

  package init() async throws {
    let folder = try TemporaryFolder()
    let subject = "/CN=Test authority \(folder.url.lastPathComponent)"
    try await openssl("req -x509 -days 7 \(newKey) -out certificate.pem -subj", subject, in: folder)
    root = Certificate(file: folder.file("certificate.pem"), key: folder.file("key.pem"))
  }

  /// The authority behind the certificate that ``Nginx`` has by default.
  package static func shared() async throws -> CertificateAuthority { try await starting.value }

  /// Makes a key and a certificate for it.
  ///
  /// - Parameter names: Subject alternative names as OpenSSL spells them. Give others for a "wrong name".
  package func issue(
    for purpose: Purpose = .server, names: [String] = ["IP:127.0.0.1", "DNS:localhost"],
    isExpired: Bool = false
  ) async throws -> Certificate {
    let folder = try TemporaryFolder()
    try folder.write("", to: "index")
    try folder.write(configuration(purpose: purpose, names: names), to: "ca.cnf")
    // Unlike `openssl x509`, `openssl ca` takes dates in the past in every version.
    let period = isExpired ? "-startdate 20200101000000Z -enddate 20200102000000Z" : "-days 7"
    try await openssl("req -new \(newKey) -out request.pem -subj /CN=\(purpose)", in: folder)
    try await openssl(
      "ca -batch -notext -config ca.cnf -in request.pem -out certificate.pem \(period)", in: folder)
    return Certificate(file: folder.file("certificate.pem"), key: folder.file("key.pem"))
  }

  private func configuration(purpose: Purpose, names: [String]) -> String {
    """
    [ca]
    default_ca = authority
    [authority]
    certificate = \(root.file.path)
    private_key = \(root.key.path)
    database = index
    new_certs_dir = .
    rand_serial = yes
    default_md = sha256
    policy = policy
    x509_extensions = extensions
    [policy]
    commonName = supplied
    [extensions]
    basicConstraints = CA:FALSE
    extendedKeyUsage = \(purpose.rawValue)
    subjectAltName = \(names.joined(separator: ","))
    """
  }
}

private let newKey: String = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem"

/// Runs openssl with the words of `command`, then `verbatim`, which may hold spaces.
private func openssl(_ command: String, _ verbatim: String..., in folder: TemporaryFolder) async throws {
  let arguments = command.components(separatedBy: " ") + verbatim
  try await ChildProcess.output(of: Executable.installed("openssl"), arguments, in: folder.url)
}
