import Foundation
import Malibu
import MalibuPostgres
import MalibuStorage
import OutboxExport

/// Adds the entries of an export to a store.
///
/// It reads the file to verify it, again to copy attached files, and again to add the entries. A local store gets all
/// or none. A remote one gets them page by page, since a fleet would lose its leases while it waited for the lock.
struct Importer {
  struct Tally {
    var added: Int = 0
    var present: Int = 0
    var conflicts: Int = 0
    /// The entries of the store's own export that it has delivered or superseded since.
    var gone: Int = 0
    var wasImportedBefore: Bool = false
  }

  /// What the first reading has found.
  private struct Plan {
    var digest: String = ""
    var count: Int = 0
    var hasFiles: Bool = false
    /// The entries that the store has. They stay out even if the app delivers them meanwhile.
    var present: Set<Int64> = []
    var conflicts: Set<Int64> = []

    var pages = ImportPages()

    var mark: String { "import/" + digest }
    /// Its value is `Int64.max` less the last id that an unfinished import has committed.
    var progressMark: String { "importing/" + digest }
    var repeated: Tally { Tally(present: count, wasImportedBefore: true) }

    func adds(_ id: Int64) -> Bool { !present.contains(id) && !conflicts.contains(id) }
  }

  /// How much is handed to the store at a time. Each entry counts as at least a thousandth of it.
  private static let pageBytes: Int = 4 << 20

  let store: Store
  let skipsConflicts: Bool
  let importsAgain: Bool

  func importFile(_ url: URL) throws -> Tally {
    // One descriptor, so that each reading is of the same file even if it is replaced.
    let file = try File.toSend(url)
    do {
      var plan = try verify(file)
      if try store.outbox.read({ try isRepeat(plan, in: $0) }) ?? false { return plan.repeated }
      // The app may have edited what an earlier run has added.
      let progress = try store.outbox.read { try lastImported(by: plan, in: $0) } ?? 0
      plan.conflicts = plan.conflicts.filter { $0 > progress }
      try refuse(conflicts: plan.conflicts)
      if store.outbox.isRemote { return try addInPages(file, by: plan) }
      let lock = try store.copies.flatMap { plan.hasFiles ? try copyFiles(in: file, to: $0, by: plan) : nil }
      defer { lock?.unlock() }
      return try store.outbox.write(creating: true) { try add(file, by: plan, in: $0) } ?? Tally()
    } catch let error as ExportReader.Invalid {
      throw ToolError("cannot import \(url.path): \(error); nothing was changed")
    }
  }

  private func reader(of file: File) throws -> ExportReader {
    try file.seek(to: 0)
    return try ExportReader { try file.read() }
  }

  private func isRepeat(_ plan: Plan, in transaction: Transaction) throws -> Bool {
    try !importsAgain && !transaction.marks([plan.mark]).isEmpty
  }

  private func verify(_ file: File) throws -> Plan {
    var reader = try reader(of: file)
    var plan = Plan()
    let totals = try store.outbox.totals()
    var bytes = totals.bytes
    while let record = try nextEntry(of: &reader)?.record {
      plan.count += 1
      if store.outbox.isRemote { plan.pages.note(Entry(record), digest: reader.digest) }
      if record.id <= totals.lastID, let existing = try store.current(record.id)?.record {
        if existing.content == record.content {
          plan.present.insert(record.id)
        } else {
          plan.conflicts.insert(record.id)
        }
        continue
      }
      do {
        if store.outbox.isRemote { try record.checkFitsInPostgres() }
      } catch {
        throw ToolError("entry \(record.id) cannot go into this store: \(error.text); nothing was changed")
      }
      let sum = bytes.addingReportingOverflow(record.size)
      guard !sum.overflow else {
        throw ToolError("entry \(record.id) has an impossible size; nothing was changed")
      }
      bytes = sum.partialValue
      guard let copies = store.copies, try reader.nextFile() != nil else { continue }
      try checkIsNotLink(copies.folder(for: record.id))
      plan.hasFiles = true
    }
    plan.digest = reader.digest
    return plan
  }

  private func refuse(conflicts: Set<Int64>) throws {
    guard !skipsConflicts, let first = conflicts.min() else { return }
    throw ToolError(
      "the store has other requests under \(conflicts.count) of the export's ids, the first being \(first); "
        + "nothing was changed; remove those, or keep them with --skip-conflicts")
  }

  /// Entries are added in the order of their ids, so a child finds its parents.
  private func add(_ file: File, by plan: Plan, in transaction: Transaction) throws -> Tally {
    // Another import of the same file may have finished meanwhile.
    if try isRepeat(plan, in: transaction) { return plan.repeated }
    var reader = try reader(of: file)
    var tally = Tally()
    while case let page = try nextPage(of: &reader, by: plan), !page.isEmpty {
      try add(page, by: plan, in: transaction, counting: &tally)
      try transaction.checkpoint()
    }
    guard reader.digest == plan.digest else {
      throw ToolError("\(file.url.path) changed while it was being read; nothing was imported")
    }
    finish(plan, in: transaction)
    return tally
  }

  private func addInPages(_ file: File, by plan: Plan) throws -> Tally {
    var reader = try reader(of: file)
    var tally = Tally()
    var count = 0
    do {
      while case let page = try nextPage(of: &reader, by: plan), let last = page.last?.record.id {
        count += page.count
        guard plan.pages.agrees(with: reader.digest, after: count) else {
          throw ToolError("\(file.url.path) changed while it was being read; nothing was changed")
        }
        let total = try store.outbox.write(creating: true) { [tally, count] transaction in
          let progress = try isRepeat(plan, in: transaction) ? .max : lastImported(by: plan, in: transaction)
          let rest = page.filter { $0.record.id > progress }
          var total = tally
          total.present += page.count - rest.count
          try add(rest, by: plan, in: transaction, counting: &total)
          if last > progress { transaction.mark(plan.progressMark, .max - last) }
          if count == plan.count { finish(plan, in: transaction) }
          return total
        }
        tally = total ?? tally
      }
    } catch  where tally.added > 0 {
      throw ToolError(
        "\(tally.added) entries were imported, and running this again adds the rest; at the next page: \(error.text)"
      )
    }
    return tally
  }

  private func nextPage(of reader: inout ExportReader, by plan: Plan) throws -> [ExportedEntry] {
    var page: [ExportedEntry] = []
    var bytes = 0
    var reach: Int64 = 0
    while let exported = try nextEntry(of: &reader) {
      let record = exported.record
      page.append(exported)
      bytes += max(Self.pageBytes / 1000, (record.content?.count ?? 0) + (record.notes?.count ?? 0))
      reach = max(reach, plan.pages.reach(of: record.id))
      if bytes >= Self.pageBytes, record.id >= reach { break }
    }
    return page
  }

  private func add(
    _ page: [ExportedEntry], by plan: Plan, in transaction: Transaction, counting tally: inout Tally
  ) throws {
    let skipsDelivered = try !importsAgain && !transaction.marks([Exporter.mark(for: plan.digest)]).isEmpty
    let lastID = try transaction.totals.lastID
    for exported in page {
      let entry = Entry(exported.record)
      guard plan.adds(entry.id) else {
        if plan.present.contains(entry.id) { tally.present += 1 } else { tally.conflicts += 1 }
        continue
      }
      if entry.id <= lastID, let existing = try transaction.entry(entry.id, withContent: true) {
        let isSame = existing.record.content == entry.record.content
        try refuse(conflicts: isSame ? [] : [entry.id])
        if isSame { tally.present += 1 } else { tally.conflicts += 1 }
        continue
      }
      let removal = Entry.mark(forRemovalOf: entry.id)
      if skipsDelivered, try transaction.marks([removal])[removal] != entry.id {
        tally.gone += 1
        continue
      }
      try transaction.restore(entry)
      if let lastSent = exported.lastSent, let tag = entry.valueTag {
        transaction.mark(tag, max(lastSent, try transaction.marks([tag])[tag] ?? .min))
      }
      tally.added += 1
    }
  }

  private func lastImported(by plan: Plan, in transaction: Transaction) throws -> Int64 {
    try .max - max(0, transaction.marks([plan.progressMark])[plan.progressMark] ?? .max)
  }

  private func finish(_ plan: Plan, in transaction: Transaction) {
    // A store forgets its lowest marks first.
    transaction.mark(plan.mark, .max)
    if store.outbox.isRemote { transaction.mark(plan.progressMark, .max) }
  }

  // MARK: Attached files

  /// For a store with no folder, the entry comes with its files' bytes in it.
  private func nextEntry(of reader: inout ExportReader) throws -> ExportedEntry? {
    guard let exported = try reader.nextEntry() else { return nil }
    guard store.copies == nil, var name = try reader.nextFile() else { return exported }
    let scratch = try ScratchFolder()
    while true {
      let copy = try File(scratch.url.appendingPathComponent(name), flags: O_WRONLY | O_CREAT | O_EXCL)
      while let bytes = try reader.nextBytes() { try copy.write(bytes) }
      guard let next = try reader.nextFile() else { break }
      name = next
    }
    var entry = Entry(exported.record)
    do {
      try withExtendedLifetime(scratch) { try entry.readFiles(in: scratch.url) }
    } catch {
      let reason = error is RequestArchive.Unreadable ? "it is damaged" : error.text
      throw ToolError(
        "entry \(entry.id) has files that cannot go into this store: \(reason); nothing was changed")
    }
    return ExportedEntry(try entry.encoded(), lastSent: exported.lastSent)
  }

  /// Gives the lock that keeps the app from sweeping the copies away before their entries are there.
  private func copyFiles(in file: File, to copies: FileCopies, by plan: Plan) throws -> File {
    let lock = try copies.lockAgainstSweeps()
    var reader = try reader(of: file)
    while let id = try reader.nextEntry()?.record.id {
      guard plan.adds(id) else { continue }
      let folder = copies.folder(for: id)
      var hasFiles = false
      while let name = try reader.nextFile() {
        try PrivateFiles.createFolder(folder)
        try copy(from: &reader, to: folder.appendingPathComponent(name, isDirectory: false))
        hasFiles = true
      }
      if hasFiles { try copies.synchronize(id) }
    }
    return lock
  }

  /// The copy appears whole, since the app may be sending the one that another import has made.
  private func copy(from reader: inout ExportReader, to url: URL) throws {
    // No copy has such a name, so an export leaves out what a killed import has left.
    let part = url.deletingLastPathComponent().appendingPathComponent(
      "(\(UUID.random()))", isDirectory: false)
    defer { unlink(part.path) }
    let copy = try File(part, flags: O_WRONLY | O_CREAT | O_EXCL)
    while let bytes = try reader.nextBytes() { try copy.write(bytes) }
    try copy.synchronize()
    guard rename(part.path, url.path) == 0 else { throw File.failure("create", url) }
  }

  private func checkIsNotLink(_ folder: URL) throws {
    for url in [folder, folder.deletingLastPathComponent()]
    where (try? FileManager.default.destinationOfSymbolicLink(atPath: url.path)) != nil {
      throw ToolError("\(url.path) is a link, which could lead out of the store; nothing was changed")
    }
  }
}
