import Foundation

/// A Markdown table that also reads well in a terminal. The first two columns are text, and the rest figures.
struct Table: CustomStringConvertible {
  let columns: [String]
  var rows: [[String]] = []

  var description: String {
    let widths = rows.reduce(columns.map(\.count)) { widths, row in
      zip(widths, row).map { max($0, $1.count) }
    }
    let rule = widths.enumerated().map { index, width in
      String(repeating: "-", count: width - 1) + (index < 2 ? "-" : ":")
    }
    return ([columns, rule] + rows).map { line($0, widths: widths) }.joined(separator: "\n")
  }

  private func line(_ cells: [String], widths: [Int]) -> String {
    let padded = zip(cells, widths).enumerated().map { index, cell in
      let padding = String(repeating: " ", count: cell.1 - cell.0.count)
      return index < 2 ? cell.0 + padding : padding + cell.0
    }
    return "| \(padded.joined(separator: " | ")) |"
  }
}

extension Double {
  func rounded(decimals: Int) -> String { String(format: "%.\(decimals)f", self) }

  /// A time in seconds, as a cell.
  var asTime: String {
    if self >= 1 { return "\(rounded(decimals: 2)) s" }
    return self >= 1e-3
      ? "\((self * 1e3).rounded(decimals: 1)) ms" : "\((self * 1e6).rounded(decimals: 0)) µs"
  }

  /// A size in bytes, as a cell.
  var inMegabytes: String { "\((self / 1e6).rounded(decimals: 0)) MB" }
}
