import Foundation
import Malibu
import MalibuTesting
import TestSupport

/// `Autobahn PYTHON REPORTS CASE…` echoes what the Autobahn suite's fuzzing server sends, and checks its verdicts.
@main
enum Autobahn {
  private struct Verdict: Decodable {
    let behavior: String
    let behaviorClose: String

    var passes: Bool { [behavior, behaviorClose].allSatisfy(["OK", "INFORMATIONAL"].contains) }
  }

  private static let agent: String = "Malibu"

  static func main() async {
    let arguments = CommandLine.arguments
    do {
      guard arguments.count > 3 else { throw SetUpError("Usage: Autobahn PYTHON REPORTS CASE…") }
      let reports = URL(fileURLWithPath: arguments[2])
      let count = try await run(
        cases: Array(arguments[3...]), python: URL(fileURLWithPath: arguments[1]), reports: reports)
      try check(reports, count: count)
    } catch {
      FileHandle.standardError.write(Data("\(error)\n".utf8))
      exit(1)
    }
  }

  /// Returns how many cases the server has.
  private static func run(cases: [String], python: URL, reports: URL) async throws -> Int {
    // An earlier run's verdicts must not pass for this one's.
    try? FileManager.default.removeItem(at: reports.appendingPathComponent("index.json"))
    let address = try LoopbackServer.ReservedPort()
    let server = try ChildProcess(
      python, [PythonPeers.script("fuzzing_server.py"), "\(address.port)", reports.path] + cases)
    defer { server.kill() }
    try await server.waitUntilListening(on: [address])

    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = address.url
    settings.offline.store = MemoryRequestStore()
    // The server writes its reports before it answers the handshake that asks for them.
    settings.timeout = 600
    let api = Networking<Request>(sessionConfiguration: settings)
    guard case .text(let text) = try await api.webSocket(.get("getCaseCount")).receive(),
      let count = Int(text), count > 0
    else { throw SetUpError("No case matches \(cases.joined(separator: " ")).") }

    for number in 1...count {
      let socket = try await api.webSocket(.get("runCase?case=\(number)&agent=\(agent)"))
      // Many cases must end in an error, and the server judges whether it was the right one.
      try? await echo(socket)
      if number % 25 == 0 { FileHandle.standardError.write(Data("\(number) of \(count)\n".utf8)) }
    }
    // The server closes this socket once it has written the reports.
    try await echo(api.webSocket(.get("updateReports?agent=\(agent)")))
    return count
  }

  private static func echo(_ socket: WebSocket) async throws {
    for try await message in socket.messages { try await socket.send(message) }
  }

  private static func check(_ reports: URL, count: Int) throws {
    let index = try Data(contentsOf: reports.appendingPathComponent("index.json"))
    let verdicts = try JSONDecoder().decode([String: [String: Verdict]].self, from: index)[agent] ?? [:]
    let groups = Dictionary(grouping: verdicts) { "\($1.behavior), closing \($1.behaviorClose)" }
    for (name, cases) in groups.sorted(by: { $0.key < $1.key }) {
      let failed = cases.filter { !$1.passes }.map(\.key).sorted()
      print("\(cases.count) \(name)", failed.joined(separator: " "))
    }
    let passed = verdicts.values.count(where: \.passes)
    guard passed == count else {
      throw SetUpError("\(passed) of \(count) cases passed. See \(reports.path)/index.html.")
    }
    print("All \(count) cases passed.")
  }
}
