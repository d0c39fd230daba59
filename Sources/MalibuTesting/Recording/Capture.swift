import Foundation
import Malibu

/// An exchange as it happened, with its secrets still in it.
struct Capture: Sendable {
  let request: PreparedRequest
  let start: Date
  private(set) var statusCode: Int = 0
  private var headers: Headers = [:]
  private var metrics = Metrics()
  var body = Data()
  var failure: NetworkError.Kind?

  init(request: PreparedRequest, start: Date) {
    self.request = request
    self.start = start
  }

  mutating func receive(_ reply: Reply) {
    (statusCode, headers, metrics, body) = (
      reply.statusCode, reply.headers, reply.metrics, reply.body.whole ?? Data()
    )
  }

  func entry(through scrubber: inout Scrubber) -> HAR.Entry {
    let url = request.address.origin.description + scrubber.scrub(text: request.address.target)
    let version = metrics.httpVersion ?? "HTTP/1.1"
    let fields = scrubber.scrub(headers)
    let wait = (metrics.firstByte * 1000).rounded()
    let receive = max(0, (metrics.total * 1000).rounded() - wait)
    return HAR.Entry(
      startedDateTime: start.formatted(Date.ISO8601FormatStyle(includingFractionalSeconds: true)),
      time: wait + receive,
      request: HAR.Request(
        method: request.method.rawValue, url: url, httpVersion: version,
        headers: scrubber.scrub(request.headers),
        queryString: HAR.Pair.pairs(in: url.cut(at: "?").tail ?? ""), postData: postData(through: &scrubber),
        bodySize: request.body?.data?.count ?? 0),
      response: HAR.Response(
        status: statusCode, httpVersion: version, headers: fields, content: content(through: &scrubber),
        redirectURL: fields.first { $0.name.equalsIgnoringCase("Location") }?.value ?? "",
        failure: failure?.description),
      timings: ["send": 0, "wait": wait, "receive": receive])
  }

  /// A multipart or binary body is left out: it cannot be searched for secrets, and replaying does not need it.
  private func postData(through scrubber: inout Scrubber) -> HAR.Content? {
    let type = request.headers.mediaType
    guard type?.type != "multipart",
      let text = request.body?.data.flatMap({ String(validating: $0, as: UTF8.self) })
    else { return nil }
    return HAR.Content(
      mimeType: request.headers["Content-Type"] ?? "",
      text: scrubber.scrub(body: text, of: type, isReply: false))
  }

  /// A body with no secrets keeps its exact bytes.
  private func content(through scrubber: inout Scrubber) -> HAR.Content {
    let type = headers.mediaType
    let label = headers["Content-Type"] ?? ""
    if let text = try? TextDecoder.text(of: body, charset: type?.parameter("charset")) {
      let clean = scrubber.scrub(body: text, of: type, isReply: true)
      if !clean.utf8.elementsEqual(text.utf8) || (type?.mayBeUTF8 != false && body.elementsEqual(text.utf8)) {
        return HAR.Content(size: clean.utf8.count, mimeType: label, text: clean)
      }
    }
    return HAR.Content(
      size: body.count, mimeType: label, text: body.base64EncodedString(), encoding: "base64")
  }
}
