import Foundation
import Malibu
import TestSupport

/// A 1 MB JSON reply made into models, beside the transfer and the decoding with nothing around them.
struct DecodingSuite: Suite {
  struct Trial: Codable {
    let isBare: Bool
    let server: URL
  }

  private struct Book: Codable {
    let id: Int
    let title: String
    let tags: [String]
    let price: Double
  }

  private static let books: [Book] = (0..<12_500).map {
    Book(id: $0, title: "The book numbered \($0)", tags: ["sea", "salt"], price: 9.5)
  }

  let name: String = "decoding"

  func run() async throws -> [Comparison] {
    let nginx = try await Nginx(server: "add_header Cache-Control no-store;")
    try JSONEncoder().encode(Self.books).write(to: nginx.files.file("books.json"))
    let comparison = try await compare(
      "1 MB of JSON, decoded",
      [
        ("bare libcurl and JSONDecoder", Trial(isBare: true, server: nginx.url)),
        ("Malibu", Trial(isBare: false, server: nginx.url)),
      ])
    try await nginx.stop()
    return [comparison]
  }

  func perform(_ trial: Trial) async throws -> Figures {
    let json = try JSONEncoder().encode(Self.books)
    let api: Networking<Request> = .benchmarked(at: trial.server, connections: 1)
    let bare = try BareCurlLoad(
      url: trial.server.appendingPathComponent("books.json"), width: 1, expectedSize: json.count)
    return try await SerialLoad {
      let books: [Book]
      if trial.isBare {
        _ = try bare.run(for: 0)
        books = try JSONDecoder().decode([Book].self, from: json)
      } else {
        books = try await api.request(.get("books.json")).validate().decode(using: [Book].self).value
      }
      return books.count == Self.books.count && books.last?.title == Self.books.last?.title
    }.measure()
  }
}
