import Foundation
import Malibu
import MalibuTesting

/// With no argument, a tour of Malibu against a local server. Given a URL, fetches that instead.
@main
enum Demo {
  struct Surprise: Error, CustomStringConvertible {
    let description: String
  }

  static func main() async {
    let arguments = Array(CommandLine.arguments.dropFirst())
    do {
      switch arguments.count {
      case 0: try await tour()
      case 1: try await fetch(arguments[0])
      case 3 where arguments[0] == "--replay":
        try await replay(baseUrl: arguments[1], folder: URL(fileURLWithPath: arguments[2]))
      default: throw Surprise(description: "Usage: Demo [URL]")
      }
    } catch {
      FileHandle.standardError.write(Data("\(error)\n".utf8))
      exit(1)
    }
  }

  static func tour() async throws {
    let folder = FileManager.default.temporaryDirectory.appendingPathComponent("malibu-demo-\(UUID())")
    defer { try? FileManager.default.removeItem(at: folder) }
    let address = try LoopbackServer.ReservedPort()
    let api = Library.client(baseUrl: address.url.absoluteString, folder: folder)

    say("1. Fetch, validate and decode.")
    var server = try startLibraryServer(at: address)
    let books = try await api.request(.books)
      .validate()
      .decode(using: [Book].self)
      .done { books in say("   The library has \(books.map(\.title).joined(separator: " and ")).") }
      .value
    try expect(books.count == 2, "two books")

    say("2. Add a book while the server is down.")
    server.stop()
    do {
      _ = try await api.request(.add(title: "Solaris")).value
      try expect(false, "the request to fail")
    } catch let error as NetworkError where error.isStored {
      say("   The request failed as \(error.kind) and is stored on disk.")
    }

    say("3. Bring the server back, and replay from a new process.")
    server = try startLibraryServer(at: address)
    try runAgain(with: ["--replay", address.url.absoluteString, folder.path])
    let added = try server.requests.map { try JSONDecoder().decode(Book.self, from: $0.body) }
    try expect(added.map(\.title) == ["Solaris"], "the server to get the book once")
    try expect(api.offlineStore.pending().isEmpty, "the store to be empty")
    say("   The server got Solaris, and the store is empty.")

    say("4. Download a file.")
    let bar = ProgressBar()
    let file = try await api.download(.catalogue, to: folder.appendingPathComponent("catalogue"))
      .onProgress { bar.draw($0) }
      .value.body
    bar.finish()
    try expect(Data(contentsOf: file).count == catalogueSize, "the whole catalogue")
  }

  static func replay(baseUrl: String, folder: URL) async throws {
    let delivered = try await Library.client(baseUrl: baseUrl, folder: folder).replay().value.delivered
      .count
    try expect(delivered == 1, "one stored request to be delivered")
    say("   Process \(getpid()) delivered the stored request.")
  }

  static func fetch(_ url: String) async throws {
    let api = Networking<Request>(sessionConfiguration: .ephemeral)
    let reply = api.request(Request.get(url)).validate()
    let response: Response = try await reply.value
    say("\(response.statusCode) from \(url)")
    for (name, value) in response.headers { say("\(name): \(value)") }
    say("")
    say((try? await reply.toString().value) ?? "(\(response.data.count) bytes that are not text)")
  }

  private static func runAgain(with arguments: [String]) throws {
    let process = Process()
    process.executableURL = Bundle.main.executableURL
    process.arguments = arguments
    try process.run()
    process.waitUntilExit()
    try expect(process.terminationStatus == 0, "the second process to succeed")
  }

  private static func expect(_ condition: Bool, _ expectation: String) throws {
    guard condition else { throw Surprise(description: "Expected \(expectation).") }
  }

  /// Unbuffered, so that the lines of the two processes stay in order in a pipe.
  private static func say(_ line: String) {
    FileHandle.standardOutput.write(Data("\(line)\n".utf8))
  }
}
