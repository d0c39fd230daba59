import Malibu

struct Note: Codable, Equatable {
  let id: String
  let text: String
}

enum NotesAPI: RequestConvertible {
  case list
  case save(Note)

  static let headers: [String: String] = ["Accept": "application/json"]

  var request: Request {
    switch self {
    case .list:
      return .get("notes", cachePolicy: .networkFirstCacheIfFailed)
    case .save(let note):
      var request = Request.put("notes/\(segment: note.id)")
      request.body = .encodable(note)
      return request
    }
  }
}
