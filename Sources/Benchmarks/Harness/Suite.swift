import Foundation
import TestSupport

/// Starts the arguments of a child process that is to perform one trial.
let trialFlag: String = "--trial"

/// A group of measurements that share a server or a subject. To add one, conform and list it in `Benchmarks.suites`.
protocol Suite: Sendable {
  /// All that a child process needs to know to take one measurement.
  associatedtype Trial: Codable

  /// What `make bench ONLY=` calls the suite.
  var name: String { get }

  /// Starts any servers, calls ``compare(_:_:rounds:)`` for each piece of work.
  func run() async throws -> [Comparison]

  /// Takes one measurement. It runs in a child process.
  func perform(_ trial: Trial) async throws -> Figures
}

extension Suite {
  /// The median figures of each named trial.
  ///
  /// Each measurement has a new process, so that memory and CPU time are its own. The trials take turns in a
  /// random order, so that a busy spell on the machine falls on all of them alike.
  func compare(_ work: String, _ trials: [(name: String, trial: Trial)], rounds: Int = 3) async throws
    -> Comparison
  {
    FileHandle.standardError.write(Data("\(name): \(work)\n".utf8))
    var samples: [[Figures]] = trials.map { _ in [] }
    for _ in 0..<rounds {
      for (index, (_, trial)) in trials.enumerated().shuffled() {
        samples[index].append(try await performInChild(trial))
      }
    }
    return Comparison(work: work, rows: zip(trials, samples).map { ($0.name, Figures(medianOf: $1)) })
  }

  /// The child's side of ``compare(_:_:rounds:)``, from JSON to JSON.
  func perform(encoded trial: String) async throws -> String {
    try json(await perform(JSONDecoder().decode(Trial.self, from: Data(trial.utf8))))
  }

  func performInChild(_ trial: Trial) async throws -> Figures {
    // A client with the default configuration keeps its files in these folders.
    let home = try TemporaryFolder()
    defer { home.remove() }
    let output = try await ChildProcess.output(
      of: Executable.built("Benchmarks"), [trialFlag, name, json(trial)],
      environment: ["XDG_DATA_HOME": home.path, "XDG_CACHE_HOME": home.path], timeLimit: 3600)
    return try JSONDecoder().decode(Figures.self, from: Data(output.utf8))
  }

  private func json(_ value: some Encodable) throws -> String {
    String(decoding: try JSONEncoder().encode(value), as: UTF8.self)
  }
}
