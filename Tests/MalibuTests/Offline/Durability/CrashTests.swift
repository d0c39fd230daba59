import Foundation
import Malibu
import MalibuStorage
import MalibuTesting
import TestSupport
import Testing

/// The offline store's promise, tried on real processes.
@Suite struct CrashTests {
  private static let kills = Environment.value(of: "MALIBU_KILLS").flatMap(Int.init) ?? 20
  private static let seed = Environment.value(of: "MALIBU_SEED").flatMap(UInt64.init) ?? 1

  private func probe(_ command: String, _ folder: TemporaryFolder, _ url: URL, _ options: String...)
    async throws
    -> ChildProcess.Outcome
  {
    try await ChildProcess.run(
      Executable.built("Probe"), ["outbox", command, folder.path, url.absoluteString] + options)
  }

  private func numbers(storedIn output: String) -> [Int] { Ledger.numbers(storedIn: output) }

  @Test func killsLoseNothingKeepTheOrderAndRepeatAtMostOneEach() async throws {
    var random = SeededGenerator(seed: Self.seed)
    // Many short lives put more kills into the creation and migration of a store than one long life would.
    for done in stride(from: 0, to: Self.kills, by: 10) {
      try await live(through: min(10, Self.kills - done), migrates: done % 20 == 0, using: &random)
    }
  }

  private func live(through killCount: Int, migrates: Bool, using random: inout SeededGenerator) async throws
  {
    let rig = try ScriptRig()
    defer { rig.remove() }
    var promised = migrates ? try fillInFormatOne(rig) : []
    var kills = 0
    var sendersKilled = 0
    for round in 1...killCount * 10 where kills < killCount {
      let steps = try #require(["pause store=1000", "store=1000", "replay"].randomElement(using: &random))
      // A count of operations reaches the start of a life on any machine, and a time reaches between them.
      let moment =
        round == 1 || Bool.random(using: &random)
        ? "disk_kill_after=\(Int.random(in: 0...(round == 1 ? 50 : 600), using: &random))"
        : "dies-after=\(Int.random(in: 0...60_000, using: &random))"
      let outcome = try await rig.run("first=\(round * 1000) \(moment) \(steps)")
      #expect(!outcome.output.contains("refused"))
      promised += outcome.stored
      if outcome.status != 0 {
        kills = kills + 1
        sendersKilled = sendersKilled + (steps.hasPrefix("pause") ? 0 : 1)
      }
    }
    // On a busy machine every probe may die before its first store; this one proves that the store still works.
    promised += try await rig.run("pause first=1000000 store=7").stored
    #expect(try await rig.run("replay").remarks == ["damaged 0 remaining 0"])

    #expect(kills == killCount && rig.ledger.arrivals.contains { $0.numbers.count > 1 })
    #expect(rig.ledger.faults(promised: promised, repeats: sendersKilled) == [])
    let leftovers = try DiskModel.files(in: rig.disk).keys.filter { $0.contains("/files/") }
    #expect(leftovers == [], "copies outlived their entries")
  }

  /// Makes a store of format 1 whose requests go to the rig's server, and gives their numbers.
  private func fillInFormatOne(_ rig: ScriptRig) throws -> [Int] {
    try FileManager.default.copyItem(at: MigrationTests.formatOne, to: rig.store)
    let database = try Database(
      at: rig.store.appendingPathComponent("requests.sqlite"),
      schema: .untouched)
    try database.run("DELETE FROM requests")
    return try (1...20).map { number in
      let request = Request.upload(
        data: Ledger.body(number, repeats: 20),
        to: rig.server.url.appendingPathComponent("old").absoluteString,
        storePolicy: .durable
      ).adding(headers: ["Idempotency-Key": "old-\(number)"])
      let content = try RequestArchive.content(of: request, date: Date(), reference: \.path)
      try database.run(
        "INSERT INTO requests VALUES (?, 'pending', 0, ?, ?, NULL)", .integer(Int64(number)),
        .integer(Int64(content.count)), .blob(content))
      return number
    }
  }

  @Test func anEntryWhoseSenderHasDiedKeepsItsKeyAndItsBytes() async throws {
    let rig = try ScriptRig { $0.number == 1 ? .stall : .status(204) }
    defer { rig.remove() }
    try await rig.run("pause lanes=plain store=1")
    let sender = try await rig.start("replay")
    _ = try await rig.server.waitForRequests(1)
    #expect(try await rig.run("replace").remarks == ["mayHaveArrived true replaced false"])
    sender.kill()
    try await sender.waitForExit()
    #expect(try await rig.run("replace").remarks == ["mayHaveArrived true replaced false"])
    try await rig.run("replay")
    #expect(rig.server.requests.map(\.path) == ["/plain", "/plain"])
    #expect(rig.ledger.faults(promised: [0], repeats: 1) == [])
  }

  @Test func aBatchIsRepeatedAsItWasAfterAKillThoughItHasNewNeighbours() async throws {
    let isFirst = Locked(true)
    let rig = try ScriptRig { _ in isFirst.withLock { exchange(&$0, with: false) } ? .stall : .status(204) }
    defer { rig.remove() }
    let sender = try await rig.start("pause lanes=batch store=2 resume replay")
    _ = try await rig.server.waitForRequests(1)
    sender.kill()
    try await sender.waitForExit()
    let outcome = try await rig.run("pause replace first=2 lanes=batch store=2 resume replay")
    #expect(outcome.remarks.first == "mayHaveArrived true replaced false")
    #expect(rig.ledger.arrivals.map(\.numbers) == [[0, 1], [0, 1], [2, 3]])
    #expect(rig.ledger.faults(promised: [0, 1, 2, 3], repeats: 1) == [])
  }

  @Test func replaysInSeveralProcessesSendEachEntryOnce() async throws {
    let folder = try TemporaryFolder()
    let server = try LoopbackServer { _ in .status(204) }
    defer { folder.remove() }
    _ = try await probe("store", folder, server.url, "count=150")
    async let first = probe("replay", folder, server.url)
    async let second = probe("replay", folder, server.url)
    async let third = probe("replay", folder, server.url)
    #expect(try await [first, second, third].map(\.status) == [0, 0, 0])
    #expect(server.requests.map(\.path) == (0..<150).map { "/\($0)" })
  }

  @Test func processesThatCreateOneStoreTogetherAllSucceed() async throws {
    let folder = try TemporaryFolder()
    let server = try LoopbackServer { _ in .status(204) }
    defer { folder.remove() }
    async let first = probe("store", folder, server.url, "first=0", "count=30")
    async let second = probe("store", folder, server.url, "first=100", "count=30")
    #expect(try await numbers(storedIn: first.output + second.output).count == 60)
    _ = try await probe("replay", folder, server.url)
    let arrived = server.requests.compactMap { Int($0.path.dropFirst()) }
    #expect(arrived.filter { $0 < 100 } == Array(0..<30) && arrived.filter { $0 >= 100 } == Array(100..<130))
  }

  @Test func aKilledReplayerBlocksNobody() async throws {
    let folder = try TemporaryFolder()
    let server = try LoopbackServer(replies: [.stall, .status(204)])
    defer { folder.remove() }
    _ = try await probe("store", folder, server.url)
    let stuck = try ChildProcess(
      Executable.built("Probe"), ["outbox", "replay", folder.path, server.url.absoluteString])
    _ = try await server.waitForRequests(1)
    #expect(try await probe("replay", folder, server.url).output == "delivered 0 damaged 0 remaining 1\n")
    stuck.kill()
    try await stuck.waitForExit()
    #expect(try await probe("replay", folder, server.url).output == "delivered 1 damaged 0 remaining 0\n")
  }

  @Test func anIdleClientSendsWhatAnotherProcessHasStoredOrLeft() async throws {
    let rig = try ScriptRig { $0.number == 2 ? .stall : .status(204) }
    defer { rig.remove() }
    let api = client(for: rig.server.url) { $0.offline.store = SQLiteRequestStore(folder: rig.store) }
    api.offlineStore.startAutomaticReplay()
    try await rig.run("pause lanes=plain store=1")
    _ = try await rig.server.waitForRequests(1)
    _ = try await api.replay().value
    api.offlineStore.isPaused = true
    let sender = try await rig.start("pause first=1 lanes=plain store=1 resume replay")
    _ = try await rig.server.waitForRequests(2)
    api.offlineStore.isPaused = false
    // Its own write in a free lane does not wait for the other process.
    #expect(try await kind(of: api.request(.write("free", lane: "free"))) == nil)
    sender.kill()
    #expect(try await rig.server.waitForRequests(4).map(\.path) == ["/plain", "/plain", "/free", "/plain"])
    #expect(rig.server.keys[1] == rig.server.keys[3])
  }

  @Test func aDiskThatTakesNoMoreRefusesTheWriteAndKeepsTheOthers() async throws {
    let folder = try TemporaryFolder()
    let server = try LoopbackServer { _ in .status(204) }
    defer { folder.remove() }
    let output = try await probe("store", folder, server.url, "count=1000", "file-limit=200000").output
    #expect(output.contains("refused storage") && !numbers(storedIn: output).isEmpty)
    _ = try await probe("replay", folder, server.url)
    #expect(server.requests.compactMap { Int($0.path.dropFirst()) } == numbers(storedIn: output))
  }

  @Test func aReadOnlyFolderRefusesTheWrite() async throws {
    let folder = try TemporaryFolder()
    let port = try LoopbackServer.ReservedPort()
    defer { folder.remove() }
    chmod(folder.path, 0o555)
    let output = try await probe("store", folder, port.url, "unprivileged=1").output
    #expect(output.hasPrefix("refused storage") && output.contains("Permission denied"))
  }
}
