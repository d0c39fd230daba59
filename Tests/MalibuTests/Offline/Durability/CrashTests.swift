import Foundation
import Malibu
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

  private func numbers(storedIn output: String) -> [Int] {
    output.split(separator: "\n").compactMap { $0.hasPrefix("stored ") ? Int($0.dropFirst(7)) : nil }
  }

  @Test func killsLoseNothingKeepTheOrderAndRepeatAtMostOneEach() async throws {
    var random = SeededGenerator(seed: Self.seed)
    // Many short lives put more kills into the creation of a store than one long life would.
    for done in stride(from: 0, to: Self.kills, by: 20) {
      try await live(through: min(20, Self.kills - done), using: &random)
    }
  }

  private func live(through killCount: Int, using random: inout SeededGenerator) async throws {
    let (folder, server) = (try TemporaryFolder(), try LoopbackServer { _ in .status(204) })
    defer { folder.remove() }
    var (promised, kills, sendersKilled) = ([Int](), 0, 0)
    for round in 0..<killCount * 10 where kills < killCount {
      let command = try #require(["store", "store-and-send", "replay"].randomElement(using: &random))
      let moment = Int.random(in: 0...60_000, using: &random)
      let outcome = try await probe(
        command, folder, server.url, "first=\(round * 1000)", "count=1000", "dies-after=\(moment)")
      try #require([0, 128 + SIGKILL].contains(outcome.status), "\(outcome.errors)")
      #expect(!outcome.output.contains("refused"))
      promised += numbers(storedIn: outcome.output)
      if outcome.status != 0 {
        (kills, sendersKilled) = (kills + 1, sendersKilled + (command == "store" ? 0 : 1))
      }
    }
    // On a busy machine every probe may die before its first store; this one proves that the store still works.
    promised += numbers(storedIn: try await probe("store", folder, server.url, "first=1000000").output)
    #expect(try await probe("replay", folder, server.url).output.hasSuffix("damaged 0 remaining 0\n"))

    let requests = server.requests
    let arrived = requests.compactMap { Int($0.path.dropFirst()) }
    #expect(kills == killCount && !promised.isEmpty)
    #expect(Set(promised).subtracting(arrived).isEmpty, "lost")
    #expect(arrived == arrived.sorted(), "out of order")
    #expect(arrived.count - Set(arrived).count <= sendersKilled, "repeated")
    #expect(zip(requests, arrived).allSatisfy { $0.text == String(repeating: "\($1);", count: 300) })
    let keys = Dictionary(grouping: requests, by: \.path).values.map {
      Set($0.map { $0.headers["Idempotency-Key"] })
    }
    #expect(keys.allSatisfy { $0.count == 1 && !$0.contains(nil) } && Set(keys).count == keys.count)
    let leftovers = FileManager.default.enumerator(atPath: folder.path)?.compactMap { $0 as? String } ?? []
    #expect(leftovers.filter { $0.contains("/files/") } == [], "copies outlived their entries")
  }

  @Test func replaysInSeveralProcessesSendEachEntryOnce() async throws {
    let (folder, server) = (try TemporaryFolder(), try LoopbackServer { _ in .status(204) })
    defer { folder.remove() }
    _ = try await probe("store", folder, server.url, "count=150")
    async let first = probe("replay", folder, server.url)
    async let second = probe("replay", folder, server.url)
    async let third = probe("replay", folder, server.url)
    #expect(try await [first, second, third].map(\.status) == [0, 0, 0])
    #expect(server.requests.map(\.path) == (0..<150).map { "/\($0)" })
  }

  @Test func processesThatCreateOneStoreTogetherAllSucceed() async throws {
    let (folder, server) = (try TemporaryFolder(), try LoopbackServer { _ in .status(204) })
    defer { folder.remove() }
    async let first = probe("store", folder, server.url, "first=0", "count=30")
    async let second = probe("store", folder, server.url, "first=100", "count=30")
    #expect(try await numbers(storedIn: first.output + second.output).count == 60)
    _ = try await probe("replay", folder, server.url)
    let arrived = server.requests.compactMap { Int($0.path.dropFirst()) }
    #expect(arrived.filter { $0 < 100 } == Array(0..<30) && arrived.filter { $0 >= 100 } == Array(100..<130))
  }

  @Test func aKilledReplayerBlocksNobody() async throws {
    let (folder, server) = (try TemporaryFolder(), try LoopbackServer(replies: [.stall, .status(204)]))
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

  @Test func aDiskThatTakesNoMoreRefusesTheWriteAndKeepsTheOthers() async throws {
    let (folder, server) = (try TemporaryFolder(), try LoopbackServer { _ in .status(204) })
    defer { folder.remove() }
    let output = try await probe("store", folder, server.url, "count=1000", "file-limit=200000").output
    #expect(output.contains("refused storage") && !numbers(storedIn: output).isEmpty)
    _ = try await probe("replay", folder, server.url)
    #expect(server.requests.compactMap { Int($0.path.dropFirst()) } == numbers(storedIn: output))
  }

  @Test func aReadOnlyFolderRefusesTheWrite() async throws {
    let (folder, port) = (try TemporaryFolder(), try LoopbackServer.ReservedPort())
    defer { folder.remove() }
    chmod(folder.path, 0o555)
    let output = try await probe("store", folder, port.url, "unprivileged=1").output
    #expect(output.hasPrefix("refused storage") && output.contains("Permission denied"))
  }
}
