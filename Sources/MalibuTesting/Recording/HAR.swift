import Foundation
import Malibu

/// An HTTP Archive 1.2. What replaying does not need is written as the format demands, and never read.
struct HAR: Encodable {
  struct Log: Encodable {
    let version: String = "1.2"
    /// The version is that of the fields which start with an underscore, and of the way secrets are masked.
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
    /// 0 if none came.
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
      let postData: Content?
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

  private struct Saved: Decodable {
    struct Log: Decodable { let entries: [Checked] }
    let log: Log
  }

  /// Keeps an entry's error, so that it can be told together with the entry's number and URL.
  private struct Checked: Decodable {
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
      let cause =
        (error as? DecodingError)?.summary(ofJSON: try? TextDecoder.utf8(ofJSON: data, charset: nil))
        ?? (error as? TextDecoder.Failure)?.reason
        ?? (error as? NetworkError)?.reason ?? "\(error)"
      return NetworkError(
        kind: .decoding, reason: "\(subject): \(cause)", underlyingError: error, wasSent: false)
    }
    let saved: Saved
    do {
      saved = try JSONDecoder().decode(Saved.self, from: TextDecoder.utf8(ofJSON: data, charset: nil))
    } catch {
      throw failure("\(name) is not a HAR file", error)
    }
    return try saved.log.entries.enumerated().compactMap { index, entry in
      do {
        return try entry.exchange.get()
      } catch {
        let url = entry.url.map { " (\(Redaction.standard.apply(toURL: $0)))" } ?? ""
        throw failure("entry \(index + 1)\(url) of \(name) is broken", error)
      }
    }
  }
}
