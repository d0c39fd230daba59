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
    try rig.records.execute(
      "UPDATE entries SET state = 'failed' WHERE id = \(ids[1]); DELETE FROM contents WHERE id = \(ids[1])")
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
    try await expectFailure("retry", rig.folder, "\(child)", saying: "has a parent that must be retried")
    #expect(try rig.api.offlineStore.totals().pending == 0)
    try await output("check", rig.folder)
    try await output("retry", rig.folder, "\(parent)")
    try await expectFailure("retry", rig.folder, "\(child)", saying: "is pending")
    refuses.withLock { $0 = false }
    try await rig.deliver()
    #expect(rig.server.requests.map(\.path) == ["/parent", "/parent", "/child"])

    let upload = try await rig.addUpload(Data([1]))
    let orphan = try await rig.add(.post("orphan")) { $0.delivery.after = [upload] }
    try await expectFailure("remove", rig.folder, "\(orphan)", "5", saying: "there is no entry 5")
    try await output("remove", rig.folder, "\(upload)")
    #expect(try rig.records.allRecords().map(\.id) == [orphan] && rig.api.offlineStore.totals().pending == 0)
    #expect(!exists(rig.records.location.appendingPathComponent("files/\(upload)")))
  }

  @Test func removeSaysWhenItIsTooLate() async throws {
    let gate = LoopbackServer.Gate()
    let rig = try ToolRig { _ in [.wait(for: gate), .status(201)] }
    let ids = [try await rig.add(.post("a")), try await rig.add(.post("b"))]
    let delivery = Task { try await rig.deliver() }
    _ = try await rig.server.waitForRequests(1)
    try await expectFailure(
      "remove", rig.folder, "\(ids[0])", "\(ids[1])", saying: "too late to remove entry \(ids[0])")
    gate.open()
    try await delivery.value
    #expect(rig.server.requests.map(\.path) == ["/a", "/b"])
  }

  @Test func listSaysWhoseAnEntryIsAndWhyItWaits() async throws {
    let rig = try ToolRig()
    rig.api.offlineStore.account = "ada"
    let late = try await rig.add(.post("late")) { request in
      request.delivery.lane = "late"
      request.delivery.priority = 3
      request.delivery.notBefore = Date(timeIntervalSince1970: 4_102_444_800)
    }
    let child = try await rig.add(.post("child")) { $0.delivery.after = [late] }
    let first = try await rig.add(.post("a")) { $0.delivery.lane = "free" }
    try await rig.add(.post("b")) { $0.delivery.lane = "free" }
    let rows = try await json("list", rig.folder, as: [[String: Any]].self)
    #expect(
      rows.map { $0["waits"] as? String } == [
        "its lane waits for the delivery.notBefore of request \(late)",
        "its lane waits for the parents of request \(child)", "it waits for a replay by its owner",
        "it waits for request \(first)",
      ])
    let shown = try await json("show", rig.folder, "\(late)")
    #expect(shown["owner"] as? String == "@ada" && shown["priority"] as? Int == 3)
    #expect(shown["notBefore"] as? String == "2100-01-01T00:00:00Z")
  }

  @Test(arguments: [[1, 7, 2, 0], [2, 11, 1, 0]])
  func anOlderFormatIsReadAndNeverChanged(expected: [Int]) async throws {
    let rig = try ToolRig()
    let old = try rig.copyOfFixture(format: expected[0])
    let before = try files(in: old)
    let rows = try await json("list", old.path, as: [[String: Any]].self)
    let failed = try #require(rows.first { $0["list"] as? String == "failed" }?["id"] as? Int)
    #expect(rows.count == expected[1])
    #expect(try await output("show", old.path, "\(failed)").contains("refusal.status"))
    let report = try await json("check", old.path)
    #expect(["format", "entries", "files", "problems"].map { report[$0] as? Int } == expected)
    let export = rig.scratch.file("export").path
    try await output("export", old.path, export)
    for words in [["retry", "\(failed)"], ["remove", "\(failed)"], ["import", export]] {
      try await expectFailure(words[0], old.path, words[1], saying: "format version \(expected[0])")
    }
    #expect(try files(in: old) == before)

    try await output("import", rig.folder, export)
    #expect(try rig.records.allRecords() == SQLiteRequestStore(folder: old).allRecords())
    try await output("check", rig.folder)
  }

  @Test func checkFindsEachKindOfDamage() async throws {
    let rig = try ToolRig()
    let gone = try await rig.addUpload(Data([1]))
    let short = try await rig.addUpload(Data([1, 2]))
    let ids = [try await rig.add(.post("a")), try await rig.add(.post("b")), try await rig.add(.post("c"))]
    let child = try await rig.add(.post("d")) { $0.delivery.after = [ids[2]] }
    let alone = try await rig.add(.post("e")) { $0.delivery.lane = "e" }
    #expect(try await json("check", rig.folder)["problems"] as? Int == 0)
    try FileManager.default.removeItem(at: rig.records.location.appendingPathComponent("files/\(gone)"))
    guard case .file(let copy) = try rig.api.offlineStore.entry(short)?.request.body?.content else {
      throw SetUpError("The upload has no file.")
    }
    try Data([1]).write(to: copy)
    try rig.records.execute(
      """
      UPDATE contents SET content = x'00' WHERE id = \(ids[0]); UPDATE entries SET notes = x'00' WHERE id = \(ids[1]);
      DELETE FROM links; DELETE FROM lanes WHERE name = 'e'; UPDATE lanes SET head = 5;
      UPDATE totals SET pending = 9, bytes = 1
      """)
    let before = try rig.records.allRecords()
    let outcome = try await tool(["check", rig.folder])
    #expect(try outcome.status == 1 && rig.records.allRecords() == before)
    for finding in [
      "\(gone) has a file that cannot be read", "\(short) has 1 bytes in files", "\(ids[0]) cannot be read",
      "\(ids[1]) has a delivery state", "\(child) counts 1 parents (0 failed), and is linked to 0",
      "\(alone) is first in a lane that has no row", "\(gone) is first in a lane whose row starts at 5",
      "9 pending entries", "say 1 bytes",
    ] {
      #expect(outcome.output.contains(finding))
    }
  }

  @Test func checkFindsADamagedDatabase() async throws {
    let old = try ToolRig().copyOfFixture(format: 1)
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
