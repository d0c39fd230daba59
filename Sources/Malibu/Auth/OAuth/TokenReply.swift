import Foundation

/// What an OAuth 2 endpoint answers (RFC 6749 §5, RFC 8628 §3.2), in the forms that servers really use.
struct TokenReply: Sendable {
  /// The token types that are also schemes of `Authorization`. Others, such as `bot`, only describe the token.
  private static let schemes: Set<String> = ["basic", "dpop", "jwt", "mac", "oauth", "pop", "token"]

  let response: Response
  /// When the lifetimes in it begin.
  let asked: Date
  private let fields: Result<[String: any Sendable], any Error>

  init(_ response: Response, asked: Date) {
    self.response = response
    self.asked = asked
    fields = Result { try Self.fields(in: response) }
  }

  /// The scheme in `Authorization` for a `token_type`.
  static func scheme(for type: String?) -> String {
    type.flatMap { schemes.contains($0.lowercased()) ? $0 : nil } ?? "Bearer"
  }

  /// The fields of a form or a query.
  static func fields(inForm form: String) -> [String: String] {
    var fields: [String: String] = [:]
    for pair in form.replacingOccurrences(of: "+", with: " ").pieces(separatedBy: "&") {
      let (name, value) = pair.cut(at: "=")
      fields[PercentEncoding.unescape(name)] = PercentEncoding.unescape(value ?? "")
    }
    return fields
  }

  /// Some servers send their errors with status 200, and some as an object or as a `message`.
  var errorCode: String? {
    if let object = value("error") as? [String: any Sendable] {
      return object["message"] as? String ?? "an error"
    }
    return text("error") ?? (response.isSuccess ? nil : text("message"))
  }

  /// Whether the server is in trouble, and so has said nothing about the request.
  var isOutage: Bool {
    response.statusCode >= 500 || [408, 429].contains(response.statusCode)
      || ["server_error", "temporarily_unavailable"].contains(errorCode)
  }

  /// A field's text, unless that is empty.
  func text(_ name: String) -> String? { (value(name) as? String).flatMap { $0.isEmpty ? nil : $0 } }

  /// A field's positive number, which some servers send as a string.
  func seconds(_ name: String) -> TimeInterval? {
    value(name).flatMap { TimeInterval("\($0)") }.flatMap { $0.isFinite && $0 > 0 ? $0 : nil }
  }

  /// The text of a field that every success has.
  func require(_ name: String) throws -> String {
    if response.isSuccess, let text = text(name) { return text }
    guard response.isSuccess, errorCode == nil else { throw failure(.unacceptableStatusCode) }
    _ = try fields.get()
    throw NetworkError(kind: .decoding, reason: "the reply has no \(name)", response: response)
  }

  func token() throws -> Token {
    Token(
      accessToken: try require("access_token"), refreshToken: text("refresh_token"),
      expiresAt: seconds("expires_in").map { asked + $0 }, tokenType: Self.scheme(for: text("token_type")))
  }

  /// An error that quotes the server's.
  func failure(_ kind: NetworkError.Kind) -> NetworkError {
    let code = errorCode.flatMap(response.quoting).map { " (\($0))" } ?? ""
    let detail = text("error_description").flatMap(response.quoting).map { ": \($0)" } ?? ""
    return NetworkError(
      kind: kind, reason: "the token request got \(response.statusCode)\(code)\(detail)", response: response)
  }

  private func value(_ name: String) -> (any Sendable)? { try? fields.get()[name] }

  /// A form is known by its fields, since it often comes as `text/plain` or `text/html`.
  private static func fields(in response: Response) throws -> [String: any Sendable] {
    do {
      return try response.toJsonDictionary()
    } catch {
      let form = String(decoding: response.data, as: UTF8.self).trimmingCharacters(
        in: .whitespacesAndNewlines)
      // A page that merely has a link with such a field in it is not a form.
      guard !form.utf8.contains(where: { $0 == "<" || $0 == "{" }) else { throw error }
      let fields = fields(inForm: form)
      guard ["access_token", "device_code", "error"].contains(where: fields.keys.contains) else {
        throw error
      }
      return fields
    }
  }
}
