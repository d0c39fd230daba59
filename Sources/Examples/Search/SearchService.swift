import Malibu

struct Hit: Decodable, Equatable {
  let title: String
  let year: Int
}

struct ResultPage: Decodable {
  let hits: [Hit]
  /// Missing from the last page.
  let nextPage: Int?
}

struct SearchService: Service {
  static let servicePath: String = "search"
  static let serviceVersion: String = "1.1"

  let client: ServiceClient

  /// A promise.
  func suggestions(for text: String) -> Promise<[String]> {
    client.load(TypedRequest<[String]>(.get("suggestions", parameters: ["q": text]))).then { $0.body }
  }

  /// A cold sequence: each page is fetched when a loop asks for it.
  func results(for text: String) -> Pages<ResultPage> {
    let first: Request = .get("books", parameters: ["q": text, "page": 1])
    return client.pages(TypedRequest<ResultPage>(first)) { page in
      page.body.nextPage.map { first.adding(parameters: ["page": $0]) }
    }
  }

  /// An async value, from no more pages than it takes.
  func firstHits(_ count: Int, for text: String) async throws -> [Hit] {
    guard count > 0 else { return [] }
    var hits: [Hit] = []
    for try await page in results(for: text) {
      hits += page.body.hits
      if hits.count >= count { break }
    }
    return Array(hits.prefix(count))
  }
}
