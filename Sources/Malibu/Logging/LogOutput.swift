import Foundation

/// Where log entries go, and what the loggers hide in them.
public struct LogOutput: Sendable {
  /// Which headers and parameters are hidden.
  public var redaction: Redaction

  private let sink: @Sendable (String) -> Void

  /// Creates an output.
  /// - Parameters:
  ///   - redaction: Which headers and parameters are hidden.
  ///   - sink: Takes each entry, from any thread. By default entries go to standard error.
  public init(redaction: Redaction = .standard, sink: (@Sendable (String) -> Void)? = nil) {
    self.redaction = redaction
    self.sink = sink ?? { try? FileHandle.standardError.write(contentsOf: Data("[Malibu] \($0)\n".utf8)) }
  }

  /// Writes one entry, with each detail on an indented line.
  ///
  /// Line breaks and other control characters are escaped, so no value can pass for an entry of its own.
  public func write(_ line: String, details: [String] = []) {
    sink(([line] + details).map(Self.escaped).joined(separator: "\n  "))
  }

  private static func escaped(_ text: String) -> String {
    text.unicodeScalars.map { scalar in
      let isUnsafe =
        scalar.properties.isBidiControl
        || [.control, .lineSeparator, .paragraphSeparator].contains(scalar.properties.generalCategory)
      return isUnsafe ? scalar.escaped(asASCII: true) : String(scalar)
    }.joined()
  }
}
