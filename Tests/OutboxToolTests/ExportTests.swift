import Foundation
import Malibu
import MalibuTesting
import OutboxExport
import TestSupport
import Testing

@Suite struct OutboxToolExportTests {
  @Test func anExportIsLosslessAndImportingTwiceIsHarmless() async throws {
    let rig = try ToolRig { .status($0.path == "/refused" ? 422 : 201) }
    try await rig.add(.post("refused"))
    try await rig.deliver()
    let large = Data.pattern(count: 753_000)
    let upload = try await rig.addUpload(large)
    try await rig.addUpload(Data())
    try await rig.add(.post("child")) {
      $0.delivery.after = [upload]
      $0.delivery.lane = "other"
      $0.body = .data(large)
    }
    for number in 1...2 {
      try await rig.add(.post("events", parameters: ["n": number])) { $0.delivery.batch = "events" }
    }
    let damaged = RequestRecord(
      id: 3, state: .damaged, lane: LaneKey(name: "", owner: ""), isInLine: false, size: 9, notes: Data([1]),
      content: Data([0xFF]))
    _ = try rig.api.offlineStore.outbox.write { try $0.restore(Entry(damaged)) }

    let export = rig.scratch.file("export")
    let copy = SQLiteRequestStore(folder: rig.scratch.file("new/offline"))
    #expect(try await json("export", rig.folder, export.path)["exported"] as? Int == 7)
    #expect(try mode(of: export) == 0o600)
    try await expectFailure("export", rig.folder, export.path, saying: "exists")
    for expected in [[7, 0], [0, 7]] {
      let tally = try await json("import", copy.location.path, export.path)
      #expect(["imported", "alreadyThere"].map { tally[$0] as? Int } == expected)
      #expect(try copy.allRecords() == rig.records.allRecords())
    }
    let copies = try files(in: copy.location.appendingPathComponent("files"))
    #expect(
      try copies.count == 2 && copies == files(in: rig.records.location.appendingPathComponent("files")))

    _ = try await ToolRig.client(of: rig.server, store: copy).replay().timeout(60).value
    let sent = rig.server.requests.dropFirst()
    #expect(sent.map(\.path).sorted() == ["/child", "/events", "/upload", "/upload"])
    #expect(sent.first?.path == "/upload" && sent.first?.body == large)
    #expect(try await json("import", copy.location.path, export.path)["imported"] as? Int == 0)
    #expect(try await json("import", copy.location.path, export.path, "--again")["imported"] as? Int == 5)
  }

  @Test func aCutOrCorruptFileChangesNothing() async throws {
    let rig = try ToolRig()
    try await rig.addUpload(Data("abcdef".utf8))
    try await rig.add(.post("a"))
    try await output("export", rig.folder, rig.scratch.file("export").path)
    let text = try String(contentsOf: rig.scratch.file("export"), encoding: .utf8)
    let lines = text.split(separator: "\n").map { $0 + "\n" }
    let cases: [(String, String)] = [
      ("", "does not start like"), (String(repeating: "a", count: 2 << 20), "does not start like"),
      (String(text.dropLast(5)), "cut short"), (lines.dropLast().joined(), "cut short"),
      (text.replacingOccurrences(of: "YWJjZGVm", with: "YWJjZGVn"), "checksum"),
      (lines.filter { !$0.contains("bytes\"") }.joined(), "checksum"), (text + text, "more follows"),
      (text.replacingOccurrences(of: "Export\":2", with: "Export\":3"), "format version 3"),
      (text.replacingOccurrences(of: "\"inLine\":true", with: "\"inLine\":false"), "impossible"),
    ]
    let target = rig.scratch.file("new")
    for (content, words) in cases {
      try await expectFailure(
        "import", target.path, rig.scratch.write(content, to: "bad").path, saying: words)
      #expect(!exists(target))
    }
  }

  @Test func lineEndsAndBlankLinesDoNotMatter() async throws {
    let rig = try ToolRig()
    try await rig.addUpload(Data("abcdef".utf8))
    try await output("export", rig.folder, rig.scratch.file("export").path)
    let text = try String(contentsOf: rig.scratch.file("export"), encoding: .utf8)
    let edited =
      ["\r\n", " \n", "\n\n"].map { text.replacingOccurrences(of: "\n", with: $0) }
      + [String(text.dropLast()), "\n" + text + "\n\r\n"]
    for (number, content) in edited.enumerated() {
      let copy = SQLiteRequestStore(folder: rig.scratch.file("\(number)/offline"))
      try await output("import", copy.location.path, rig.scratch.write(content, to: "edited").path)
      #expect(try copy.allRecords() == rig.records.allRecords())
      #expect(try await json("import", copy.location.path, rig.scratch.file("export").path)["note"] != nil)
    }
  }

  @Test func importNeverWritesOutsideTheStore() async throws {
    let rig = try ToolRig()
    func export(fileNamed name: String) throws -> String {
      var bytes = Data()
      var writer = try ExportWriter { bytes += $0 }
      try writer.add(ExportedEntry(RequestRecord(id: 1, lane: LaneKey(name: "", owner: ""))))
      try writer.addFile(named: name) { nil }
      try writer.finish()
      return try rig.scratch.write(bytes, to: "export").path
    }
    let outside = try TemporaryFolder()
    for name in ["..", "../../../escaped", outside.file("escaped").path, ""] {
      try await expectFailure("import", rig.folder, export(fileNamed: name), saying: "file name")
    }
    #expect(!exists(rig.scratch.file("client")))
    try await rig.addUpload(Data([1]))
    try FileManager.default.createSymbolicLink(
      at: rig.records.location.appendingPathComponent("files/1"), withDestinationURL: outside.url)
    try await expectFailure("import", rig.folder, export(fileNamed: "a"), saying: "is a link")
    #expect(try files(in: outside.url).isEmpty)
  }

  @Test func anotherRequestUnderTheSameIDIsNeverOverwritten() async throws {
    let rig = try ToolRig()
    let first = try await rig.add(.post("a"))
    let second = try await rig.add(.post("b"))
    let export = rig.scratch.file("export").path
    try await output("export", rig.folder, export)
    try rig.api.offlineStore.remove(first)
    try rig.api.offlineStore.replace(second, with: .post("edited"))
    try await expectFailure("import", rig.folder, export, saying: "the first being \(second)")
    #expect(try rig.api.offlineStore.totals().pending == 1)
    #expect(try await json("import", rig.folder, export, "--skip-conflicts")["conflicts"] as? Int == 1)
    #expect(try rig.api.offlineStore.pending().map(\.request.resource) == ["a", "edited"])
  }

  @Test func aStoresOwnExportBringsBackOnlyWhatWasRemoved() async throws {
    let rig = try ToolRig()
    for number in 1...2 {
      try await rig.add(.post("events", parameters: ["n": number])) { $0.delivery.batch = "events" }
    }
    let removed = try await rig.add(.post("removed"))
    let export = rig.scratch.file("export").path
    try await output("export", rig.folder, export)
    try rig.api.offlineStore.remove(removed)
    try await rig.deliver()
    let result = try await json("import", rig.folder, export)
    #expect(result["imported"] as? Int == 1 && result["note"] != nil)
    try await rig.deliver()
    try await rig.add(.post("child")) { $0.delivery.after = [removed] }
    try await rig.deliver()
    #expect(rig.server.requests.map(\.path) == ["/events", "/removed", "/child"])
    #expect(try await json("import", rig.folder, export, "--again")["imported"] as? Int == 3)
  }

  @Test func aBatchThatMayHaveArrivedIsRemovedWholeAndOnlyByForce() async throws {
    let rig = try ToolRig { _ in .close }
    var ids: [Int64] = []
    for number in 1...3 {
      ids.append(
        try await rig.add(.post("events", parameters: ["n": number])) { $0.delivery.batch = "events" })
    }
    try await rig.deliver()
    try await expectFailure("remove", rig.folder, "\(ids[0])", saying: "--force")
    let result = try await json("remove", rig.folder, "\(ids[0])", "\(ids[1])", "--force")
    #expect(try (result["removed"] as? [Any])?.count == 3 && rig.records.allRecords().isEmpty)
  }

  @Test func aKilledImportLosesNothingAndSendsNothingTwice() async throws {
    let source = try ToolRig()
    let rig = try ToolRig()
    let paths = (0..<60).map { "/\($0)" }
    for path in paths { try await source.add(.post(path)) { $0.body = .data(Data(count: 200_000)) } }
    let export = rig.scratch.file("export").path
    try await output("export", source.folder, export)

    let importer = try ChildProcess(Executable.built("malibu-outbox"), ["import", rig.folder, export])
    // The log grows while the transaction is open, since the entries do not fit in SQLite's cache.
    var log = stat()
    for _ in 0..<60_000 where log.st_size < 1 << 20 && importer.output.isEmpty {
      try await Task.sleep(for: .milliseconds(1))
      stat(rig.folder + "/requests.sqlite-wal", &log)
    }
    importer.kill()
    _ = try await importer.waitForExit()
    #expect([0, paths.count].contains(try rig.records.allRecords().count))
    for _ in 0..<2 {
      try await rig.deliver()
      try await output("import", rig.folder, export)
    }
    try await rig.deliver()
    #expect(source.server.requests.map(\.path) == paths)
  }

  @Test func aBatchThatIsBeingSentKeepsItsKeyAndBytes() async throws {
    let gate = LoopbackServer.Gate()
    let rig = try ToolRig { _ in [.wait(for: gate), .status(201)] }
    func addEvent() async throws {
      try await rig.add(.post("events", parameters: ["n": 1])) { $0.delivery.batch = "events" }
    }
    for _ in 0..<2 { try await addEvent() }
    let delivery = Task { try await rig.deliver() }
    let first = try await rig.server.waitForRequests(1)[0]
    try await addEvent()
    let export = rig.scratch.file("export").path
    try await output("export", rig.folder, export)
    gate.open()
    try await delivery.value

    let copy = SQLiteRequestStore(folder: rig.scratch.file("copy"))
    try await output("import", copy.location.path, export)
    let client = ToolRig.client(of: rig.server, store: copy)
    #expect(try client.offlineStore.pending().map(\.mayHaveArrived) == [true, true, false])
    let count = rig.server.requests.count
    _ = try await client.replay().timeout(60).value
    let repeated = try #require(rig.server.requests.dropFirst(count).first)
    #expect(
      repeated.body == first.body && repeated.headers["Idempotency-Key"] == first.headers["Idempotency-Key"])
  }

  @Test func anOldValueIsNotRevivedInAnotherStore() async throws {
    let rig = try ToolRig { .status($0.path == "/old" ? 422 : 201) }
    let old = try await rig.add(.put("old")) { $0.delivery.supersedes = "title" }
    try await rig.deliver()
    try await rig.add(.put("new")) { $0.delivery.supersedes = "title" }
    try await rig.deliver()
    let export = rig.scratch.file("export").path
    try await output("export", rig.folder, export)
    let copy = SQLiteRequestStore(folder: rig.scratch.file("copy"))
    try await output("import", copy.location.path, export)
    try await output("retry", copy.location.path, "\(old)")
    _ = try await ToolRig.client(of: rig.server, store: copy).replay().timeout(60).value
    #expect(rig.server.requests.map(\.path) == ["/old", "/new"])
  }

  /// Both fixtures are exports of the store in format 2.
  @Test(arguments: [1, 2]) func anExportOfEachVersionImportsWhole(version: Int) async throws {
    let rig = try ToolRig()
    let old = try rig.copyOfFixture(format: 2)
    let export = fixture("outbox-export-v\(version).jsonl").path
    #expect(try await json("import", rig.folder, export)["imported"] as? Int == 11)
    #expect(try rig.records.allRecords() == SQLiteRequestStore(folder: old).allRecords())
    #expect(
      try files(in: rig.scratch.file("client/offline/files"))
        == files(in: old.appendingPathComponent("files")))
    try await output("check", rig.folder)
  }

  @Test func checksAndExportsAreSoundWhileAClientWritesAndDelivers() async throws {
    let rig = try ToolRig()
    try await rig.addUpload(Data([0]))
    let isDone = Locked(false)
    let writer = Task {
      var count = 1
      while !isDone.value {
        for _ in 0..<8 { try await rig.addUpload(Data(count: 50_000)) }
        try await rig.deliver()
        count += 8
      }
      return count
    }
    do {
      defer { isDone.withLock { $0 = true } }
      for round in 0..<5 {
        let export = rig.scratch.file("export\(round)").path
        let copy = rig.scratch.file("copy\(round)").path
        try await output("check", rig.folder)
        try await output("list", rig.folder)
        try await output("export", rig.folder, export)
        try await output("import", copy, export)
        try await output("check", copy)
      }
    }
    let count = try await writer.value
    try await rig.deliver()
    #expect(try rig.server.requests.count == count && rig.records.allRecords().isEmpty)
  }
}
