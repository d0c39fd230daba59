import Foundation
import Malibu

/// A property that must hold for any bytes. The tests try it on seeded changes to its samples, and `make fuzz`
/// on whatever libFuzzer makes of them.
package struct ParserCheck: Sendable, CustomStringConvertible {
  package struct Violation: Error, CustomStringConvertible {
    package let description: String
  }

  package static let all: [ParserCheck] = [
    headers, mediaTypes, dates, cacheControl, links, urls, cookies, events, replies, har, storedRequests,
    migratedEntries, entryNotes, enqueuedRows, statementRows, logLines, maskedBodies,
    json, jsonBodies, jsonDates, forms,
    multipart, exports, tokenReplies, signInFlows, signIns,
    contentTypes, fileNames, bypassLists, byteEscapes,
    frames, deflateAnswers, upgradeReplies, traceparents, addresses, trailers,
  ]

  package let description: String
  package let samples: [Data]
  /// Gives whether the input was valid enough for the property to be put to the test.
  package let run: @Sendable (Data) async throws -> Bool

  init(_ name: String, samples: [String], run: @escaping @Sendable (Data) async throws -> Bool) {
    self.init(name, bytes: samples.map { Data($0.utf8) }, run: run)
  }

  init(_ name: String, bytes: [Data], run: @escaping @Sendable (Data) async throws -> Bool) {
    description = name
    samples = bytes
    self.run = run
  }
}

func require(_ condition: Bool, _ property: String) throws {
  guard condition else { throw ParserCheck.Violation(description: "It does not hold that \(property).") }
}

extension Data {
  var text: String { String(decoding: self, as: UTF8.self) }
}

/// A transport that is a closure.
struct Answering: Transport {
  let answer: @Sendable (PreparedRequest) -> Reply

  func send(_ request: PreparedRequest) -> Reply { answer(request) }
}

/// A client with no sockets or files behind it.
func client(delegate: (any SessionDelegate)? = nil, over transport: any Transport) -> Networking<Request> {
  var settings = SessionConfiguration.ephemeral
  settings.baseUrl = "https://www.library.example/v1"
  settings.offline.store = MemoryRequestStore()
  return Networking(sessionConfiguration: settings, sessionDelegate: delegate, transport: transport)
}
