import Foundation
import TestSupport

/// Starts the arguments of a child process that is to perform one trial.
let trialFlag: String = "--trial"

/// A group of measurements that make one table. To add one, conform and list it in `Benchmarks.suites`.
protocol Suite: Sendable {
  /// All that a child process needs to know to take one measurement.
  associatedtype Trial: Codable

  /// What `make bench ONLY=` calls the suite.
  var name: String { get }

  /// Starts any servers, calls ``medians(of:rounds:)`` and lays out the figures.
  func run() async throws -> Table

  /// Takes one measurement. It runs in a child process.
  func perform(_ trial: Trial) async throws -> Figures
}

extension Suite {
  /// The figures of each trial, in order.
  ///
  /// Each measurement has a new process, so that memory and CPU time are its own. The trials take turns, so that
  /// a busy spell on the machine falls on all of them alike.
  func medians(of trials: [Trial], rounds: Int = 5) async throws -> [Figures] {
    var samples: [[Figures]] = trials.map { _ in [] }
    for round in 1...rounds {
      FileHandle.standardError.write(Data("\(name): round \(round) of \(rounds)\n".utf8))
      for (index, trial) in trials.enumerated() {
        samples[index].append(try await performInChild(trial))
      }
    }
    return samples.map(Figures.init(medianOf:))
  }

  /// The child's side of ``medians(of:rounds:)``, from JSON to JSON.
  func perform(encoded trial: String) async throws -> String {
    try json(await perform(JSONDecoder().decode(Trial.self, from: Data(trial.utf8))))
  }

  private func performInChild(_ trial: Trial) async throws -> Figures {
    // A client with the default configuration keeps its files in these folders.
    let home: TemporaryFolder = try TemporaryFolder()
    defer { home.remove() }
    let output: String = try await ChildProcess.output(
      of: Executable.built("Benchmarks"), [trialFlag, name, json(trial)],
      environment: ["XDG_DATA_HOME": home.path, "XDG_CACHE_HOME": home.path], timeLimit: 600)
    return try JSONDecoder().decode(Figures.self, from: Data(output.utf8))
  }

  private func json(_ value: some Encodable) throws -> String {
    String(decoding: try JSONEncoder().encode(value), as: UTF8.self)
  }
}
