import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// A disk that is full and stays so: the store's files get no more room than they had when it filled up.
@Suite struct FullDiskTests {
  private static let drained: String = "damaged 0 remaining 0"
  /// The database's first pages, the log's index and the smallest reserve.
  private static let emptySize: Int = 400_000

  private static let loads: [String] = [
    "lanes=plain,file,batch store=90",
    "lanes=plain repeats=1000000 store=3",
    "lanes=events repeats=1 store=1000",
    "lanes=events repeats=400 store=500",
  ]

  @Test(arguments: loads, [false, true])
  func itRefusesNewWritesAndDrains(load: String, restarts: Bool) async throws {
    let rig = try ScriptRig()
    defer { rig.remove() }
    // These bodies are larger than the room that the store has set aside for itself.
    let full = "disk_fill repeats=3000000 lanes=plain store=1 lanes=file store=1 resume replay"
    var stored: [Int] = []
    if restarts {
      stored = try await rig.run("pause " + load).stored
      // As after an orderly exit, there is no log whose space could be used again.
      _ = try SQLiteRequestStore(folder: rig.store).totals()
    }
    let outcome = try await rig.run("pause \(restarts ? "first=5000" : load) \(full)")
    stored += outcome.stored
    #expect(
      outcome.remarks.map { $0.prefix(23) } == [
        "refused store=1 storage", "refused store=1 storage", Self.drained[...],
      ], "\(outcome.remarks)")
    #expect(rig.ledger.numbers == stored && rig.ledger.faults(promised: stored, repeats: 0) == [])
    if load.contains("events") { #expect(rig.ledger.arrivals.allSatisfy { $0.numbers.count == 500 }) }
    // A database too small to vacuum keeps its log until it is closed, which the process's exit may forestall.
    if load == Self.loads.first { _ = try SQLiteRequestStore(folder: rig.store).totals() }
    #expect(try rig.size < Self.emptySize)
  }

  @Test(
    arguments: ["disk_fill=1500000", "file-limit=1000000"],
    ["lanes=plain,file,batch repeats=1000", "lanes=events repeats=1", "lanes=events repeats=400"])
  func aStoreThatHasFilledTheDiskItselfDrains(limit: String, load: String) async throws {
    for restarts in [false, true] {
      let rig = try ScriptRig()
      defer { rig.remove() }
      let again = " pause first=9000 lanes=plain store=1"
      let first = try await rig.run(
        "pause \(limit) \(load) store=5000 \(restarts ? "kill" : "resume replay" + again)")
      let stillFull = limit.hasPrefix("disk_fill") ? "disk_fill" : limit
      let last = restarts ? try await rig.run("\(stillFull) replay" + again) : first
      let stored = first.stored.filter { $0 < 9000 }
      #expect(first.remarks.first?.hasPrefix("refused store=5000 storage") == true && stored.count > 20)
      #expect(last.remarks.last == Self.drained && last.stored.last == 9000, "\(last.remarks)")
      #expect(rig.ledger.numbers == stored && rig.ledger.faults(promised: stored, repeats: 0) == [])
    }
  }

  @Test(arguments: ["", "file-limit=300000"], [false, true])
  func entriesCanBeRemoved(fileLimit: String, restarts: Bool) async throws {
    let rig = try ScriptRig()
    defer { rig.remove() }
    let load = fileLimit.isEmpty ? "repeats=1000000 store=3 repeats=700 store=1500" : "store=5000"
    let fill = "pause \(fileLimit) \(load)"
    let empty = "disk_fill remove=3 count remove-all count"
    let first = try await rig.run(restarts ? fill + " kill" : "\(fill) \(empty)")
    let last = restarts ? try await rig.run("pause \(fileLimit) \(empty)") : first
    #expect(last.remarks.suffix(2) == ["pending \(first.stored.count - 3)", "pending 0"])
    #expect(try rig.size < Self.emptySize + (fileLimit.isEmpty ? 0 : 300_000))
  }

  @Test func refusedWritesDoNotUseUpTheRoomToDrain() async throws {
    let rig = try ScriptRig()
    defer { rig.remove() }
    let stored = try await rig.run("pause lanes=events repeats=400 store=500").stored
    _ = try SQLiteRequestStore(folder: rig.store).totals()
    let writes = [400_000, 200_000, 100_000, 50_000].map { "repeats=\($0) store=1" }.joined(separator: " ")
    let outcome = try await rig.run("disk_fill pause first=1000 lanes=plain \(writes) resume replay")
    #expect(outcome.remarks.last == Self.drained, "\(outcome.remarks)")
    #expect(rig.ledger.numbers == stored + outcome.stored)
  }
}
