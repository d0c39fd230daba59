import Foundation
import Malibu
import MalibuStorage
import TestSupport
import Testing

@Suite struct MigrationTests {
  static let formatOne: URL = fixture("offline-v1/Request-bb1e46befd7eeb6a/offline")

  /// Everything that a store holds, read without migrating it.
  private struct Snapshot: Equatable {
    let records: [RequestRecord]
    let tagged: [RequestRecord]
    let totals: StoreTotals

    init(_ store: SQLiteRequestStore) throws {
      records = try RequestRecord.State.allCases.flatMap { try store.records($0, limit: .max) }
      tagged = try RequestRecord.State.allCases.flatMap {
        try store.records($0, tag: "lane//", after: nil, limit: .max)
      }
      totals = try store.totals()
    }
  }

  private func version(of folder: URL) throws -> Int64? {
    try SQLiteRequestStore(unmigrated: folder).inspect { database in
      #expect(try database.query("PRAGMA integrity_check") { $0.text(0) } == ["ok"])
      return try database.query("PRAGMA user_version") { $0.integer(0) }
    }?.first
  }

  private func reset(_ rig: ScriptRig) throws {
    try? FileManager.default.removeItem(at: rig.store)
    try FileManager.default.copyItem(at: Self.formatOne, to: rig.store)
  }

  @Test func aKillAtAnyFileOperationLeavesOneFormatOrTheOtherWhole() async throws {
    let rig = try ScriptRig()
    defer { rig.remove() }
    try reset(rig)
    let original = try Snapshot(SQLiteRequestStore(unmigrated: rig.store))
    #expect(original.records.count == 7 && original.tagged == original.records)
    var versions: [Int64] = []
    for operations in 0..<1000 {
      try reset(rig)
      let outcome = try await rig.run("disk_kill_after=\(operations) count")
      versions.append(try #require(try version(of: rig.store)))
      #expect(try Snapshot(SQLiteRequestStore(unmigrated: rig.store)) == original)
      #expect(try Snapshot(SQLiteRequestStore(folder: rig.store)) == original)
      #expect(try version(of: rig.store) == 2)
      if outcome.status == 0 { break }
    }
    // Kills fell on both sides of the commit.
    #expect(versions == versions.sorted() && versions.first == 1 && versions.dropLast().last == 2)
    #expect(versions.count < 1000)
  }

  @Test func aFullDiskLeavesFormatOneAsItIs() async throws {
    let rig = try ScriptRig()
    defer { rig.remove() }
    try reset(rig)
    let original = try Snapshot(SQLiteRequestStore(unmigrated: rig.store))
    #expect(try await rig.run("disk_fill=40000 count").output.hasPrefix("refused count storage"))
    #expect(try version(of: rig.store) == 1)
    #expect(try Snapshot(SQLiteRequestStore(folder: rig.store)) == original)
  }

  @Test func aRefusedEntryOfFormatOneCanBeRetried() async throws {
    let folder = try TemporaryFolder()
    try FileManager.default.copyItem(at: Self.formatOne, to: folder.file("offline"))
    var settings = SessionConfiguration.ephemeral
    settings.offline.store = SQLiteRequestStore(folder: folder.file("offline"))
    let recorder = OfflineFormatTests.Recorder()
    let api = Networking<Request>(sessionConfiguration: settings, transport: recorder)
    let refused = try #require(try api.offlineStore.failed().first)
    #expect(try api.offlineStore.retry(refused.id))
    let retried = try #require(try api.offlineStore.entry(refused.id))
    #expect(retried.attempts == 0 && retried.refusal == nil && retried.date == refused.date)
    #expect(try await api.replay().value.delivered.count == 7)
    #expect(recorder.sent.value.count { $0.request.url.lastPathComponent == "refused" } == 1)
    #expect(try api.offlineStore.totals().bytes == 0)
  }
}
