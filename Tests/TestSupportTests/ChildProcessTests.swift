import Foundation
import TestSupport
import Testing

@Suite struct ChildProcessTests {
  private let shell = URL(fileURLWithPath: "/bin/sh")

  @Test func reportsHowAProgramEnded() async throws {
    let folder = try TemporaryFolder()
    try folder.write("hello", to: "note")
    let outcome = try await ChildProcess.run(
      shell, ["-c", "cat note; echo $WORD >&2; exit 3"], environment: ["WORD": "oops"], in: folder.url)
    #expect(outcome.status == 3)
    #expect(outcome.output == "hello")
    #expect(outcome.errors == "oops\n")
    await #expect(throws: SetUpError.self) { try await ChildProcess.output(of: shell, ["-c", "exit 1"]) }
  }

  @Test func killsAProgramAtItsTimeLimit() async throws {
    let child = try ChildProcess(shell, ["-c", "sleep 600"])
    await #expect(throws: SetUpError.self) { try await child.waitForExit(timeLimit: 0.01) }
    #expect(try await child.waitForExit().status == 128 + SIGKILL)
  }

  @Test func deliversASignal() async throws {
    let child = try ChildProcess(shell, ["-c", "echo ready; exec sleep 600"])
    try await child.waitForOutput("ready")
    child.kill(SIGTERM)
    #expect(try await child.waitForExit().status == 128 + SIGTERM)
  }

  @Test func stopsWaitingForAProgramThatHasEnded() async throws {
    let child = try ChildProcess(shell, ["-c", "echo broken >&2"])
    let error = await #expect(throws: SetUpError.self) { try await child.waitForOutput("ready") }
    #expect(error?.description.contains("broken") == true)
  }

  @Test func namesAProgramThatIsMissing() {
    #expect(throws: SetUpError.self) { try Executable.built("NoSuchTarget") }
    #expect(throws: SetUpError.self) { try Executable.installed("no-such-program") }
  }
}
