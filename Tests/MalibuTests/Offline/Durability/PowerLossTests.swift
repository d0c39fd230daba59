import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// Records the file operations of real processes, and replays the store that a power cut would leave at points
/// among them.
@Suite struct PowerLossTests {
  private static let points =
    Environment.value(of: "MALIBU_POWER_CUTS").flatMap(Int.init) ?? (Sanitizer.isOn ? 8 : 100)
  private static let seed = Environment.value(of: "MALIBU_SEED").flatMap(UInt64.init) ?? 1

  /// The large bodies make the emptied store shrink its file, and the second process opens an existing store.
  private static let lives: [String] = [
    "pause store=14 resume replay replay store=14 replay replay pause store=7",
    "first=100 store=7 replay pause repeats=15000 lanes=plain,file store=6 resume replay replay replay "
      + "repeats=20 lanes=batch,file,batch,plain store=12 replay",
  ]

  private struct Recording {
    let rig: ScriptRig
    let operations: [DiskModel.Operation]
    /// What the server got, by the index of the operation that sent it.
    var arrivals: [Int: Ledger.Arrival] = [:]
  }

  private func record(_ lives: [String]) async throws -> Recording {
    let isRecording = Locked(true)
    let refused = Locked<Set<Int>>([])
    let rig = try ScriptRig { request in
      guard isRecording.value, request.number % 6 == 4 else { return .status(204) }
      refused.withLock { _ = $0.insert(request.number) }
      return .status(503)
    }
    for steps in lives { try await rig.run(steps, isRecorded: true) }
    isRecording.withLock { $0 = false }
    var recording = Recording(rig: rig, operations: try DiskModel.operations(in: rig.log))
    var requests = rig.server.requests
    for (index, operation) in recording.operations.enumerated() where operation.kind == .send {
      let match = requests.firstIndex { operation.text.contains($0.headers["Idempotency-Key"] ?? "?") }
      guard let request = match.map({ requests.remove(at: $0) }) else { continue }
      recording.arrivals[index] = Ledger.Arrival(request)
      recording.arrivals[index]?.isAccepted = !refused.value.contains(request.number)
    }
    try #require(requests.isEmpty, "the recording lacks some requests")
    return recording
  }

  /// The faults at the first of these points that has any.
  private func faults(in recording: Recording, on disk: DiskModel = DiskModel(), at points: [Int])
    async throws -> [String]
  {
    var disk = disk
    var before = Ledger([])
    var promised = [Int]()
    var done = 0
    var random = SeededGenerator(seed: Self.seed)
    let server = recording.rig.server
    for (count, point) in points.sorted().enumerated() {
      for index in done..<point {
        let operation = recording.operations[index]
        disk.apply(operation)
        if operation.kind == .print { promised += Ledger.numbers(storedIn: operation.text) }
        if let arrival = recording.arrivals[index] { before.arrivals.append(arrival) }
      }
      done = point
      // Each image has a path of its own, since the last client may still be closing and deleting its log.
      let image = recording.rig.folder.file(UUID().uuidString)
      try disk.write(to: image, survival: [0, 0.5, 0, 0.9][count % 4], using: &random)
      defer { try? FileManager.default.removeItem(at: image) }
      let start = server.requests.count
      var faults = await replay(image.appendingPathComponent("offline"), to: server)
      var ledger = Ledger(server.requests[start...])
      ledger.arrivals = before.arrivals + ledger.arrivals
      faults += ledger.faults(promised: promised, repeats: 1)
      if !faults.isEmpty { return faults.map { "at operation \(point): \($0)" } }
    }
    return []
  }

  private func replay(_ folder: URL, to server: LoopbackServer) async -> [String] {
    let store = SQLiteRequestStore(folder: folder)
    let api = client(for: server.url) {
      $0.offline.store = store
      $0.offline.batching["small"] = .jsonLines(maxCount: 4)
    }
    do {
      let check = try store.inspect { try $0.query("PRAGMA integrity_check") { $0.text(0) } } ?? []
      let report = try await api.replay().timeout(60).value
      let isClean = report.damaged.isEmpty && report.failed.isEmpty && report.remaining == 0
      return check.filter { $0 != "ok" } + (isClean ? [] : ["\(report)"])
    } catch {
      return ["\(error)"]
    }
  }

  /// Half are anywhere, and half just after the process has made a promise or sent a request.
  private func points(_ count: Int, in recording: Recording) -> [Int] {
    var random = SeededGenerator(seed: Self.seed)
    let all = recording.operations.indices
    let telling = all.filter { [.print, .send].contains(recording.operations[$0].kind) }
    let chosen = telling.shuffled(using: &random).prefix(count / 2)
    let others = all.filter { !chosen.contains($0) }.shuffled(using: &random)
    return (chosen + others.prefix(count - chosen.count)).map { $0 + 1 }
  }

  @Test func aPowerCutLosesNothingThatWasReportedAsStored() async throws {
    let recording = try await record(Self.lives)
    defer { recording.rig.remove() }
    let points = points(Self.points, in: recording)
    #expect(points.count == Self.points)
    #expect(recording.arrivals.values.contains { $0.numbers.count > 1 && $0.isAccepted })
    let faults = try await faults(in: recording, at: points)
    #expect(faults == [])
  }

  /// A process that is killed leaves folders that it has created and not flushed, which the next one finds.
  @Test(arguments: 1...4)
  func aPowerCutAfterAKillLosesNothingEither(operations: Int) async throws {
    let recording = try await record([
      "pause lanes=plain disk_kill_after=\(operations) store=1", "pause first=10 lanes=plain store=1",
      "pause first=20 lanes=file count disk_kill_after=\(operations) store=1",
      "pause first=30 lanes=file store=1 kill",
    ])
    defer { recording.rig.remove() }
    let promises = recording.operations.indices.filter { recording.operations[$0].text.hasPrefix("stored") }
    #expect(promises.count >= 2)
    for point in promises {
      let faults = try await faults(in: recording, at: [point + 1])
      #expect(faults == [])
    }
  }

  @Test(arguments: ["everything", "the log", "copies", "folders"])
  func withoutFlushingItWouldLoseWrites(unflushed: String) async throws {
    let recording = try await record(["pause store=14"])
    defer { recording.rig.remove() }
    let disk = DiskModel { path, isFolder in
      switch unflushed {
      case "the log": !path.hasSuffix("-wal")
      case "copies": isFolder || !path.contains("/files/")
      case "folders": !isFolder || !path.contains("/files/")
      default: false
      }
    }
    let end = try #require(recording.operations.lastIndex { $0.kind == .print }) + 1
    #expect(try await self.faults(in: recording, at: [end]) == [])
    let faults = try await faults(in: recording, on: disk, at: [end])
    #expect(faults.contains { $0.hasSuffix("is lost") }, "\(faults)")
  }

  @Test func theRecordingHasEveryChangeToTheDisk() async throws {
    let recording = try await record(Self.lives)
    defer { recording.rig.remove() }
    var disk = DiskModel()
    var random = SeededGenerator(seed: 1)
    for operation in recording.operations { disk.apply(operation) }
    let image = recording.rig.folder.file("image")
    try disk.write(to: image, survival: 1, using: &random)
    // SQLite writes its index through a memory map, and rebuilds it after a restart.
    let files = try [image, recording.rig.disk].map {
      try DiskModel.files(in: $0).filter { !$0.key.hasSuffix("-shm") }
    }
    #expect(files[0] == files[1] && !files[0].isEmpty)
  }
}
