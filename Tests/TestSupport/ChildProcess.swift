import Foundation
import MalibuTesting

/// A running program. It and its own children are killed when this object is released or this process ends.
package final class ChildProcess: Sendable {
  /// How a program ended and what it printed.
  package struct Outcome: Sendable {
    /// The exit status, or as in a shell 128 plus the number of the signal that killed it.
    package let status: Int32
    package let output: String
    package let errors: String
  }

  /// Leaves a watcher in the process group, then becomes the program.
  private static let launcher: String = #"{ read _ <&3; kill -KILL 0; } & cd "$1" && shift && exec "$@" 3<&-"#

  package let id: pid_t
  private let name: String
  private let logs: TemporaryFolder
  private let status = Observed<Int32?>(nil)

  /// Starts `executable`. `environment` is added to that of this process.
  package init(
    _ executable: URL, _ arguments: [String] = [], environment: [String: String] = [:],
    in directory: URL? = nil
  ) throws {
    name = executable.lastPathComponent
    logs = try TemporaryFolder()
    id = try Lifeline.spawn(
      Self.launcher, arguments: [directory?.path ?? ".", executable.path] + arguments,
      environment: environment,
      output: logs.file("output").path, errors: logs.file("errors").path)
    Thread.detachNewThread { [id, status] in
      var raw: Int32 = 0
      while waitpid(id, &raw, 0) < 0 && errno == EINTR {}
      status.update { status in
        // The watcher is still in the group, so its id cannot have gone to anyone else.
        _ = Foundation.kill(-id, SIGKILL)
        let signal = raw & 0x7f
        status = signal == 0 ? (raw >> 8) & 0xff : 128 + signal
      }
    }
  }

  deinit {
    kill()
    logs.remove()
  }

  /// Runs a program to its end, whatever its status.
  package static func run(
    _ executable: URL, _ arguments: [String] = [], environment: [String: String] = [:],
    in directory: URL? = nil,
    timeLimit: TimeInterval = 120
  ) async throws -> Outcome {
    try await ChildProcess(executable, arguments, environment: environment, in: directory)
      .waitForExit(timeLimit: timeLimit)
  }

  /// Runs a program that must succeed, and returns what it printed.
  @discardableResult
  package static func output(
    of executable: URL, _ arguments: [String] = [], environment: [String: String] = [:],
    in directory: URL? = nil, timeLimit: TimeInterval = 120
  ) async throws -> String {
    let child = try ChildProcess(executable, arguments, environment: environment, in: directory)
    let outcome = try await child.waitForExit(timeLimit: timeLimit)
    guard outcome.status == 0 else { throw child.failure("ended with status \(outcome.status)") }
    return outcome.output
  }

  /// What the program has written to its standard output so far.
  package var output: String { read("output") }

  /// What the program has written to its standard error so far.
  package var errors: String { read("errors") }

  /// Sends a signal to the program, unless it has ended.
  package func kill(_ signal: Int32 = SIGKILL) {
    status.update { status in
      if status == nil { _ = Foundation.kill(id, signal) }
    }
  }

  /// Waits for the program to end. After `timeLimit` seconds it is killed, and this throws.
  @discardableResult
  package func waitForExit(timeLimit: TimeInterval = 120) async throws -> Outcome {
    defer { kill() }
    try? await status.wait(for: "\(name) to end", timeout: timeLimit) { $0 != nil }
    try Task.checkCancellation()
    guard let status = status.value else { throw failure("did not end within \(timeLimit) s") }
    return Outcome(status: status, output: output, errors: errors)
  }

  /// Waits until the program has printed `text`.
  package func waitForOutput(_ text: String, timeLimit: TimeInterval = 120) async throws {
    try await poll(until: "print \(text)", timeLimit: timeLimit) { output.contains(text) }
  }

  /// Waits until the program listens on all of `ports`.
  package func waitUntilListening(
    on ports: [LoopbackServer.ReservedPort], timeLimit: TimeInterval = 120
  ) async throws {
    try await poll(until: "listen", timeLimit: timeLimit) { ports.allSatisfy(\.hasListener) }
  }

  /// Waits until the program has made `file`.
  package func waitForFile(_ file: URL, timeLimit: TimeInterval = 120) async throws {
    try await poll(until: "make \(file.lastPathComponent)", timeLimit: timeLimit) {
      FileManager.default.fileExists(atPath: file.path)
    }
  }

  /// For what another program does without any signal that could be awaited.
  private func poll(until deed: String, timeLimit: TimeInterval, isDone: () -> Bool) async throws {
    let start = ContinuousClock.now
    while true {
      let hasEnded = status.value != nil
      if isDone() { return }
      guard !hasEnded else { throw failure("ended before it could \(deed)") }
      guard (.now - start) / .seconds(1) < timeLimit else {
        throw failure("did not \(deed) within \(timeLimit) s")
      }
      try await Task.sleep(for: .milliseconds(10))
    }
  }

  private func read(_ log: String) -> String {
    String(decoding: (try? Data(contentsOf: logs.file(log))) ?? Data(), as: UTF8.self)
  }

  private func failure(_ problem: String) -> SetUpError {
    SetUpError("\(name) \(problem).\n\(output)\(errors)")
  }
}
