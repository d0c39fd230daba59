import Foundation

/// A Markdown table that also reads well in a terminal. All columns but the first are aligned right.
struct Table: CustomStringConvertible {
  let title: String
  let columns: [String]
  var rows: [[String]] = []

  var description: String {
    let widths: [Int] = rows.reduce(columns.map(\.count)) { widths, row in
      zip(widths, row).map { max($0, $1.count) }
    }
    let rule: [String] = widths.enumerated().map { index, width in
      String(repeating: "-", count: width - 1) + (index == 0 ? "-" : ":")
    }
    let lines: [String] = ([columns, rule] + rows).map { line($0, widths: widths) }
    return "\n\(title)\n\n\(lines.joined(separator: "\n"))"
  }

  private func line(_ cells: [String], widths: [Int]) -> String {
    let padded: [String] = zip(cells, widths).enumerated().map { index, cell in
      let padding: String = String(repeating: " ", count: cell.1 - cell.0.count)
      return index == 0 ? cell.0 + padding : padding + cell.0
    }
    return "| \(padded.joined(separator: " | ")) |"
  }
}

extension Double {
  func rounded(decimals: Int) -> String { String(format: "%.\(decimals)f", self) }

  /// A time in seconds, as a cell.
  var inMicroseconds: String { "\((self * 1e6).rounded(decimals: 0)) µs" }

  /// A size in bytes, as a cell.
  var inMegabytes: String { "\((self / 1e6).rounded(decimals: 0)) MB" }
}
