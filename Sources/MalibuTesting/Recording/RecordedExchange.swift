import Foundation
import Malibu

/// One entry of a recording, ready to answer with.
struct RecordedExchange: Sendable {
  /// What a transport can throw.
  private static let failures: [NetworkError.Kind] = [
    .invalidRequest, .unreachable, .timedOut, .connectionLost, .tls, .invalidResponse, .responseTooLarge,
  ]

  let request: RequestOutline
  let statusCode: Int
  private var headers: Headers
  /// `nil` if there was a body and the browser did not save it.
  let body: Data?
  private let failure: NetworkError.Kind?

  /// Gives `nil` for an entry that is not HTTP, such as a `data:` URL, and for one that a browser gave up on.
  init?(_ entry: HAR.SavedEntry) throws {
    let scheme = entry.request.url.cut(at: ":").head.lowercased()
    if scheme != "http", scheme != "https", scheme.isToken, entry.request.url.contains(":") { return nil }
    request = RequestOutline(
      method: entry.request.method, url: try HTTPURL(absolute: entry.request.url),
      body: entry.request.postData?.text, type: entry.request.postData?.mimeType)
    guard let response = entry.response else { return nil }
    statusCode = max(0, response.status ?? 0)
    failure = response.failure.map { name in Self.failures.first { $0.description == name } ?? .connectionLost
    }
    guard statusCode > 0 || failure != nil else { return nil }
    guard statusCode == 0 || (100...999).contains(statusCode) else {
      throw NetworkError(kind: .decoding, reason: "\(statusCode) is not a status")
    }
    // Names that start with a colon are HTTP/2's own, and a line break is how Firefox joins repeated fields.
    headers = Headers(
      (response.headers ?? []).filter { !$0.name.hasPrefix(":") }.flatMap { field in
        field.value.pieces(separatedBy: "\n").map { (field.name, $0) }
      })
    body = try response.content.map(Self.bytes) ?? Data()
    describeBody(as: response.content)
  }

  private static func bytes(of content: HAR.Content) throws -> Data? {
    guard let text = content.text else { return content.size ?? 0 > 0 ? nil : Data() }
    guard let encoding = content.encoding, !encoding.isEmpty else { return Data(text.utf8) }
    guard encoding.equalsIgnoringCase("base64"),
      let data = Data(base64Encoded: Data(text.utf8.filter { $0 > 0x20 }))
    else {
      throw NetworkError(kind: .decoding, reason: "the body is marked \(encoding), and is not valid base64")
    }
    return data
  }

  /// A HAR holds a body decompressed, and its text as Unicode, under the headers that it had on the wire.
  private mutating func describeBody(as content: HAR.Content?) {
    if headers["Content-Type"] == nil, let type = content?.mimeType, !type.isEmpty {
      headers["Content-Type"] = type
    }
    guard let body, !body.isEmpty else { return }
    (headers["Content-Encoding"], headers["Transfer-Encoding"]) = (nil, nil)
    if headers["Content-Length"] != nil, failure == nil { headers["Content-Length"] = String(body.count) }
    if content?.encoding?.isEmpty != false, let type = headers.mediaType, !type.mayBeUTF8 {
      headers["Content-Type"] = "\(type.type)/\(type.subtype); charset=utf-8"
    }
  }

  func reply(statusCode: Int) throws -> Reply {
    let error = failure.map {
      NetworkError(kind: $0, reason: "it failed so when it was recorded")
    }
    if statusCode == 0, let error { throw error }
    guard
      let data = body ?? ((300..<400).contains(statusCode) || request.method == "HEAD" ? Data() : nil)
    else {
      throw NetworkError(
        kind: .invalidRequest, reason: "the recording has this reply, but was saved without its body")
    }
    let unread = Locked<Data?>(data)
    let stream = error.map { error in
      ByteStream {
        guard let chunk = unread.withLock({ $0.take() }) else { throw error }
        return chunk
      }
    }
    return Reply(statusCode: statusCode, headers: headers, body: stream ?? ByteStream(data), source: .mock)
  }
}

extension MediaType {
  var mayBeUTF8: Bool { parameter("charset")?.equalsIgnoringCase("utf-8") ?? true }
  var isForm: Bool { subtype == "x-www-form-urlencoded" }
}
