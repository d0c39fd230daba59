import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

#if os(Linux)
  @Suite(.enabled(if: Nginx.isAvailable, "nginx is not installed")) struct TransportResourceTests {
    private static let loops = ["epoll", "portable"]

    private func probe(_ arguments: String...) async throws -> String {
      try await ChildProcess.output(of: Executable.built("Probe"), ["resources"] + arguments)
    }

    private func probeOverTLS(_ check: String, _ loop: String) async throws -> String {
      let nginx = try await Nginx.shared()
      return try await probe(check, loop, nginx.http2Url.absoluteString, nginx.trustedCertificates.path)
    }

    @Test(arguments: loops) func droppedClientsLeaveNothingBehind(loop: String) async throws {
      #expect(try await probeOverTLS("leaks", loop) == "threads 0, descriptors 0\n")
    }

    @Test(arguments: loops) func connectionsCloseOnExec(loop: String) async throws {
      #expect(try await probeOverTLS("inheritance", loop) == "sockets 1, inherited 0\n")
    }

    @Test(arguments: loops) func aProcessMayExitRightAfterDroppingAClient(loop: String) async throws {
      for _ in 0..<10 { #expect(try await probeOverTLS("exit", loop) == "done\n") }
    }

    @Test(arguments: loops) func runningOutOfDescriptorsSaysSo(loop: String) async throws {
      let lines = try await probe("exhaustion", loop, Nginx.shared().url.absoluteString).split(
        separator: "\n")
      #expect(
        lines.count { $0.contains("run out of file descriptors") } == 4 && lines.last == "recovered",
        "\(lines)")
      // That kind would have a stored request given up on.
      #expect(!lines.contains { $0.hasPrefix("invalidRequest") })
    }

    @Test(arguments: [("no-descriptors", "file descriptors"), ("no-threads", "threads")])
    func havingNothingLeftAtFirstUseSaysSo(check: String, lack: String) async throws {
      let output = try await probe(check, "epoll", Nginx.shared().url.absoluteString)
      #expect(
        output.hasPrefix("unreachable") && output.contains("run out of \(lack)")
          && output.hasSuffix("recovered\n"), "\(output)")
    }

    @Test func lookupsThatHangStallNoOtherHostAndOneThatFailsIsNotRemembered() async throws {
      let server = try LoopbackServer { _ in .status(204) }
      let resolver = try TemporaryFolder().file("lookups.so")
      try await ChildProcess.output(
        of: Executable.installed("clang"),
        ["-shared", "-fPIC", "-o", resolver.path, fixture("../Tests/Peers/lookups.c").path, "-ldl"])
      let output = try await ChildProcess.output(
        of: Executable.built("Probe"), ["resources", "lookups", "epoll", server.url.absoluteString],
        environment: ["LD_PRELOAD": resolver.path])
      #expect(output == "204, waiting 40\n0\n204\n")
      server.stop()
    }

    @Test(arguments: loops) func repliesThatCameWhileTheProcessWasStoppedDoNotTimeOut(loop: String)
      async throws
    {
      let gate = LoopbackServer.Gate()
      let server = try LoopbackServer { _ in [.wait(for: gate), .status(204)] }
      let probe = try ChildProcess(
        Executable.built("Probe"), ["resources", "stopped", loop, server.url.absoluteString])
      _ = try await server.waitForRequests(300)
      probe.kill(SIGSTOP)
      gate.open()
      // The transport keeps its deadlines by the system's clock, so real time has to pass.
      try await Task.sleep(for: .seconds(2.2))
      probe.kill(SIGCONT)
      #expect(try await probe.waitForExit().output == "answered 300\n")
    }

    @Test(arguments: ["default", "both"]) func callersMayBlockEveryDispatchThread(classes: String)
      async throws
    {
      let server = try LoopbackServer { $0.path == "/stall" ? .stall : .status(204) }
      #expect(
        try await probe("blocked", classes, server.url.absoluteString) == "answered 250, timed out 10\n")
      server.stop()
    }

    @Test(arguments: loops) func waitingWakesNothing(loop: String) async throws {
      let server = try LoopbackServer { $0.path == "/stall" ? .stall : .text("hi") }
      #expect(try await probe("idle", loop, server.url.absoluteString) == "quiet true, waiting 20\n")
      server.stop()
    }
  }
#endif
