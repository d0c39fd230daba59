import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// A store on a simulated disk, a server, and processes that carry out steps on them. `ScriptProbe` has the steps.
struct ScriptRig {
  private static let shim = Task<URL, any Error> {
    let library = try TemporaryFolder().file("disk.so")
    let source = fixture("../Tests/DiskShim/disk.c")
    try await ChildProcess.output(
      of: Executable.installed("clang"), ["-shared", "-fPIC", "-O1", "-o", library.path, source.path, "-ldl"])
    return library
  }

  let folder: TemporaryFolder
  let server: LoopbackServer
  /// The root of the simulated disk.
  let disk: URL

  init(handler: @escaping LoopbackServer.Handler = { _ in .status(204) }) throws {
    folder = try TemporaryFolder()
    server = try LoopbackServer(handler: handler)
    disk = folder.url.resolvingSymlinksInPath().appendingPathComponent("disk")
    try FileManager.default.createDirectory(at: disk, withIntermediateDirectories: false)
  }

  var store: URL { disk.appendingPathComponent("offline") }
  var log: URL { folder.file("log") }
  var ledger: Ledger { Ledger(server.requests) }

  /// The bytes in the store's files.
  var size: Int {
    get throws { try DiskModel.files(in: disk).values.reduce(0) { $0 + $1.count } }
  }

  func start(_ steps: String, isRecorded: Bool = false) async throws -> ChildProcess {
    var environment = ["LD_PRELOAD": try await Self.shim.value.path, "DISK_ROOT": disk.path]
    if isRecorded { environment["DISK_LOG"] = log.path }
    return try ChildProcess(
      Executable.built("Probe"),
      ["script", store.path, server.url.absoluteString] + steps.split(separator: " ").map(String.init),
      environment: environment)
  }

  /// Runs a process to its end, which may be a kill and nothing worse.
  @discardableResult
  func run(_ steps: String, isRecorded: Bool = false) async throws -> ChildProcess.Outcome {
    let outcome = try await start(steps, isRecorded: isRecorded).waitForExit()
    try #require([0, 128 + SIGKILL].contains(outcome.status), "\(steps): \(outcome.errors)")
    return outcome
  }

  func remove() {
    server.stop()
    folder.remove()
  }
}

extension ChildProcess.Outcome {
  /// The numbers of the writes that the process reported as stored.
  var stored: [Int] { Ledger.numbers(storedIn: output) }

  /// What else it printed.
  var remarks: [String] { output.split(separator: "\n").filter { !$0.hasPrefix("stored ") }.map(String.init) }
}
