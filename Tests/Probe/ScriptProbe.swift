import Foundation
import Malibu

/// Carries out a list of steps on an offline store, for the tests of kills, power cuts and bad disks.
///
///     Probe script STORE URL STEP[=NUMBER]...
///
/// The steps that begin with `disk_` call the function of that name in Tests/DiskShim, which must be preloaded.
struct ScriptProbe {
  private let api: Networking<Request>
  private let folder: URL
  private var next: Int = 0
  private var repeats: Int = 20
  /// The lanes that writes go to in turn. The start of a name says what kind of request the lane has.
  private var lanes: [String] = ["plain", "batch", "file", "batch", "batch-2", "batch-2", "batch"]

  static func run(_ arguments: [String]) async throws {
    guard arguments.count >= 2 else { exit(2) }
    let folder = URL(fileURLWithPath: arguments[0])
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = arguments[1]
    settings.offline.store = SQLiteRequestStore(folder: folder)
    settings.offline.batching = ["small": .jsonLines(maxCount: 4), "large": .jsonLines(maxCount: 500)]
    var probe = ScriptProbe(api: Networking(sessionConfiguration: settings), folder: folder)
    for step in arguments.dropFirst(2) {
      let parts = step.split(separator: "=").map(String.init)
      do {
        try await probe.perform(parts.first ?? "", parts.dropFirst().first ?? "")
      } catch let error as NetworkError {
        say("\(error.isStored ? "postponed" : "refused") \(step) \(error.kind): \(error.reason)")
      }
    }
  }

  private mutating func perform(_ step: String, _ text: String) async throws {
    let store = api.offlineStore
    let number = Int(text) ?? 0
    switch step {
    case "first": next = number
    case "repeats": repeats = number
    case "lanes": lanes = text.split(separator: ",").map(String.init)
    case "pause": store.isPaused = true
    case "resume": store.isPaused = false
    case "store": for _ in 0..<number { try await storeNext() }
    case "replay":
      let report = try await api.replay().value
      say("damaged \(report.damaged.count) remaining \(report.remaining)")
    case "count": say("pending \(try store.totals().pending)")
    case "remove": for entry in try store.pending(limit: number) { try store.remove(entry.id) }
    case "remove-all": try store.removeAll()
    case "replace":
      for entry in try store.pending(limit: 1) {
        let isReplaced = try store.replace(entry.id, with: .post("replaced", parameters: ["replaced": true]))
        say("mayHaveArrived \(entry.mayHaveArrived) replaced \(isReplaced)")
      }
    case "kill": kill(getpid(), SIGKILL)
    case "dies-after", "file-limit": OutboxProbe.restrict(by: [step: number])
    default:
      guard step.hasPrefix("disk_"), let function = dlsym(dlopen(nil, RTLD_NOW), step) else { exit(2) }
      unsafeBitCast(function, to: (@convention(c) (Int) -> Void).self)(number)
    }
  }

  /// A body names its number and length, so that a test can tell whether it is whole.
  private mutating func storeNext() async throws {
    let number = next
    let lane = lanes[next % lanes.count]
    next += 1
    let body = Data("[\(number),\(repeats),\"\(String(repeating: "\(number);", count: repeats))\"]".utf8)
    // The original is outside the folder that holds the store, so that it is not on the simulated disk.
    let file = folder.deletingLastPathComponent().deletingLastPathComponent()
      .appendingPathComponent("original-\(number)")
    defer { unlink(file.path) }
    var request = Request.upload(data: body, to: lane)
    if lane.hasPrefix("file") {
      try body.write(to: file)
      request = .upload(file: file, to: lane)
    }
    request.delivery.lane = lane
    request.delivery.batch = lane.hasPrefix("batch") ? "small" : lane.hasPrefix("events") ? "large" : nil
    try await api.enqueue(request)
    say("stored \(number)")
  }
}
