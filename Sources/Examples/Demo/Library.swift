import Foundation
import Malibu

struct Book: Codable {
  let title: String
}

/// The API of a small library.
enum Library: RequestConvertible {
  case books
  case catalogue
  case add(title: String)

  static let headers: [String: String] = ["Accept": "application/json"]

  var request: Request {
    switch self {
    case .books: Request.get("books")
    case .catalogue: Request.get("catalogue", headers: ["Accept": "*/*"])
    // `.offline` keeps the request on disk if the server cannot be reached.
    case .add(let title): Request.post("books", parameters: ["title": title], storePolicy: .offline)
    }
  }

  /// Clients with the same base URL and folder share their stored requests, in whichever process they are.
  static func client(baseUrl: String, folder: URL) -> Networking<Library> {
    var settings: SessionConfiguration = .default
    settings.baseUrl = baseUrl
    settings.directory = folder
    return Networking(sessionConfiguration: settings)
  }
}
