import Foundation
import Malibu

/// `swift run Search WORDS` logs in and prints every page of results.
///
/// It uses the server at SEARCH_URL with SEARCH_KEY and SEARCH_SECRET, or else the sample data.
@main
struct SearchCommand {
  struct Failure: Error, CustomStringConvertible {
    let description: String
  }

  static func main() async {
    let words = CommandLine.arguments.dropFirst().joined(separator: " ")
    do {
      let locator = try locator(from: ProcessInfo.processInfo.environment)
      try await search(for: words.isEmpty ? "sea" : words, with: locator) { @Sendable in print($0) }
    } catch {
      FileHandle.standardError.write(Data("\(error)\n".utf8))
      exit(1)
    }
  }

  static func locator(from variables: [String: String]) throws -> ServiceLocator {
    guard let url = variables["SEARCH_URL"] else {
      let locator = locator(for: SampleData.environment, key: "sample", secret: "sample")
      locator.client.mockProvider = SampleData.server()
      return locator
    }
    guard let key = variables["SEARCH_KEY"], let secret = variables["SEARCH_SECRET"] else {
      throw Failure(description: "SEARCH_URL needs SEARCH_KEY and SEARCH_SECRET")
    }
    return locator(for: ServerEnvironment(baseUrl: url), key: key, secret: secret)
  }

  static func search(for text: String, with locator: ServiceLocator, output: (String) -> Void) async throws {
    guard let service = locator.service(forType: SearchService.self) else {
      throw Failure(description: "the search service is not registered")
    }
    try await locator.authenticate().value
    var count = 0
    for try await page in service.results(for: text) {
      for hit in page.body.hits {
        count += 1
        output("\(count). \(hit.title) (\(hit.year))")
      }
    }
    guard count == 0 else { return }
    let suggestions = try await service.suggestions(for: text).value
    output("Nothing found." + (suggestions.isEmpty ? "" : " Try: " + suggestions.joined(separator: ", ")))
  }

  private static func locator(for environment: ServerEnvironment, key: String, secret: String)
    -> ServiceLocator
  {
    ServiceLocator(
      services: [SearchService.self], environment: environment, applicationKey: key,
      applicationSecret: secret,
      sessionConfiguration: .ephemeral)
  }
}
