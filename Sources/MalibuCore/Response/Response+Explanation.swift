import Foundation

/// What a server says about a request that it refuses, in a form that is fit for an error message or a log.
extension Response {
  /// A larger body is not an error message, and reading it would only delay the error.
  private static let maxBodySize: Int = 64 << 10
  /// A shorter value would also match ordinary words.
  private static let minSecretLength: Int = 4

  /// RFC 9457's `title` and `detail`, a JSON `message` or `error`, or the start of a text body.
  ///
  /// Only an error's body is quoted, since a success may carry anything.
  var explanation: String? {
    guard statusCode >= 400, data.count <= Self.maxBodySize, knowsSentSecrets else { return nil }
    return serversWords.flatMap(quoting)
  }

  /// Words from this response, without the secrets of its request.
  package func quoting(_ given: String) -> String? {
    var words = given
    // The logger could not hide these later, since the quote has a value without its name, or only part of it.
    let loggersNames = request.call?.client.namesHiddenInLogs() ?? []
    let redaction = request.redaction(extending: .standard).alsoHiding(loggersNames)
    for secret in sentSecrets(hiddenBy: redaction) {
      words = words.replacingOccurrences(of: secret, with: Redaction.mask, options: .literal)
    }
    // Only now, since half of a secret would not be found.
    return redaction.quoting(words)
  }

  /// Parameters and parts are searched as they were given. Any other body that has named values, and so may have
  /// secrets, has to be read.
  private var knowsSentSecrets: Bool {
    let type = request.headers.mediaType
    switch request.call?.request.body?.content {
    case nil, .multipart: return true
    case .encodable: return sentBody != nil && type?.type != "multipart"
    default:
      // A redirect may have dropped the body, and its type with it.
      guard let type else { return request.body != nil }
      if type.subtype.contains("json") { return sentJSON != nil }
      if type.subtype == "x-www-form-urlencoded" { return sentBody != nil }
      return type.type != "multipart" && !type.subtype.hasSuffix("xml")
    }
  }

  /// The request's body, if it is in memory and small enough to search.
  private var sentBody: Data? {
    request.body?.uncompressed.data.flatMap { $0.count <= Self.maxBodySize ? $0 : nil }
  }

  /// The same as JSON, or as an array of its JSON lines.
  private var sentJSON: Parameter? {
    guard let sentBody else { return nil }
    if let json = try? Parameter(json: sentBody) { return json }
    return try? .array(sentBody.split(separator: UInt8(ascii: "\n")).map { try Parameter(json: Data($0)) })
  }

  private var serversWords: String? {
    if case .object(let members)? = try? Parameter(json: data) { return Self.words(in: members) }
    guard headers.mediaType?.type ?? "text" == "text", let text = try? toString() else { return nil }
    guard text.drop(while: \.isWhitespace).hasPrefix("<") else { return text }
    // A page starts with markup that says nothing.
    guard let open = text.range(of: "<title>", options: .caseInsensitive) else { return nil }
    return String(text[open.upperBound...].prefix { $0 != "<" })
  }

  private static func words(in members: [String: Parameter]) -> String? {
    let groups = [["title", "detail"], ["message"], ["msg"], ["error", "error_description"], ["errors"]]
    let found = groups.lazy.map { names in names.compactMap { members[$0].flatMap(words) } }.first {
      !$0.isEmpty
    }
    return found?.joined(separator: ": ")
  }

  private static func words(in value: Parameter) -> String? {
    switch value {
    case .string(let text): text.isEmpty ? nil : text
    case .object(let members): words(in: members)
    case .array(let elements): elements.first.flatMap(words)
    default: nil
    }
  }

  /// The secret values in the request, longest first, since servers quote the token or password that they refuse.
  private func sentSecrets(hiddenBy redaction: Redaction) -> [String] {
    var secrets: [String] = []
    func collect(_ value: Parameter, isSecret: Bool) {
      switch value {
      case .object(let members):
        for (name, member) in members { collect(member, isSecret: isSecret || redaction.hides(name)) }
      case .array(let elements): for element in elements { collect(element, isSecret: isSecret) }
      default: if isSecret, let text = value.text { secrets.append(text) }
      }
    }
    for (name, value) in request.headers where redaction.hides(name) {
      // Not the scheme of `Authorization`, or the names of cookies.
      let isCookie = name.equalsIgnoringCase("Cookie")
      let pairs = isCookie ? value.pieces(separatedBy: ";").compactMap { $0.cut(at: "=").tail } : []
      secrets += [value, value.cut(at: " ").tail ?? ""] + pairs
      if let secret = Self.basicSecret(in: value) { secrets.append(secret) }
    }
    // The search below misses a multipart form, a large body, and one that a redirect has dropped.
    if let given = request.call?.request {
      collect(.object(given.parameterTree), isSecret: false)
      if case .multipart(let multipart)? = given.body?.content {
        for part in multipart.parts where redaction.hides(part.name) {
          guard case .bytes(let bytes) = part.content, bytes.count <= Self.maxBodySize else { continue }
          secrets.append(String(decoding: bytes, as: UTF8.self))
        }
      }
    }
    let json = sentJSON
    if let json { collect(json, isSecret: false) }
    let form = json == nil ? String(decoding: sentBody ?? Data(), as: UTF8.self) : ""
    for pair in [request.address.query ?? "", form].flatMap({ $0.pieces(separatedBy: "&") }) {
      let (name, value) = pair.cut(at: "=")
      guard let value, redaction.hides(PercentEncoding.unescape(name)) else { continue }
      secrets += [value, PercentEncoding.unescape(value)]
    }
    return secrets.filter { $0.utf8.count >= Self.minSecretLength }.sorted { $0.utf8.count > $1.utf8.count }
  }

  /// The password in a `Basic` value or, if there is none, the user name, which is then an API key.
  private static func basicSecret(in value: String) -> String? {
    let (scheme, encoded) = value.cut(at: " ")
    guard scheme.equalsIgnoringCase("Basic"), let encoded, let bytes = Data(base64Encoded: encoded) else {
      return nil
    }
    let (user, password) = String(decoding: bytes, as: UTF8.self).cut(at: ":")
    guard let password, !password.isEmpty else { return user }
    return password
  }
}

extension Redaction {
  private static let maxQuoteLength: Int = 200

  /// The start of a server's words, on one line and without what looks secret, or `nil` if there are none.
  package func quoting(_ words: String) -> String? {
    let scalars = String(words.unicodeScalars.prefix(10 * Self.maxQuoteLength)).unicodeScalars
    // A line break or an escape sequence would let a server forge lines of a log.
    let shown = scalars.split { $0.properties.isWhitespace || $0.isControl }.map { apply(toWord: String($0)) }
    let whole = shown.joined(separator: " ").unicodeScalars
    let start = String(whole.prefix(Self.maxQuoteLength))
    return whole.isEmpty ? nil : start + (whole.count > Self.maxQuoteLength ? "…" : "")
  }

  private func apply(toWord word: String) -> String {
    if word.contains("://") { return apply(toText: word) }
    return hides(segment: word) ? Self.mask : apply(toForm: apply(toText: word))
  }
}

extension Unicode.Scalar {
  fileprivate var isControl: Bool { properties.generalCategory == .control || properties.isBidiControl }
}
