import Foundation
import Malibu
import MalibuTesting
import TestSupport

/// Sends mixed requests at a server that misbehaves and is killed, and watches the process for growth.
///
///     Soak COUNT           the run
///     Soak serve PORT      the server, which is a child process so that it can be killed and is not measured
@main
enum Soak {
  struct Failure: Error, CustomStringConvertible {
    let description: String
  }

  private static let width = 64
  private static let rounds = 20

  static func main() async {
    let arguments = Array(CommandLine.arguments.dropFirst())
    do {
      if arguments.first == "serve", let port = arguments.last.flatMap({ UInt16($0) }) {
        let server = try LoopbackServer(port: port, handler: Errand.reply)
        try await Task.sleep(for: .seconds(3600))
        return server.stop()
      }
      guard let count = arguments.first.flatMap({ Int($0) }), count >= rounds else {
        throw Failure(description: "Usage: Soak COUNT")
      }
      try await run(count: count)
    } catch {
      print("FAILED: \(error)")
      exit(1)
    }
  }

  private static func run(count: Int) async throws {
    let port = try LoopbackServer.ReservedPort()
    let folder = try TemporaryFolder()
    var settings = SessionConfiguration.default
    settings.baseUrl = port.url
    settings.directory = folder.url
    settings.maxConnectionsPerHost = width
    let api = Networking<Request>(sessionConfiguration: settings)
    let tally = Locked<[String: Int]>([:])
    var server = try await start(on: port)
    var samples: [Footprint] = []
    for round in 0..<rounds {
      let numbers = round * count / rounds..<(round + 1) * count / rounds
      let halfway = Promise<Void>()
      // The requests go on while the server is down.
      let restarted = halfway.then { [server] in
        Promise {
          server.kill()
          try await server.waitForExit()
          return try await start(on: port)
        }
      }
      try await send(numbers, with: api, into: folder, tally: tally, halfway: halfway)
      server = try await restarted.value
      samples.append(Footprint())
      print("\(numbers.upperBound) requests: \(samples[round])")
    }
    server.kill()
    for (outcome, times) in tally.value.sorted(by: { $0.key < $1.key }) { print("\(outcome): \(times)") }
    if let idle = Errand.allCases.first(where: { tally.value["\($0) as planned"] == nil }) {
      throw Failure(description: "no \(idle) went as planned")
    }
    try Footprint.requireFlat(samples)
    print("None hung, no reply reached the wrong caller, and the process stayed flat.")
  }

  private static func send(
    _ numbers: Range<Int>, with api: Networking<Request>, into folder: TemporaryFolder,
    tally: Locked<[String: Int]>, halfway: Promise<Void>
  ) async throws {
    let waiting = Locked(numbers)
    try await withThrowingTaskGroup(of: Void.self) { group in
      for lane in 0..<width {
        group.addTask {
          while let number = waiting.withLock({ $0.popFirst() }) {
            if number == numbers.lowerBound + numbers.count / 2 { halfway.resolve() }
            let outcome = try await Errand(number).run(number, with: api, file: folder.file("\(lane)"))
            tally.withLock { $0[outcome, default: 0] += 1 }
          }
        }
      }
      for try await _ in group {}
    }
  }

  private static func start(on port: LoopbackServer.ReservedPort) async throws -> ChildProcess {
    let server = try ChildProcess(Executable.built("Soak"), ["serve", "\(port.port)"])
    try await server.waitUntilListening(on: [port])
    return server
  }
}
