import Foundation

/// How much is logged. Each level includes those before it.
public enum LogLevel: Sendable, Comparable {
  /// Nothing.
  case none
  /// Failures, those of validation and decoding too.
  case error
  /// The method, URL and status of each attempt.
  case info
  /// Headers and parameters.
  case verbose
}

/// Decides what is logged, by which types, and where it goes. It is safe to change from any thread.
public final class NetworkLogger: Sendable {
  private struct Settings {
    var level: LogLevel
    var errorLogger: any ErrorLogging.Type = ErrorLogger.self
    var requestLogger: any RequestLogging.Type = RequestLogger.self
    var responseLogger: any ResponseLogging.Type = ResponseLogger.self
    var output = LogOutput()
  }

  private let settings: Lock<Settings>

  /// Creates a logger that writes to standard error.
  public init(level: LogLevel = .none) { settings = Lock(Settings(level: level)) }

  /// How much is logged.
  public var level: LogLevel {
    get { settings.withLock { $0.level } }
    set { settings.withLock { $0.level = newValue } }
  }

  /// The type that logs failures.
  public var errorLogger: any ErrorLogging.Type {
    get { settings.withLock { $0.errorLogger } }
    set { settings.withLock { $0.errorLogger = newValue } }
  }

  /// The type that logs requests.
  public var requestLogger: any RequestLogging.Type {
    get { settings.withLock { $0.requestLogger } }
    set { settings.withLock { $0.requestLogger = newValue } }
  }

  /// The type that logs replies.
  public var responseLogger: any ResponseLogging.Type {
    get { settings.withLock { $0.responseLogger } }
    set { settings.withLock { $0.responseLogger = newValue } }
  }

  /// Where entries go, and what is hidden in them.
  public var output: LogOutput {
    get { settings.withLock { $0.output } }
    set { settings.withLock { $0.output = newValue } }
  }

  var hiddenNames: Set<String> { settings.withLock { $0.output.redaction.addedNames } }

  func log(_ error: any Error, hiding headers: Set<String>) {
    guard !(error is CancellationError), let settings = settings(from: .error) else { return }
    var output = settings.output
    output.redaction = output.redaction.alsoHiding(Set(headers.map { $0.lowercased() }))
    settings.errorLogger.init(level: settings.level).log(error, to: output)
  }

  func log(_ request: PreparedRequest) {
    guard let settings = settings(from: .info) else { return }
    settings.requestLogger.init(level: settings.level).log(
      request, to: settings.output.hidingSecrets(of: request))
  }

  func log(_ reply: Reply, to request: PreparedRequest) {
    guard let settings = settings(from: .info) else { return }
    let response = Response(reply, request: request)
    settings.responseLogger.init(level: settings.level).log(
      response, to: settings.output.hidingSecrets(of: request))
  }

  private func settings(from level: LogLevel) -> Settings? {
    settings.withLock { $0.level >= level ? $0 : nil }
  }
}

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

  /// This output, hiding the client's `sensitiveHeaders` too.
  func hidingSecrets(of request: PreparedRequest) -> LogOutput {
    var output = self
    output.redaction = request.redaction(extending: redaction)
    return output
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
