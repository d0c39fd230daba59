import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

@Suite(.enabled(if: Postgres.isAvailable), .timeLimit(.minutes(3))) struct PostgresToolTests {
  let url: String

  init() async throws {
    let cluster = try await Postgres.shared()
    url = cluster.url(database: try cluster.makeDatabase())
  }

  @Test func exportAndImportMoveAQueueFromSQLiteAndBack() async throws {
    let rig = try ToolRig()
    let bytes = Data((0..<100_000).map { UInt8(truncatingIfNeeded: $0 &* 13) })
    let upload = try await rig.addUpload(bytes)
    try await rig.add(.post("child")) {
      $0.delivery.lane = "other"
      $0.delivery.after = [upload]
    }
    let keys = try rig.api.offlineStore.pending().map { $0.request.headers["Idempotency-Key"] }
    let first = rig.scratch.file("first").path
    try await output("export", rig.folder, first)
    #expect(try await json("import", url, first, "--queue", "moved")["imported"] as? Int == 2)
    #expect(try await json("import", url, first, "--queue", "moved", "--again")["alreadyThere"] as? Int == 2)
    #expect(try await json("check", url, "--queue", "moved")["entries"] as? Int == 2)

    let second = rig.scratch.file("second").path
    try await output("export", url, second, "--queue", "moved")
    #expect(try await json("import", rig.scratch.file("back").path, second)["imported"] as? Int == 2)

    var settings = SessionConfiguration.ephemeral
    settings.offline.store = PostgresRequestStore(url: url, queue: "moved")
    let api = Networking<Request>(sessionConfiguration: settings)
    #expect(try await api.offlineStore.drain(timeout: 60).delivered.count == 2)
    #expect(
      rig.server.requests.map(\.path) == ["/upload", "/child"] && rig.server.requests.first?.body == bytes)
    #expect(rig.server.requests.map { $0.headers["Idempotency-Key"] } == keys)
  }

  @Test func anImportCommitsPagesThatKeepFamiliesTogetherAndASecondRunFinishesIt() async throws {
    let rig = try ToolRig()
    // Each fills half a page.
    var large = Request.post("large")
    large.body = .data(Data(count: 2 << 20))
    let parent = try await rig.add(large)
    try await rig.add(large)
    try await rig.add(.post("child")) { $0.delivery.after = [parent] }
    let last = try await rig.add(.post("last"))
    let file = rig.scratch.file("export").path
    try await output("export", rig.folder, file)
    try await output("migrate", url)
    let sql = try SQLConnection(url)
    try sql.run("ALTER TABLE malibu.entries ADD CONSTRAINT broken CHECK (id <> \(last))")
    try await expectFailure("import", url, file, saying: "3 entries were imported")

    var settings = SessionConfiguration.ephemeral
    settings.offline.store = PostgresRequestStore(url: url)
    let api = Networking<Request>(sessionConfiguration: settings)
    #expect(try await api.replay().value.delivered.count == 3)
    try sql.run("ALTER TABLE malibu.entries DROP CONSTRAINT broken")
    #expect(try await json("import", url, file)["imported"] as? Int == 1)
    #expect(try api.offlineStore.pending().map(\.id) == [last])
    #expect(try await json("import", url, file, "--again")["imported"] as? Int == 3)
  }

  @Test func anImportNamesAnEntryThatCannotFitBeforeItAddsAny() async throws {
    let rig = try ToolRig()
    try await rig.add(.post("page")) { $0.body = .data(Data(count: 4 << 20)) }
    rig.api.offlineStore.account = String(repeating: "a", count: 1100)
    let id = try await rig.add(.post("misfit"))
    let file = rig.scratch.file("export").path
    try await output("export", rig.folder, file)
    try await expectFailure("import", url, file, saying: "entry \(id) cannot go into this store")
    #expect(try SQLConnection(url).run("SELECT id FROM malibu.entries").isEmpty)
  }

  @Test func migratesAndThenSeesWhatNoWorkerHasAdmitted() async throws {
    try await expectFailure("list", url, saying: "no queue \"default\"")
    let sql = try SQLConnection(url)
    #expect(try sql.run("SELECT 1 FROM pg_namespace WHERE nspname = 'malibu'").isEmpty)
    #expect(try await json("migrate", url)["format"] as? Int == 1)
    let enqueue = "select malibu.enqueue('default', 'POST', 'http://127.0.0.1/hook')"
    try sql.run(enqueue)
    #expect(try await json("export", url, TemporaryFolder().file("export").path)["exported"] as? Int == 1)
    try sql.run(enqueue)
    let ids = try await json("list", url, as: [[String: Any]].self).compactMap { $0["id"] as? Int }
    try #require(ids.count == 2)
    #expect(try await output("show", url, "\(ids[0])").contains("/hook"))
    try await output("remove", url, "\(ids[0])")
    #expect(try await json("check", url)["entries"] as? Int == 1)

    try sql.run("UPDATE malibu.version SET number = 7")
    for command in ["list", "migrate"] { try await expectFailure(command, url, saying: "has version 7") }
  }

  @Test func mistakesDoNotShowThePassword() async throws {
    let mistakes = [
      ["show", url, url], ["list", url.replacing("postgresql:", with: "postgress:")], ["migrate", "folder"],
      ["list", url.replacing("//postgres:", with: "//nobody:")], ["list", "folder", "--queue", "q"],
    ]
    for arguments in mistakes {
      let outcome = try await tool(arguments)
      #expect(
        outcome.status != 0 && !(outcome.errors + outcome.output).contains(Postgres.password), "\(outcome)")
    }
  }
}
