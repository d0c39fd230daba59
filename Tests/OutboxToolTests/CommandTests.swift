import Foundation
import Malibu
import MalibuStorage
import MalibuTesting
import TestSupport
import Testing

@Suite struct OutboxToolCommandTests {
  @Test func wrongUsageIsExplained() async throws {
    #expect(try await output("list", "--help").contains("import FOLDER FILE"))
    try await expectFailure(saying: "give one of list", status: 2)
    try await expectFailure("list", saying: "needs a folder", status: 2)
    try await expectFailure("show", "a", "seven", saying: "\"seven\" is not an id", status: 2)
    try await expectFailure("list", "a", "--limit", "-1", saying: "--limit needs a count", status: 2)
    try await expectFailure(
      "remove", "a", "1", "--list", "failed", saying: "does not go with remove", status: 2)
    try await expectFailure("list", "a", "--\u{1B}", saying: "no option --\\u001B", status: 2)
  }

  @Test func onlyImportCreatesAStore() async throws {
    let folder = try TemporaryFolder()
    let export = folder.file("export").path
    for words in [
      ["list"], ["check"], ["show", "1"], ["retry", "1"], ["remove", "1"], ["export", export],
    ] {
      let outcome = try await tool([folder.path] + words)
      #expect(outcome.status == 1 && outcome.errors.contains("there is no offline store in \(folder.path)"))
    }
    #expect(try files(in: folder.url).isEmpty)
    try folder.write("", to: "requests.sqlite")
    try await expectFailure("list", folder.path, saying: "is not an offline store")
    #expect(try files(in: folder.url) == ["requests.sqlite": Data()])
  }

  @Test func listPagesAndChangesNothing() async throws {
    let rig = try ToolRig()
    let ids = [try await rig.add(.post("a")), try await rig.add(.put("b")), try await rig.add(.post("c"))]
    try rig.records.change(ids[1]) {
      $0 = RequestRecord(id: ids[1], state: .failed, size: 1, content: Data([0]))
    }
    let before = try rig.records.allRecords()
    func listed(_ options: String...) async throws -> [Int64] {
      struct Row: Decodable { let id: Int64 }
      let outcome = try await tool(["list", rig.folder, "--json"] + options)
      return try JSONDecoder().decode([Row].self, from: Data(outcome.output.utf8)).map(\.id)
    }
    #expect(try await listed() == ids)
    #expect(try await listed("--list", "failed") == [ids[1]])
    #expect(try await listed("--list", "damaged") == [])
    #expect(try await listed("--after", "\(ids[0])", "--limit", "1") == [ids[1]])
    let table = try await output("list", rig.folder)
    #expect(try await output(rig.scratch.file("client").path, "list") == table)
    let lines = table.split(separator: "\n")
    try #require(lines.count == 4)
    #expect(
      lines[0].hasPrefix("ID") && lines[1].contains(rig.server.url.appendingPathComponent("a").absoluteString)
    )
    #expect(lines[2].contains("cannot be read"))
    #expect(try rig.records.allRecords() == before)
  }

  @Test func retryAndRemoveFollowDependenciesBesideAClient() async throws {
    let refuses = Locked(true)
    let rig = try ToolRig { _ in .status(refuses.value ? 422 : 201) }
    let parent = try await rig.add(.post("parent"))
    let child = try await rig.add(.post("child")) { $0.delivery.after = [parent] }
    try await rig.deliver()
    #expect(try rig.api.offlineStore.failed().map(\.id) == [parent, child])
    try await expectFailure("retry", rig.folder, "\(parent)", "5", saying: "there is no entry 5")
    #expect(try rig.records.totals().pending == 0)
    try await output("retry", rig.folder, "\(parent)")
    try await expectFailure("retry", rig.folder, "\(child)", saying: "is pending")
    refuses.withLock { $0 = false }
    try await rig.deliver()
    #expect(rig.server.requests.map(\.path) == ["/parent", "/parent", "/child"])

    let upload = try await rig.addUpload(Data([1]))
    let orphan = try await rig.add(.post("orphan")) { $0.delivery.after = [upload] }
    try await expectFailure("remove", rig.folder, "\(orphan)", "5", saying: "there is no entry 5")
    try await output("remove", rig.folder, "\(upload)")
    #expect(try rig.records.allRecords().map(\.id) == [orphan] && rig.records.totals().pending == 0)
    #expect(!exists(rig.records.folder.appendingPathComponent("files/\(upload)")))
  }

  @Test func formatOneIsReadAndNeverChanged() async throws {
    let rig = try ToolRig()
    let old = try rig.copyOfFormatOne()
    let before = try files(in: old)
    let rows = try await json("list", old.path, as: [[String: Any]].self)
    let failed = try #require(rows.first { $0["list"] as? String == "failed" }?["id"] as? Int)
    #expect(rows.count == 7)
    #expect(try await output("show", old.path, "\(failed)").contains("no title"))
    let report = try await json("check", old.path)
    #expect(["format", "entries", "files", "problems"].map { report[$0] as? Int } == [1, 7, 2, 0])
    let export = rig.scratch.file("export").path
    try await output("export", old.path, export)
    try await expectFailure("retry", old.path, "\(failed)", saying: "format version 1")
    try await expectFailure("remove", old.path, "\(failed)", saying: "format version 1")
    try await expectFailure("import", old.path, export, saying: "format version 1")
    #expect(try files(in: old) == before)

    try await output("import", rig.folder, export)
    #expect(try rig.records.allRecords() == SQLiteRequestStore(folder: old).allRecords())
    try await output("check", rig.folder)
  }

  @Test func checkFindsEachKindOfDamage() async throws {
    let rig = try ToolRig()
    let (gone, short) = (try await rig.addUpload(Data([1])), try await rig.addUpload(Data([1, 2])))
    let ids = [try await rig.add(.post("a")), try await rig.add(.post("b")), try await rig.add(.post("c"))]
    #expect(try await json("check", rig.folder)["problems"] as? Int == 0)
    try FileManager.default.removeItem(at: rig.records.folder.appendingPathComponent("files/\(gone)"))
    guard case .file(let copy) = try rig.api.offlineStore.entry(short)?.request.body?.content else {
      throw SetUpError("The upload has no file.")
    }
    try Data([1]).write(to: copy)
    try rig.records.change(ids[0]) { $0?.content = Data([0]) }
    try rig.records.change(ids[1]) { $0?.reply = Data([0]) }
    try rig.records.inspect {
      try $0.execute(
        script: "DELETE FROM tags WHERE id = \(ids[2]); UPDATE totals SET pending = 9, bytes = 1")
    }
    let before = try rig.records.allRecords()
    let outcome = try await tool(["check", rig.folder])
    #expect(try outcome.status == 1 && rig.records.allRecords() == before)
    for finding in [
      "\(gone) has a file that cannot be read", "\(short) has 1 bytes in files", "\(ids[0]) cannot be read",
      "\(ids[1]) has a delivery state", "\(ids[2]) is not indexed", "9 pending entries", "say 1 bytes",
    ] {
      #expect(outcome.output.contains(finding))
    }
  }

  @Test func checkFindsADamagedDatabase() async throws {
    let old = try ToolRig().copyOfFormatOne()
    let file = old.appendingPathComponent("requests.sqlite")
    var bytes = try Data(contentsOf: file)
    // The third page is an index, which only SQLite's own check reads in full.
    let index = try #require(bytes.range(of: Data("pending".utf8), in: 8192..<12288))
    bytes[index.lowerBound] = UInt8(ascii: "q")
    try bytes.write(to: file)
    try await expectFailure("check", old.path, saying: "integrity check")
    #expect(try Data(contentsOf: file) == bytes)
    try Data(repeating: 7, count: 8192).write(to: file)
    try await expectFailure("check", old.path, saying: "not a database")
  }
}
