import Foundation
import Malibu
import MalibuStorage
import OutboxExport

/// Adds the entries of an export to a store. It reads the whole file once before it changes anything.
struct Importer {
  struct Tally {
    var added: Int = 0
    /// Those of the added entries that the store may have had, and delivered or lost, before.
    var addedAmongOlder: Int = 0
    var present: Int = 0
    var conflicts: Int = 0
  }

  private static let lockTimeout: Duration = .seconds(10)

  let store: Store
  let skipsConflicts: Bool

  /// The app's own limits are not known here, and an import must not stop half-way for the default ones.
  private var limits: StoreLimits {
    var limits = StoreLimits()
    (limits.maxEntries, limits.maxSize) = (.max, .max)
    return limits
  }

  func importFile(_ url: URL) throws -> Tally {
    // Both are opened now, so that the second reading is of the same file even if it is replaced.
    let (first, second) = (try File.toSend(url), try File.toSend(url))
    do {
      try verify(first)
    } catch let error as ExportReader.Invalid {
      throw ToolError("cannot import \(url.path): \(error); nothing was changed")
    }
    try store.prepareToWrite()
    // An app that delivered meanwhile could send a part of a batch under the key of the whole.
    let release = try claimReplay()
    defer { release() }
    do {
      return try add(second)
    } catch {
      throw ToolError("the import stopped part-way, and running it again adds the rest: \(error.text)")
    }
  }

  private func verify(_ file: File) throws {
    var reader = try ExportReader { try file.read() }
    var totals = try store.records.totals()
    var (conflicts, firstConflict): (Int, Int64?) = (0, nil)
    while let record = try reader.nextRecord() {
      if let existing = try store.records.record(record.id) {
        guard existing.content != record.content else { continue }
        (conflicts, firstConflict) = (conflicts + 1, firstConflict ?? record.id)
        continue
      }
      let (bytes, overflow) = totals.bytes.addingReportingOverflow(record.size)
      guard !overflow else {
        throw ToolError("entry \(record.id) has an impossible size; nothing was changed")
      }
      totals.bytes = bytes
      if try reader.nextFile() != nil { try checkIsNotLink(store.copies.folder(for: record.id)) }
    }
    guard let firstConflict, !skipsConflicts else { return }
    throw ToolError(
      "the store has other requests under \(conflicts) of the export's ids, the first being \(firstConflict); "
        + "nothing was changed; remove those, or keep them with --skip-conflicts")
  }

  /// Entries are added in the order of their ids, so a child is never there without its parents.
  private func add(_ file: File) throws -> Tally {
    var reader = try ExportReader { try file.read() }
    var tally = Tally()
    let lastID = try store.records.totals().lastID
    while let record = try reader.nextRecord() {
      if let existing = try store.records.record(record.id) {
        if existing.content == record.content { tally.present += 1 } else { tally.conflicts += 1 }
        continue
      }
      try insert(record, withFilesFrom: &reader)
      tally.added += 1
      if record.id <= lastID { tally.addedAmongOlder += 1 }
    }
    return tally
  }

  private func insert(_ record: RequestRecord, withFilesFrom reader: inout ExportReader) throws {
    var next = try reader.nextFile()
    guard next != nil else { return try store.records.insert(record, within: limits) }
    // It keeps the app's sweep from taking copies whose record is still to come.
    let lock = try File(store.copies.lock, flags: O_RDWR | O_CREAT | O_NOFOLLOW)
    try lock.lockShared()
    defer { lock.unlock() }
    let folder = store.copies.folder(for: record.id)
    try PrivateFiles.createFolder(folder)
    var written: [URL] = []
    do {
      while let name = next {
        let url = folder.appendingPathComponent(name, isDirectory: false)
        // An import that was killed may have left a part of it.
        unlink(url.path)
        let copy = try File(url, flags: O_WRONLY | O_CREAT | O_EXCL)
        written.append(url)
        while let bytes = try reader.nextBytes() { try copy.write(bytes) }
        try copy.synchronize()
        next = try reader.nextFile()
      }
      try PrivateFiles.synchronizeFolder(folder)
      try store.records.insert(record, within: limits)
    } catch {
      store.copies.remove(written, of: record.id)
      throw error
    }
  }

  private func checkIsNotLink(_ folder: URL) throws {
    for url in [folder, folder.deletingLastPathComponent()]
    where (try? FileManager.default.destinationOfSymbolicLink(atPath: url.path)) != nil {
      throw ToolError("\(url.path) is a link, which could lead out of the store; nothing was changed")
    }
  }

  /// The lock has no way to wait for it.
  private func claimReplay() throws -> @Sendable () -> Void {
    let deadline = ContinuousClock.now + Self.lockTimeout
    while .now < deadline {
      if let release = try store.records.claimReplay() { return release }
      Thread.sleep(forTimeInterval: 0.02)
    }
    throw ToolError("another process is delivering from this store; nothing was changed, so try again later")
  }
}
