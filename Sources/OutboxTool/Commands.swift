import Foundation
import Malibu

/// Carries out a command line, and prints the result.
struct Commands {
  private let arguments: Arguments
  private let store: Store
  private let printer: Printer

  init(_ arguments: Arguments) throws {
    self.arguments = arguments
    store = try Store(at: arguments.folder, mayBeMissing: arguments.command == .import)
    printer = Printer(isJSON: arguments.isJSON)
  }

  /// Gives `false` if `check` has found something.
  func run() throws -> Bool {
    switch arguments.command {
    case .list: try list()
    case .show: for id in arguments.ids { try printer.print(describe(store.record(id)).details) }
    case .retry: try retry()
    case .remove: try remove()
    case .export: try export()
    case .import: try importFile()
    case .check: return try check()
    }
    return true
  }

  private func describe(_ record: RequestRecord) -> EntryDescription {
    EntryDescription(
      record: record, entry: store.controls.read(record),
      redaction: Redaction(alsoHiding: arguments.hiddenNames))
  }

  private func list() throws {
    var table = Table(
      columns: [
        ("id", 14), ("list", 7), ("date", 20), ("attempts", 8), ("lane", 12), ("method", 6), ("url", 40),
        ("failure", 0),
      ], isJSON: arguments.isJSON)
    try store.forEachRecord(in: arguments.list, after: arguments.after, limit: arguments.limit) {
      try table.add(describe($0).summary)
    }
    table.finish()
  }

  private func retry() throws {
    for record in try arguments.ids.map(store.record) {
      guard record.state == .failed else {
        throw ToolError("entry \(record.id) is \(record.state), and only a failed one can be retried")
      }
      guard store.controls.read(record) != nil else { throw ToolError("entry \(record.id) cannot be read") }
    }
    // Parents go first, so that no child is pending while its parent is still failed.
    let ids = arguments.ids.sorted()
    for id in ids { try store.controls.retry(id) }
    try printer.print([("retried", .array(ids.map(Parameter.integer)))])
  }

  private func remove() throws {
    for id in arguments.ids { _ = try store.record(id) }
    // Children go first, so that none is moved to the failed list only to be removed from it.
    let ids = arguments.ids.sorted()
    for id in ids.reversed() { try store.controls.remove(id) }
    try printer.print([("removed", .array(ids.map(Parameter.integer)))])
  }

  private func export() throws {
    let file = URL(fileURLWithPath: arguments.file)
    let count = try Exporter(store: store).export(to: file)
    try printer.print([("exported", .count(count)), ("file", .string(file.path))])
  }

  private func importFile() throws {
    let tally = try Importer(store: store, skipsConflicts: arguments.skipsConflicts)
      .importFile(URL(fileURLWithPath: arguments.file))
    var fields: Fields = [
      ("imported", .count(tally.added)), ("alreadyThere", .count(tally.present)),
      ("conflicts", .count(tally.conflicts)), ("store", .string(store.records.folder.path)),
    ]
    if tally.addedAmongOlder > 0 {
      let warning =
        "\(tally.addedAmongOlder) of the imported entries have ids that this store has passed; any that it "
        + "has delivered will be sent again, with the Idempotency-Key that the export has"
      fields.append(("warning", .string(warning)))
    }
    try printer.print(fields)
  }

  private func check() throws -> Bool {
    let report = Checker(store: store).check()
    try printer.print([
      ("format", report.format.map(Parameter.integer) ?? .null), ("entries", .count(report.entries)),
      ("files", .count(report.files)), ("problems", .count(report.problems)),
      ("findings", .array(report.findings.map(Parameter.string))),
    ])
    return report.problems == 0
  }
}
