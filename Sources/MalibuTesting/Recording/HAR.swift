import Foundation
import Malibu

/// An HTTP Archive 1.2 file. Fields that replay does not need are written because the format requires them,
/// and are never read.
struct HAR: Encodable {
  struct Log: Encodable {
    let version: String = "1.2"
    /// This version covers Malibu's custom fields, which start with an underscore, and how secrets are
    /// masked.
    let creator: [String: String] = ["name": "Malibu", "version": "1"]
    let entries: [Entry]
  }

  struct Entry: Encodable {
    let startedDateTime: String
    let time: Double
    let request: Request
    let response: Response
    let cache: [String: String] = [:]
    let timings: [String: Double]
  }

  struct Request: Encodable {
    let method: String
    let url: String
    let httpVersion: String
    let cookies: [Pair] = []
    let headers: [Pair]
    let queryString: [Pair]
    let postData: Content?
    let headersSize: Int = -1
    let bodySize: Int
  }

  struct Response: Encodable {
    /// 0 if no reply arrived.
    let status: Int
    let statusText: String = ""
    let httpVersion: String
    let cookies: [Pair] = []
    let headers: [Pair]
    let content: Content
    let redirectURL: String
    let headersSize: Int = -1
    let bodySize: Int = -1
    /// The kind of error that came in place of the reply, or of the rest of its body.
    let failure: String?

    private enum CodingKeys: String, CodingKey {
      case status, statusText, httpVersion, cookies, headers, content, redirectURL, headersSize, bodySize
      case failure = "_failure"
    }
  }

  struct Content: Codable {
    var size: Int?
    var mimeType: String?
    var text: String?
    var encoding: String?
    var comment: String?
  }

  struct Pair: Codable {
    let name: String
    let value: String
  }

  let log: Log
}

extension HAR {
  /// The parts of an entry that replaying needs.
  struct SavedEntry: Decodable {
    struct Request: Decodable {
      let method: String
      let url: String
      let postData: PostData?
    }

    struct PostData: Decodable {
      struct Field: Decodable {
        let name: String?
        let value: String?
      }

      let mimeType: String?
      let text: String?
      let params: [Field]?

      init(from decoder: any Decoder) throws {
        let members = try decoder.container(keyedBy: CodingKeys.self)
        mimeType = try members.decodeIfPresent(String.self, forKey: .mimeType)
        text = try members.decodeIfPresent(String.self, forKey: .text)
        // Exporters fill it loosely, and it is needed only without a text.
        params = try? members.decodeIfPresent([Field].self, forKey: .params)
      }

      private enum CodingKeys: String, CodingKey {
        case mimeType, text, params
      }
    }

    struct Response: Decodable {
      let status: Int?
      let headers: [Pair]?
      let content: Content?
      let failure: String?

      private enum CodingKeys: String, CodingKey {
        case status, headers, content
        case failure = "_failure"
      }
    }

    let request: Request
    let response: Response?
  }

  private struct SavedFile: Decodable {
    struct Log: Decodable { let entries: [EntryResult] }
    let log: Log
  }

  /// Catches an entry's decoding error, so that it can be reported with the entry's number and URL.
  private struct EntryResult: Decodable {
    private struct Label: Decodable { let request: Target }
    private struct Target: Decodable { let url: String }

    let url: String?
    let exchange: Result<RecordedExchange?, any Error>

    init(from decoder: any Decoder) {
      url = try? Label(from: decoder).request.url
      exchange = Result { try RecordedExchange(SavedEntry(from: decoder)) }
    }
  }

  /// The exchanges in a file's bytes, without the entries that could never answer a request.
  static func exchanges(in data: Data, named name: String) throws -> [RecordedExchange] {
    func failure(_ subject: String, _ error: any Error) -> NetworkError {
      let cause = (error as? DecodingError)?.summary ?? (error as? NetworkError)?.reason ?? "\(error)"
      return NetworkError(
        kind: .decoding, reason: "\(subject): \(cause)", underlyingError: error, wasSent: false)
    }
    let saved: SavedFile
    do {
      saved = try JSONCoder().decode(SavedFile.self, from: data)
    } catch {
      throw failure("\(name) is not a HAR file", error)
    }
    return try saved.log.entries.enumerated().compactMap { index, entry in
      do {
        var exchange = try entry.exchange.get()
        exchange?.number = index + 1
        return exchange
      } catch {
        let url = entry.url.map { " (\(Redaction.standard.apply(toURL: $0)))" } ?? ""
        throw failure("entry \(index + 1)\(url) of \(name) is broken", error)
      }
    }
  }
}

extension HAR.Pair {
  static func pairs(in form: String) -> [HAR.Pair] {
    form.replacingOccurrences(of: "+", with: " ").pieces(separatedBy: "&").filter { !$0.isEmpty }.map {
      let (name, value) = $0.cut(at: "=")
      return HAR.Pair(name: PercentEncoding.unescape(name), value: PercentEncoding.unescape(value ?? ""))
    }
  }
}

extension MediaType {
  var mayBeUTF8: Bool { parameter("charset")?.equalsIgnoringCase("utf-8") ?? true }
  var isForm: Bool { subtype == "x-www-form-urlencoded" }
}

/// A request and its reply as recorded, before secrets are masked, and their conversion to a HAR entry.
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
    statusCode = reply.statusCode
    headers = reply.headers
    metrics = reply.metrics
    body = reply.body.whole ?? Data()
  }

  func entry(through scrubber: inout Scrubber) -> HAR.Entry {
    let url = request.address.origin.description + scrubber.scrub(target: request.address.target)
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

  /// Omits a multipart or binary body, which cannot be searched for secrets and is not needed for replay.
  private func postData(through scrubber: inout Scrubber) -> HAR.Content? {
    let type = request.headers.mediaType
    guard type?.type != "multipart",
      let text = request.body?.uncompressed.data.flatMap({ String(validating: $0, as: UTF8.self) })
    else { return nil }
    return HAR.Content(
      mimeType: request.headers["Content-Type"] ?? "",
      text: scrubber.scrub(body: text, of: type, status: nil))
  }

  /// A body with no secrets keeps its exact bytes.
  private func content(through scrubber: inout Scrubber) -> HAR.Content {
    let type = headers.mediaType
    let label = headers["Content-Type"] ?? ""
    if let text = try? TextDecoder.text(of: body, charset: type?.parameter("charset")) {
      let clean = scrubber.scrub(body: text, of: type, status: statusCode)
      let mayBeUTF8 = type?.mayBeUTF8 ?? true
      if !clean.utf8.elementsEqual(text.utf8) || (mayBeUTF8 && body.elementsEqual(text.utf8)) {
        return HAR.Content(size: clean.utf8.count, mimeType: label, text: clean)
      }
    }
    return HAR.Content(
      size: body.count, mimeType: label, text: body.base64EncodedString(), encoding: "base64")
  }
}
