import Foundation
import MalibuStorage

/// The bytes of an offline record: its request, and the reply that refused it.
///
/// docs/offline.md describes the format. Users' stores hold it, so a key may be added but never changed.
enum Archive {
  private struct ReplyHead: Codable {
    var status: Int
    var headers: [[String]]
  }

  /// The request's files must already be copies, since only their names are kept.
  static func content(of request: Request, date: Date) throws -> Data {
    try RequestArchive.content(of: request, date: date, reference: \.lastPathComponent)
  }

  static func reply(from response: Response) throws -> Data {
    let fields = response.headers.filter { !$0.name.equalsIgnoringCase("Set-Cookie") }.map {
      [$0, $1]
    }
    return try RequestArchive.pack(
      ReplyHead(status: response.statusCode, headers: fields), response.data.prefix(1 << 20))
  }

  /// Reads a record whose files are in `files`.
  static func entry(from record: RequestRecord, files: URL) throws -> StoredRequest {
    let (request, date) = try RequestArchive.request(from: record.content) { name in
      name.isToken && name != ".." ? files.appendingPathComponent(name) : nil
    }
    guard request.storePolicy != .unspecified else { throw RequestArchive.Unreadable() }
    return StoredRequest(
      id: record.id, request: request, date: date, attempts: record.attempts,
      refusal: record.reply.flatMap(refusal))
  }

  /// A reply that cannot be read is no reason to give up on its request.
  private static func refusal(from archived: Data) -> StoredRequest.Refusal? {
    guard let (head, body): (ReplyHead, Data) = try? RequestArchive.unpack(archived) else { return nil }
    let fields: [Headers.Element] = head.headers.filter { $0.count == 2 }.map { ($0[0], $0[1]) }
    return StoredRequest.Refusal(statusCode: head.status, headers: Headers(fields), data: Data(body))
  }
}
