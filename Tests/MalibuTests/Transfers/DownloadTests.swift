import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite final class DownloadTests: Sendable {
  private let folder: TemporaryFolder
  private var target: URL { folder.file("dump.bin") }
  private var contents: [String] {
    ((try? FileManager.default.contentsOfDirectory(atPath: folder.path)) ?? []).sorted()
  }

  init() throws { folder = try TemporaryFolder() }
  deinit { folder.remove() }

  /// The first four of ten bytes.
  private static func cut(_ fields: String = "ETag: \"a\"") -> LoopbackServer.Reply {
    [.raw("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\(fields)\r\n\r\n0123"), .close]
  }

  private static func rest(_ range: String = "4-9/10", tag: String = "\"a\"") -> LoopbackServer.Reply {
    .text("456789", status: 206, headers: ["Content-Range": "bytes \(range)", "ETag": tag])
  }

  private func text(_ url: URL) throws -> String { try String(contentsOf: url, encoding: .utf8) }

  @Test func replacesTheFileKeepsItsModeAndLeavesNothingElse() async throws {
    let server = try LoopbackServer { _ in .text("new", headers: ["ETag": "\"a\""]) }
    try folder.write("old", to: "dump.bin")
    chmod(target.path, 0o600)
    let saved = try await client(for: server.url).download(.get("dump"), to: target).value
    #expect(try saved.body == target && text(target) == "new" && contents == ["dump.bin"])
    #expect(try FileManager.default.attributesOfItem(atPath: target.path)[.posixPermissions] as? Int == 0o600)
  }

  @Test func aRefusalOrACutLeavesTheOldFile() async throws {
    struct Never: Validating, Error { func validate(_ response: Response) throws { throw self } }
    let server = try LoopbackServer(replies: [.text("gone", status: 404), Self.cut("X: 1"), .text("bad")])
    let api = client(for: server.url)
    try folder.write("old", to: "dump.bin")
    let missing = try await failure(of: api.download(.get("dump"), to: target))
    #expect(missing.kind == .unacceptableStatusCode && missing.response?.data == Data("gone".utf8))
    #expect(try await failure(of: api.download(.get("dump"), to: target)).kind == .connectionLost)
    var picky = Request.get("dump")
    picky.validators = [Never()]
    await #expect(throws: Never.self) { try await api.download(picky, to: self.target).value }
    #expect(try text(target) == "old" && contents == ["dump.bin"])
  }

  @Test(arguments: [("ETag", "\"a\""), ("Last-Modified", "Sun, 06 Nov 1994 08:49:37 GMT")])
  func anotherClientResumes(name: String, value: String) async throws {
    let rest = LoopbackServer.Reply.text(
      "456789", status: 206, headers: ["Content-Range": "bytes 4-9/10", name: value])
    let server = try LoopbackServer(replies: [Self.cut("\(name): \(value)"), .status(503), rest])
    for _ in 0..<2 { _ = try await failure(of: client(for: server.url).download(.get("dump"), to: target)) }
    let counts = Locked<[TransferProgress]>([])
    let api = client(for: server.url)
    // Otherwise so small a download could be over before it is observed.
    api.suspend()
    let download = api.download(.get("dump"), to: target).onProgress { count in
      counts.withLock { $0.append(count) }
    }
    api.resume()
    let saved = try await download.value
    #expect(try text(target) == "0123456789" && contents == ["dump.bin"] && saved.response.statusCode == 200)
    #expect(server.requests.map { $0.headers["Range"] } == [nil, "bytes=4-", "bytes=4-"])
    #expect(server.requests.last?.headers["If-Range"] == value)
    #expect(
      counts.value.allSatisfy { $0.completed >= 4 && $0.total == 10 } && counts.value.last?.completed == 10)
  }

  @Test(
    arguments: [
      [], [.status(416)], [rest(tag: "\"b\"")], [rest("3-8/10")], [rest("4-9/11")], [rest("4-9")],
    ] as [[LoopbackServer.Reply]])
  func startsAgainUnlessTheRangeIsTheRestOfTheSameFile(misfits: [LoopbackServer.Reply]) async throws {
    let server = try LoopbackServer(replies: [Self.cut()] + misfits + [.text("changed")])
    let api = client(for: server.url)
    _ = try await failure(of: api.download(.get("dump"), to: target))
    _ = try await api.download(.get("dump"), to: target).value
    #expect(try text(target) == "changed" && contents == ["dump.bin"])
  }

  @Test(arguments: [("ETag: W/\"a\"", "dump"), ("X: 1", "dump"), ("ETag: \"a\"", "other")])
  func asksForNoRangeWithoutProofOfTheSameFile(fields: String, second: String) async throws {
    let server = try LoopbackServer(replies: [Self.cut(fields), .text("whole")])
    let api = client(for: server.url)
    _ = try await failure(of: api.download(.get("dump"), to: target))
    _ = try await api.download(.get(second), to: target).value
    #expect(try text(target) == "whole" && server.requests.last?.headers["Range"] == nil)
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func resumesAVersionOnePartialFileFromNginx() async throws {
    let nginx = try await Nginx.shared()
    let url = nginx.url.appendingPathComponent("1k.json")
    let tag = try #require(try await client(for: nginx.url).request(.head(url)).value.headers["ETag"])
    let stem = ".malibu-\(SHA256.hex(of: "dump.bin").prefix(16)).partial"
    let quoted = tag.replacingOccurrences(of: "\"", with: "\\\"")
    let note =
      #"{"version":1,"source":"\#(SHA256.hex(of: url.absoluteString))","point":{"validator":"\#(quoted)","total":1024}}"#
    try folder.write(note, to: stem + ".json")
    try folder.write("KEPT", to: stem)
    _ = try await client(for: nginx.url).download(.get(url), to: target).value
    #expect(try text(target) == "KEPT" + Nginx.smallJson.dropFirst(4))
  }

  @Test func twoDownloadsToOnePathDoNotMix() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { request in
      let piece = String(repeating: String(request.path.dropFirst()), count: 1000)
      return [
        .head(headers: ["ETag": "\"a\"", "Transfer-Encoding": "chunked"]), .chunk(piece), .wait(for: gate),
        .chunk(piece), .lastChunk,
      ]
    }
    let api = client(for: server.url)
    let both = when(["a", "b"].map { api.download(.get($0), to: target) })
    _ = try await server.waitForRequests(2)
    gate.open()
    _ = try await both.value
    #expect(["a", "b"].map { String(repeating: $0, count: 2000) }.contains(try text(target)))
    #expect(contents == ["dump.bin"])
  }

  @Test(arguments: [
    ("attachment; filename=\"a; b.txt\"", "a; b.txt"), ("attachment; filename=\"../../evil\"", "evil"),
    ("attachment; filename=..", "the name"), ("attachment; filename=\".bashrc\"", "bashrc"),
    (#"attachment; filename="C:\\dir\\x.exe""#, "x.exe"), ("inline", "the name"),
    ("attachment; filename=plain; filename*=UTF-8''..%2Fcaf%C3%A9%0A%00.txt", "café.txt"),
    ("attachment; filename=\"r%C3%A9sum%C3%A9.pdf\"", "résumé.pdf"),
    ("attachment; filename=100%.txt", "100%.txt"),
    ("attachment; filename=%2E%2E%2F%2Eevil%00", "evil"), ("attachment; filename=5%EF.txt", "5%EF.txt"),
    ("attachment; filename*=utf8''caf%C3%A9", "café"), ("attachment; filename*=windows-1251'ru'%E6", "ж"),
    ("attachment; filename*=unheard-of''%E9; filename=plain", "plain"),
    (
      "attachment; filename=\(String(repeating: "n", count: 300)).txt",
      String(repeating: "n", count: 196) + ".txt"
    ),
  ])
  func aServersFileNameStaysInTheFolder(disposition: String, expected: String) async throws {
    let server = try LoopbackServer { _ in .text("x", headers: ["Content-Disposition": disposition]) }
    let saved = try await client(for: server.url).download(.get("the name"), to: folder.url).value
    #expect(contents == [expected] && saved.body.path == folder.file(expected).path)
  }

  @Test func withNoDestinationItGoesToATemporaryFile() async throws {
    let api = client(
      for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in Mock(data: Data("x".utf8)) })
    let file = try await api.download(.get("report.pdf")).value.body
    defer { try? FileManager.default.removeItem(at: file.deletingLastPathComponent()) }
    #expect(try file.lastPathComponent == "report.pdf" && text(file) == "x")
  }

  @Test func aPlaceThatCannotBeWrittenIsAStorageError() async throws {
    let server = try LoopbackServer { _ in .text("x") }
    let below = try folder.write("", to: "file").appendingPathComponent("sub/dump.bin")
    let error = try await failure(of: client(for: server.url).download(.get("dump"), to: below))
    #expect(error.kind == .storage && error.reason.contains(folder.path) && server.requests.isEmpty)
  }

  @Test func aDiskThatTakesNoMoreIsAStorageError() async throws {
    let server = try LoopbackServer { _ in .generated(count: 1 << 20) }
    let arguments = ["download", folder.path, server.url.absoluteString, "file-limit=100000"]
    let output = try await ChildProcess.output(of: Executable.built("Probe"), ["outbox"] + arguments)
    #expect(output.hasPrefix("refused storage") && contents.isEmpty)
  }

  @Test func cancellingClosesTheTransferAndWritesNoFile() async throws {
    let server = try LoopbackServer { _ in
      [.head(headers: ["Transfer-Encoding": "chunked"]), .chunk("0123"), .stall]
    }
    let started = Promise<Void>()
    let download = client(for: server.url).download(.get("dump"), to: target).onProgress { _ in
      started.resolve()
    }
    try await started.value
    download.cancel()
    try await server.waitForClientCloses(1)
    #expect(!contents.contains("dump.bin"))
  }
}
