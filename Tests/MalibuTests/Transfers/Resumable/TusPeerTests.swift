import Foundation
import Malibu
import MalibuStorage
import MalibuTesting
import TestSupport
import Testing

/// Uploads to PyPI's `resumable-upload`, a tus server that is not ours.
@Suite(.enabled(if: PythonPeers.isAvailable, "the Python peers are not installed"))
struct TusPeerTests {
  private let folder: TemporaryFolder
  private let port: LoopbackServer.ReservedPort
  private let server: ChildProcess

  init() async throws {
    folder = try TemporaryFolder()
    port = try LoopbackServer.ReservedPort()
    server = try ChildProcess(
      PythonPeers.program("resumable-upload"),
      ["serve", "--host", "127.0.0.1", "--port", "\(port.port)", "--log-level", "ERROR"], in: folder.url)
    try await server.waitUntilListening(on: [port])
  }

  private func received(at url: URL) -> URL { folder.file("uploads/" + url.lastPathComponent) }

  @Test func itTakesEverySizeAndTheMetadata() async throws {
    let api = client(for: port.url, in: folder)
    for text in ["", "01234567", "012345678"] {
      let file = try folder.write(text, to: "film.bin")
      let url = try await api.request(
        .upload(resumable: file, to: "files", metadata: ["name": "é"], chunkSize: 4)
      )
      .validate().value.url
      let state = try await api.request(.head(url, headers: ["Tus-Resumable": "1.0.0"])).value.headers
      #expect(state["Upload-Offset"] == "\(text.count)" && state["Upload-Metadata"] == "name w6k=")
      #expect(try Data(contentsOf: received(at: url)) == Data(text.utf8))
    }
  }

  @Test func itTerminatesAnUpload() async throws {
    let file = try folder.write("0123456789", to: "film.bin")
    let stop = Intercepting(editing: {
      if $0.headers["Upload-Offset"] == "4" { throw CallRuleTests.Refused() }
    })
    let api = client(for: port.url, in: folder) { $0.interceptors = [stop] }
    await #expect(throws: CallRuleTests.Refused()) {
      try await api.request(.upload(resumable: file, to: "files", chunkSize: 4)).value
    }
    let url = try await api.request(.deleteUpload(resumable: file, to: "files")).validate().value.url
    #expect(try await api.request(.head(url, headers: ["Tus-Resumable": "1.0.0"])).value.statusCode == 404)
  }

  /// `make soak` sends 1 GiB in chunks of the default size.
  @Test func twentyCutsAndFiveKillsCostUnderATenth() async throws {
    defer { folder.remove() }
    let mebibytes = Environment.value(of: "MALIBU_UPLOAD_MIB").flatMap { Int($0) }
    let size = (mebibytes ?? 16) << 20
    let file = folder.file("film.bin")
    try await ChildProcess.output(
      of: Executable.installed("sh"), ["-c", "head -c \(size) /dev/urandom > film.bin"], in: folder.url)
    let front = try LoopbackServer.ReservedPort()
    let faults = (1...25).map { "\(size / 26 * $0):\($0.isMultiple(of: 5) ? "hold" : "cut")" }
    let relay = try ChildProcess(
      PythonPeers.program("python"),
      [PythonPeers.script("relay.py"), "\(front.port)", "\(port.port)"] + faults)
    try await relay.waitUntilListening(on: [front])

    var peak = 0
    var output = ""
    for launch in 1...6 {
      let child = try ChildProcess(
        Executable.built("Probe"),
        ["upload", "background", folder.file("data").path, front.url.absoluteString, file.path]
          + (mebibytes == nil ? ["\(size / 320)"] : []))
      try await (launch < 6 ? relay.waitForOutput("hold \(launch)") : child.waitForOutput("uploaded"))
      peak = max(peak, try Self.peakMemory(of: child))
      child.kill()
      output = try await child.waitForExit().output
    }

    relay.kill(SIGTERM)
    let totals = try await relay.waitForExit().output.split(whereSeparator: \.isWhitespace).suffix(3)
      .compactMap { Int($0) }
    let sent = try #require(totals.last)
    #expect(totals.prefix(2) == [20, 5] && sent < size + size / 10)
    let url = try #require(
      output.split(whereSeparator: \.isWhitespace).last.flatMap { URL(string: String($0)) })
    #expect(
      try await ChildProcess.run(Executable.installed("cmp"), [file.path, received(at: url).path]).status == 0
    )
    #expect(try FileManager.default.contentsOfDirectory(atPath: folder.file("uploads").path).count == 1)
    #expect(Sanitizer.isOn || peak < 64_000_000)
    if mebibytes != nil { print("Sent \(sent) bytes for \(size), with at most \(peak) bytes of memory.") }
  }

  private static func peakMemory(of child: ChildProcess) throws -> Int {
    let status = try String(contentsOfFile: "/proc/\(child.id)/status", encoding: .utf8)
    let words = status.split(whereSeparator: \.isWhitespace).drop { $0 != "VmHWM:" }
    return try #require(words.dropFirst().first.flatMap { Int($0) }) * 1024
  }
}
