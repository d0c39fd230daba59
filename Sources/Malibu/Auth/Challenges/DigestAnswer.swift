import Foundation

/// Answers a Digest challenge (RFC 7616), with MD5 or SHA-256.
struct DigestAnswer {
  private let parameters: [String: String]
  private let nonce: String
  private let isSession: Bool
  let isStrong: Bool

  /// Gives `nil` for another scheme, another algorithm, or a server that insists on a digest of the body.
  init?(_ scheme: AuthScheme) {
    let (base, session): (Substring, Bool) = {
      let name = scheme.parameters["algorithm"]?.lowercased() ?? "md5"
      return name.hasSuffix("-sess") ? (name.dropLast("-sess".count), true) : (name[...], false)
    }()
    guard scheme.name == "digest", let nonce = scheme.parameters["nonce"],
      base == "md5" || base == "sha-256",
      scheme.parameters["qop"].map({ FieldSyntax.members(of: $0.lowercased()).contains("auth") }) ?? true
    else { return nil }
    parameters = scheme.parameters
    self.nonce = nonce
    isStrong = base != "md5"
    isSession = session
  }

  private func hash(_ text: String) -> String { isStrong ? SHA256.hex(of: text) : MD5.hex(of: text) }

  func authorization(for credential: Credential, method: String, target: String, clientNonce: String)
    -> String
  {
    let realm = parameters["realm"] ?? ""
    var secret = hash("\(credential.username):\(realm):\(credential.password)")
    if isSession { secret = hash("\(secret):\(nonce):\(clientNonce)") }
    let hasQuality = parameters["qop"] != nil
    let counted = hasQuality ? "00000001:\(clientNonce):auth:" : ""
    let response = hash("\(secret):\(nonce):\(counted)\(hash("\(method):\(target)"))")
    let quoted = [
      ("username", credential.username), ("realm", realm), ("nonce", nonce), ("uri", target),
      ("response", response),
      ("opaque", parameters["opaque"]), ("cnonce", hasQuality || isSession ? clientNonce : nil),
    ]
    var fields = quoted.compactMap { name, value in
      value.map { "\(name)=\(FieldSyntax.quoted($0))" }
    }
    if let algorithm = parameters["algorithm"] { fields.append("algorithm=\(algorithm)") }
    if hasQuality { fields += ["qop=auth", "nc=00000001"] }
    return "Digest " + fields.joined(separator: ", ")
  }
}
