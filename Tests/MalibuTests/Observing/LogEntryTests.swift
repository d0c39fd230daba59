import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct LogEntryTests {
  /// What is logged for a request whose reply fails both validation and decoding.
  private func entries(
    for request: Request, at level: LogLevel, configure: (NetworkLogger) -> Void = { _ in }
  ) async throws -> [String] {
    let server = try LoopbackServer { _ in .text("no", status: 500, headers: ["Set-Cookie": "id=hunter2"]) }
    defer { server.stop() }
    let entries = Locked<[String]>([])
    let api = client(for: server.url)
    api.authenticate(bearerToken: "hunter2")
    api.logger = NetworkLogger(level: level)
    api.logger.output = LogOutput { entry in entries.withLock { $0.append(entry) } }
    configure(api.logger)
    let reply = api.request(request)
    _ = try await failure(of: reply.validate())
    _ = try await failure(of: reply.decode(using: Int.self))
    return entries.value
  }

  @Test(arguments: [(LogLevel.none, 0), (.error, 2), (.info, 4), (.verbose, 4)])
  func eachLevelAddsEntries(level: LogLevel, count: Int) async throws {
    #expect(try await entries(for: .get("a"), at: level).count == count)
  }

  @Test func hidesSecretsAndShowsTheRest() async throws {
    let request = Request.post(
      "a?access_token=hunter2", parameters: ["user": ["password": "hunter2"], "author": "Lem"],
      headers: ["Cookie": "hunter2", "X-Api-Key": "hunter2"])
    let log = try await entries(for: request, at: .verbose).joined(separator: "\n")
    #expect(!log.contains("hunter2"))
    #expect(
      ["author = Lem", "<-- 500 POST", "(unacceptableStatusCode)", "(decoding)"].allSatisfy(log.contains))
  }

  @Test(arguments: ["\n", "\r", "\r\n", "\u{2028}", "\u{85}", "\u{1B}"])
  func aValueCannotForgeALine(separator: String) async throws {
    let log = try await entries(for: .post("a", parameters: ["a": "x\(separator)forged"]), at: .verbose)
      .joined()
    #expect(log.contains("forged") && !log.contains(separator + "forged"))
  }

  @Test func aLoggerCanBeReplaced() async throws {
    struct Terse: ErrorLogging {
      let level: LogLevel
      func log(_ error: any Error, to output: LogOutput) { output.write("\(level)") }
    }
    #expect(
      try await entries(for: .get("a"), at: .error) { $0.errorLogger = Terse.self } == ["error", "error"])
  }

  @Test(arguments: [
    ("http://u:p@h/a?key=1&q=2#token=3", "http://REDACTED@h/a?key=REDACTED&q=2#token=REDACTED"),
    ("http://u:p/q@h/a", "http://REDACTED@h/a"), ("http://u:p#q?r@h/a", "http://REDACTED@h/a"),
    ("http://h:80/@lem?to=a@b", "http://h:80/@lem?to=a@b"), ("http://[::1]/@lem", "http://[::1]/@lem"),
  ])
  func redactsURLs(url: String, shown: String) {
    #expect(Redaction.standard.apply(toURL: url) == shown)
  }
}
