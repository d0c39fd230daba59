import Foundation
import Malibu
import MalibuTesting

/// What the suites for streams, lines and events share.
enum StreamFixtures {

  /// The start of a chunked reply that has not ended.
  static func opening(_ text: String) -> LoopbackServer.Reply {
    [.head(headers: ["Transfer-Encoding": "chunked", "Content-Type": "text/event-stream"]), .chunk(text)]
  }

  /// The text's bytes one at a time, and cut in two at each place.
  static func splits(of text: String) -> [[Data]] {
    let bytes = Data(text.utf8)
    return [bytes.map { Data([$0]) }] + (0...bytes.count).map { [bytes.prefix($0), bytes.dropFirst($0)] }
  }

  static func body(_ chunks: [Data]) -> ByteStream {
    let rest = Locked(chunks[...])
    return ByteStream(next: { rest.withLock { $0.popFirst() } })
  }

  static func all<Source: AsyncSequence>(_ source: Source) async throws -> [Source.Element] {
    try await source.reduce(into: []) { $0.append($1) }
  }

  /// A client whose every reply is exactly these chunks.
  static func client(answering chunks: [Data]) -> Networking<Request> {
    struct Chunks: Transport {
      let chunks: [Data]
      func send(_ request: PreparedRequest) async throws -> Reply {
        .init(
          statusCode: 200, headers: ["Content-Type": "text/event-stream"], body: StreamFixtures.body(chunks))
      }
    }
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = "http://127.0.0.1"
    settings.offline.store = MemoryRequestStore()
    return Networking(sessionConfiguration: settings, transport: Chunks(chunks: chunks))
  }
}
