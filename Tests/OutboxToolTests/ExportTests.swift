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
    let large = Data(repeatElement(Data(0...250), count: 3000).joined())
    let upload = try await rig.addUpload(large)
    try await rig.addUpload(Data())
    try await rig.add(.post("child")) {
      ($0.delivery.after, $0.delivery.lane, $0.body) = ([upload], "other", .data(large))
    }
    for number in 1...2 {
      try await rig.add(.post("events", parameters: ["n": number])) { $0.delivery.batch = "events" }
    }
    let damaged = RequestRecord(
      id: 3, state: .damaged, attempts: 2, size: 9, content: Data([0xFF]), reply: Data())
    try rig.records.insert(damaged, within: StoreLimits())

    let (export, copy) = (
      rig.scratch.file("export"), SQLiteRequestStore(folder: rig.scratch.file("new/offline"))
    )
    #expect(try await json("export", rig.folder, export.path)["exported"] as? Int == 7)
    #expect(try mode(of: export) == 0o600)
    try await expectFailure("export", rig.folder, export.path, saying: "exists")
    for expected in [[7, 0], [0, 7]] {
      let tally = try await json("import", copy.folder.path, export.path)
      #expect(["imported", "alreadyThere"].map { tally[$0] as? Int } == expected && tally["warning"] == nil)
      #expect(try copy.allRecords() == rig.records.allRecords())
    }
    let copies = try files(in: copy.folder.appendingPathComponent("files"))
    #expect(try copies.count == 2 && copies == files(in: rig.records.folder.appendingPathComponent("files")))

    _ = try await ToolRig.client(of: rig.server, store: copy).replay().timeout(60).value
    let sent = rig.server.requests.dropFirst()
    #expect(sent.map(\.path).sorted() == ["/child", "/events", "/upload", "/upload"])
    #expect(sent.first?.path == "/upload" && sent.first?.body == large)
    #expect(try await json("import", copy.folder.path, export.path)["warning"] != nil)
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
      (text.replacingOccurrences(of: "Export\":1", with: "Export\":2"), "format version 2"),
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
      try await output("import", copy.folder.path, rig.scratch.write(content, to: "edited").path)
      #expect(try copy.allRecords() == rig.records.allRecords())
    }
  }

  @Test func importNeverWritesOutsideTheStore() async throws {
    let rig = try ToolRig()
    func export(fileNamed name: String) throws -> String {
      var bytes = Data()
      var writer = try ExportWriter { bytes += $0 }
      try writer.add(RequestRecord(id: 1, size: 0, content: Data()))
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
      at: rig.records.folder.appendingPathComponent("files/1"), withDestinationURL: outside.url)
    try await expectFailure("import", rig.folder, export(fileNamed: "a"), saying: "is a link")
    #expect(try files(in: outside.url).isEmpty)
  }

  @Test func anotherRequestUnderTheSameIDIsNeverOverwritten() async throws {
    let rig = try ToolRig()
    let (first, second) = (try await rig.add(.post("a")), try await rig.add(.post("b")))
    let export = rig.scratch.file("export").path
    try await output("export", rig.folder, export)
    try rig.api.offlineStore.remove(first)
    try rig.api.offlineStore.replace(second, with: .post("edited"))
    try await expectFailure("import", rig.folder, export, saying: "the first being \(second)")
    #expect(try rig.records.totals().pending == 1)
    #expect(try await json("import", rig.folder, export, "--skip-conflicts")["conflicts"] as? Int == 1)
    #expect(try rig.api.offlineStore.pending().map(\.request.resource) == ["a", "edited"])
  }

  @Test func importDoesNotAddWhileAnotherProcessDelivers() async throws {
    let (source, rig) = (try ToolRig(), try ToolRig())
    try await source.add(.post("a"))
    let export = rig.scratch.file("export").path
    try await output("export", source.folder, export)
    let release = try #require(try rig.records.claimReplay())
    defer { release() }
    try await expectFailure("import", rig.folder, export, saying: "another process is delivering")
    #expect(try rig.records.allRecords().isEmpty)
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
        let (export, copy) = (rig.scratch.file("export\(round)").path, rig.scratch.file("copy\(round)").path)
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
