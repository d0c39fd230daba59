/// Writes metrics in Prometheus's text exposition format, version 0.0.4.
struct PrometheusText {
  typealias Labels = [(name: String, value: String)]

  enum Kind: String {
    case counter, gauge, histogram
  }

  private(set) var text: String = ""

  mutating func add(_ kind: Kind, _ name: String, help: String, _ samples: [(Labels, some Numeric)]) {
    guard !samples.isEmpty else { return }
    addHeading(kind, name, help: help)
    for (labels, value) in samples { text += "\(name){\(Self.list(labels))} \(value)\n" }
  }

  /// Leaves out the histograms that are empty.
  mutating func add(_ name: String, help: String, _ histograms: [(Labels, Histogram)]) {
    let used = histograms.filter { $0.1.counts.contains { $0 > 0 } }
    guard !used.isEmpty else { return }
    addHeading(.histogram, name, help: help)
    let bounds = Histogram.bounds.map { "\($0)" } + ["+Inf"]
    for (labels, histogram) in used {
      let list = Self.list(labels)
      var total = 0
      for (bound, count) in zip(bounds, histogram.counts) {
        total += count
        text += "\(name)_bucket{\(list)\(list.isEmpty ? "" : ",")le=\"\(bound)\"} \(total)\n"
      }
      text += "\(name)_sum{\(list)} \(histogram.sum)\n\(name)_count{\(list)} \(total)\n"
    }
  }

  private mutating func addHeading(_ kind: Kind, _ name: String, help: String) {
    text += "# HELP \(name) \(help)\n# TYPE \(name) \(kind.rawValue)\n"
  }

  /// An empty value means the same as no label.
  private static func list(_ labels: Labels) -> String {
    labels.filter { !$0.value.isEmpty }.map { "\($0.name)=\"\(escaped($0.value))\"" }.joined(separator: ",")
  }

  /// Works on scalars, since a quote and a combining mark after it are one `Character`.
  private static func escaped(_ value: String) -> String {
    value.unicodeScalars.map { $0 == "\n" ? "\\n" : $0 == "\"" || $0 == "\\" ? "\\\($0)" : String($0) }
      .joined()
  }
}
