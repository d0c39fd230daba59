import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct OrdinaryFileTests {
  @Test(arguments: SavedForm.allCases) func aReplyReadsTheSameHoweverItWasSaved(form: SavedForm) async throws
  {
    let texts = [
      "/json": "{\n\"título\": \"Été 😀\"\n}\n", "/lines": "\"é\"\n\"😀\"\n",
      "/events": "data: é\n\ndata: 😀\n\n",
    ]
    let server = try LoopbackServer {
      .data(form.bytes(of: texts[$0.path] ?? ""), headers: ["Content-Type": "text/event-stream"])
    }
    let api = client(for: server.url)
    #expect(
      try await api.load(TypedRequest<String>(.get("json"), rootKeys: ["título"])).value.body == "Été 😀")
    #expect(try await api.request(.get("json")).toJsonDictionary().value["título"] as? String == "Été 😀")
    #expect(
      try await api.request(.get("lines")).toString().value.split(whereSeparator: \.isNewline) == [
        "\"é\"", "\"😀\"",
      ])
    #expect(
      try await api.stream(.get("lines")).body.lines.reduce(into: []) { $0.append($1) } == ["\"é\"", "\"😀\""])
    #expect(
      try await api.stream(.get("lines")).jsonLines(of: String.self).reduce(into: []) { $0.append($1) } == [
        "é", "😀",
      ])
    #expect(try await api.events(.post("events")).reduce(into: []) { $0.append($1.data) } == ["é", "😀"])
  }

  @Test func aByteOrderMarkAloneIsAnEmptyBody() async throws {
    let server = try LoopbackServer { _ in .json("\u{FEFF}") }
    let reply = client(for: server.url).request(.get("a"))
    #expect(try await kind(of: reply.decode(using: [Int].self)) == .emptyBody)
    #expect(try await kind(of: reply.toJsonDictionary()) == .emptyBody)
  }

  @Test func brokenJSONSaysWhere() async throws {
    let server = try LoopbackServer { _ in .json("[1, NaN]") }
    let error = try await failure(of: client(for: server.url).request(.get("a")).decode(using: [Double].self))
    #expect(error.reason.contains("line 1, column 5"), "\(error)")
  }

  @Test func unlabelledLatin1NamesTheCause() async throws {
    let server = try LoopbackServer { _ in .data(Data([0x22, 0xE9, 0x22])) }
    let reply = client(for: server.url).request(.get("a"))
    #expect(try await failure(of: reply.toString()).reason == "the body is not valid utf-8")
    #expect(try await failure(of: reply.decode(using: String.self)).reason == "the body is not valid utf-8")
  }

  @Test func accentsSurviveInPathsAndNames() async throws {
    let server = try LoopbackServer {
      .data($0.body, headers: ["Content-Disposition": "attachment; filename*=ISO-8859-1''r%E9sum%E9.txt"])
    }
    let folder = try TemporaryFolder()
    let api = client(for: server.url) {
      $0.directory = folder.file("données")
      $0.name = "Zoë"
      $0.offline.store = nil
    }
    let original = try folder.write("é", to: "cafe\u{301} crème.txt")
    #expect(
      try await api.request(.upload(file: original, to: "é", storePolicy: .durable)).toString().value == "é")
    let saved = try await api.download(
      .upload(file: original, to: "é"), to: folder.url.appendingPathComponent("reçu/")
    ).value.body
    #expect(try saved.path.hasSuffix("/reçu/résumé.txt") && String(contentsOf: saved, encoding: .utf8) == "é")
    #expect(server.requests.map(\.path) == ["/%C3%A9", "/%C3%A9"])
  }
}
