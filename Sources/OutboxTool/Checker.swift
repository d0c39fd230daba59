import Foundation
import Malibu
import MalibuStorage

/// Looks for damage in a store, and changes nothing.
struct Checker {
  struct Report {
    private static let maxFindings: Int = 1000

    var format: Int64?
    var entries: Int = 0
    var files: Int = 0
    private(set) var problems: Int = 0
    private(set) var findings: [String] = []

    mutating func add(_ finding: String) {
      problems += 1
      if findings.count < Self.maxFindings { findings.append(finding) }
    }
  }

  let store: Store

  func check() -> Report {
    var report = Report()
    do {
      try store.inSnapshot {
        report.format = try store.database { try $0.query("PRAGMA user_version") { $0.integer(0) } }.first
        let lines = try store.database { try $0.query("PRAGMA integrity_check") { $0.text(0) } }
        for line in lines where line != "ok" { report.add("SQLite's integrity check: \(line)") }
        try checkRecords(&report)
      }
    } catch {
      report.add(error.text)
    }
    return report
  }

  private func checkRecords(_ report: inout Report) throws {
    var counted = StoreTotals()
    try store.forEachRecord { record in
      report.entries += 1
      if record.state == .pending { counted.pending += 1 } else { counted.setAside += 1 }
      (counted.bytes, counted.lastID) = (counted.bytes &+ record.size, record.id)
      for problem in try problems(of: record, report: &report) { report.add("entry \(record.id) \(problem)") }
    }
    let totals = try store.records.totals()
    let sums = [
      ("pending entries", \StoreTotals.pending), ("failed and damaged entries", \StoreTotals.setAside),
    ]
    for (name, key) in sums where totals[keyPath: key] != counted[keyPath: key] {
      report.add("the totals say \(totals[keyPath: key]) \(name), and there are \(counted[keyPath: key])")
    }
    if totals.bytes != counted.bytes {
      report.add("the totals say \(totals.bytes) bytes, and there are \(counted.bytes)")
    }
    if totals.lastID < counted.lastID {
      report.add(
        "the totals say that the last id is \(totals.lastID), and there is an entry \(counted.lastID)")
    }
  }

  private func problems(of record: RequestRecord, report: inout Report) throws -> [String] {
    var problems = record.state == .damaged ? ["is in the damaged list"] : []
    guard let entry = store.controls.read(record) else { return problems + ["cannot be read"] }
    if let reply = record.reply, Checksum.open(reply) == nil {
      problems.append("has a delivery state that cannot be read")
    }
    let indexed = try store.database {
      try $0.query("SELECT state || ' ' || tag FROM tags WHERE id = ?", .integer(record.id)) { $0.text(0) }
    }
    if Set(indexed) != Set(record.tags.map { "\(record.state.rawValue) \($0)" }) {
      problems.append("is not indexed under its list, lane and parents")
    }
    let files = entry.request.files
    report.files += files.count
    // Files are not part of the snapshot, and the app removes those of an entry that it delivers or replaces.
    if let problem = problem(with: files, of: record),
      try store.live.record(record.id)?.content == record.content
    {
      problems.append(problem)
    }
    return problems
  }

  private func problem(with files: [URL], of record: RequestRecord) -> String? {
    var size: Int64 = 0
    do {
      for url in files {
        let file = try File.toSend(url)
        while let bytes = try file.read() { size += Int64(bytes.count) }
      }
    } catch {
      return "has a file that cannot be read: \(error.text)"
    }
    let expected = record.size &- Int64(record.content.count)
    return size == expected ? nil : "has \(size) bytes in files, and was stored with \(expected)"
  }
}
