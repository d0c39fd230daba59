import Foundation
import Malibu
import MalibuStorage
import OutboxExport

/// Writes a store, as it was at one moment, to a new file.
struct Exporter {
  let store: Store

  /// Gives the number of entries. A failure leaves no file.
  func export(to url: URL) throws -> Int {
    // O_EXCL also refuses a link, and an existing file that others may be able to read.
    let file = try File(url, flags: O_WRONLY | O_CREAT | O_EXCL)
    do {
      var writer = try ExportWriter(output: file.write)
      try store.inSnapshot { try store.forEachRecord { try add($0, to: &writer) } }
      try writer.finish()
      try file.synchronize()
      try PrivateFiles.synchronizeFolder(url.deletingLastPathComponent())
      return writer.count
    } catch {
      unlink(url.path)
      throw error
    }
  }

  /// Files are not part of the snapshot, so an entry that has some is taken as it is once they are open.
  private func add(_ snapshot: RequestRecord, to writer: inout ExportWriter) throws {
    var record = snapshot
    var files = try store.openCopies(of: record.id)
    while record.size != record.content.count || !files.isEmpty {
      guard let current = try store.live.record(record.id) else { return }
      if current.content == record.content { break }
      (record, files) = (current, try store.openCopies(of: record.id))
    }
    try writer.add(record)
    for file in files { try writer.addFile(named: file.url.lastPathComponent) { try file.read() } }
  }
}
