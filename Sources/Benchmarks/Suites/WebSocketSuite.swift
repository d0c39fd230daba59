import CBareWebSocket
import Foundation
import Malibu
import TestSupport

/// Messages echoed by a server in C, and sockets left open, beside a bare socket and Python's `websockets`.
struct WebSocketSuite: Suite {
  enum Client: String, CaseIterable, Codable {
    case bare = "bare socket"
    case malibu = "Malibu"
    case websockets
  }

  enum Work: Codable {
    case echo(size: Int, width: Int)
    case idle(count: Int)
  }

  struct Trial: Codable {
    let client: Client
    let work: Work
    let port: UInt16
  }

  private static let smallSize: Int = 64

  let name: String = "websocket"

  /// The server runs in this process, and each client in a child.
  func run() async throws -> [Comparison] {
    let port = echo_server_start()
    guard port != 0 else { throw BenchmarkError("The echo server could not be started. It needs Linux.") }
    let works: [(String, Work, rounds: Int)] = [
      ("64 bytes, 1 in flight", .echo(size: Self.smallSize, width: 1), 9),
      ("64 bytes, 64 in flight", .echo(size: Self.smallSize, width: 64), 9),
      ("1 MiB, 1 in flight", .echo(size: 1 << 20, width: 1), 3),
      ("5,000 sockets, left idle", .idle(count: 5000), 1),
    ]
    var comparisons: [Comparison] = []
    for (title, work, rounds) in works {
      let trials = Client.allCases.map { ($0.rawValue, Trial(client: $0, work: work, port: port)) }
      comparisons.append(try await compare(title, trials, rounds: rounds))
    }
    return comparisons
  }

  func perform(_ trial: Trial) async throws -> Figures {
    switch (trial.work, trial.client) {
    case (.echo(let size, let width), .websockets):
      try await runPython(["\(trial.port)", "echo", "\(size)", "\(width)"])
    case (.idle(let count), .websockets):
      try await runPython(["\(trial.port)", "idle", "\(Self.smallSize)", "\(count)"])
    case (.echo(let size, let width), _):
      try await EchoLoad(client: opener(for: trial, size: size)(), width: width).measure()
    case (.idle(let count), _):
      try await leaveIdle(count, open: opener(for: trial, size: Self.smallSize))
    }
  }

  private func opener(for trial: Trial, size: Int) throws -> () async throws -> any EchoClient {
    let message = (0..<size).map { UInt8($0 % 251) }
    if trial.client == .bare { return { try BareEchoClient(port: trial.port, message: message) } }
    guard let server = URL(string: "ws://127.0.0.1:\(trial.port)") else {
      throw BenchmarkError("Port \(trial.port) makes no URL.")
    }
    let api: Networking<Request> = .benchmarked(at: server, connections: 1) {
      $0.webSocket.compresses = false
    }
    return { MalibuEchoClient(socket: try await api.webSocket(.get("echo")), message: .data(Data(message))) }
  }

  /// Each socket echoes a message before memory is read, so that it has its buffers, and one after.
  private func leaveIdle(_ count: Int, open: () async throws -> any EchoClient) async throws -> Figures {
    var clients = [try await open()]
    let before = Figures.memory("VmRSS")
    var figures = try await Figures {
      var latencies: [TimeInterval] = []
      for _ in 0..<count {
        let start: ContinuousClock.Instant = .now
        let client = try await open()
        _ = try await EchoLoad(client: client, width: 1).run(for: 0)
        clients.append(client)
        latencies.append(start.secondsAgo)
      }
      return latencies
    }
    figures.memoryEach = (Figures.memory("VmRSS") - before) / Double(count)
    figures.threads = Figures.status("Threads")
    for client in clients { _ = try await EchoLoad(client: client, width: 1).run(for: 0) }
    return figures
  }

  private func runPython(_ arguments: [String]) async throws -> Figures {
    let output = try await ChildProcess.output(
      of: PythonPeers.program("python"), [PythonPeers.script("websocket_client.py")] + arguments)
    return try JSONDecoder().decode(Figures.self, from: Data(output.utf8))
  }
}
