import Foundation
import Malibu
import MalibuStorage
import TestSupport
import Testing

@Suite struct SharedDiskCacheTests {
  private func fill(_ folder: TemporaryFolder, count: Int, size: Int) throws -> ChildProcess {
    try ChildProcess(Executable.built("Probe"), ["fill", folder.path, String(count), String(size)])
  }

  private func open(_ folder: TemporaryFolder) throws -> Database {
    try Database(
      at: folder.file("cache.sqlite"),
      schema: Schema(name: "cache", survivesPowerLoss: false, migrations: [""]))
  }

  /// An entry of 2,100 bytes takes a whole page of 4,096.
  @Test(arguments: [(200, 65_536), (1500, 2100)]) func fourProcessesKeepTheLimit(count: Int, size: Int)
    async throws
  {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    for child in try (0..<4).map({ _ in try fill(folder, count: count, size: size) }) {
      let outcome = try await child.waitForExit()
      let peak = try #require(Int(outcome.output.filter(\.isNumber)), "\(outcome.errors)")
      #expect(peak <= 10 << 20)
    }
    #expect(try DiskCache(directory: folder.url).size() > 4 << 20)
  }

  @Test func aLongReadDoesNotGrowTheLog() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    _ = try await fill(folder, count: 1, size: 1).waitForExit()
    let reader = try open(folder)
    try reader.execute(script: "BEGIN; SELECT * FROM totals")
    #expect(try await fill(folder, count: 40, size: 65_536).waitForExit().status == 0)
    #expect((1...(1 << 20)).contains(reader.logSize))
  }

  @Test func aLockedCacheDoesNotHoldUpExit() async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    _ = try await fill(folder, count: 1, size: 1).waitForExit()
    let writer = try open(folder)
    try writer.execute(script: "BEGIN IMMEDIATE")
    // A running process waits 30 seconds for the lock.
    let child = try ChildProcess(Executable.built("Probe"), ["fill", folder.path, "1", "1", "at-exit"])
    #expect(try await child.waitForExit(timeLimit: 25).status == 0)
    try writer.execute(script: "ROLLBACK")
  }
}
