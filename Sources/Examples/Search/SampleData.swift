import Foundation
import Malibu

/// Stands in for the search server, with the files in Fixtures/search.
enum SampleData {
  static let environment = ServerEnvironment(baseUrl: "https://search.invalid")

  static func file(_ name: String) -> Mock {
    Mock(fileURL: URL(fileURLWithPath: #filePath + "/../../../../Fixtures/search/\(name).json").standardized)
  }

  /// Mocks for a whole locator. They know one search, for "sea", and refuse whoever has not logged in.
  static func server() -> MockProvider<Request> {
    let mocks = MockProvider<Request>()
    mocks.isStrict = true
    mocks.register(file("token"), matching: RequestMatcher(method: .post, path: "oauth/token"))
    mocks.register(Mock(statusCode: 401), matching: RequestMatcher(isAuthenticated: false))
    let books = "search/1.1/books"
    mocks.register(file("no-hits"), matching: RequestMatcher(path: books, isAuthenticated: true))
    for page in 1...3 {
      mocks.register(
        file("sea-\(page)"),
        matching: RequestMatcher(path: books, parameters: ["q": "sea", "page": page], isAuthenticated: true))
    }
    mocks.register(
      file("suggestions"), matching: RequestMatcher(path: "search/1.1/suggestions", isAuthenticated: true))
    return mocks
  }
}
