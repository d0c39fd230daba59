import Foundation
import Malibu
import OutboxExport

extension ParserCheck {
  private struct Exported: Equatable {
    var record: RequestRecord
    var files: [String: Data] = [:]
  }

  /// The input is read as an export, and is also what a record and its file hold in one that is then damaged.
  static let exports = ParserCheck(
    "exports",
    samples: [
      """
      {"malibuOutboxExport":1}
      {"entry":{"attempts":1,"id":7,"list":"failed","size":3}}
      {"content":"AAEC"}
      {"reply":""}
      {"file":"a"}
      {"bytes":"AAEC"}
      {"end":{"crc32":0,"entries":1}}

      """
    ]
  ) { input in
    if let entries = try? readExport(input) {
      try require(try readExport(export(entries)) == entries, "an export that is read can be written again")
    }
    let entries = [
      Exported(record: RequestRecord(id: 1, size: 1, content: input, reply: input), files: ["a": input]),
      Exported(record: RequestRecord(id: 2, state: .damaged, size: 0, content: Data())),
    ]
    var bytes = try export(entries)
    try require(try readExport(bytes) == entries, "an export gives back what was written")
    // The last byte is the final line end, which may be missing.
    let place = input.reduce(0) { ($0 * 31 + Int($1)) % (bytes.count - 1) }
    try require((try? readExport(bytes.prefix(place))) == nil, "a cut export is refused")
    bytes[place] ^= 1
    try require((try? readExport(bytes)) == nil, "an export with a changed bit is refused")
    return true
  }

  private static func export(_ entries: [Exported]) throws -> Data {
    var bytes = Data()
    var writer = try ExportWriter { bytes += $0 }
    for entry in entries {
      try writer.add(entry.record)
      for (name, content) in entry.files {
        var rest: Data? = content
        try writer.addFile(named: name) { exchange(&rest, with: nil) }
      }
    }
    try writer.finish()
    return bytes
  }

  private static func readExport(_ bytes: Data) throws -> [Exported] {
    var rest = bytes
    var reader = try ExportReader {
      defer { rest = rest.dropFirst(97) }
      return rest.isEmpty ? nil : rest.prefix(97)
    }
    var entries: [Exported] = []
    while let record = try reader.nextRecord() {
      var entry = Exported(record: record)
      while let name = try reader.nextFile() {
        var content = Data()
        while let more = try reader.nextBytes() { content += more }
        entry.files[name] = content
      }
      entries.append(entry)
    }
    return entries
  }
}
