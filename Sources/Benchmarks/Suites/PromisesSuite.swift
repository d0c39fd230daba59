import Foundation
import Malibu

/// Links in a chain of promises, made and run, beside closures that each put the next on a queue.
struct PromisesSuite: Suite {
  enum Trial: String, CaseIterable, Codable {
    case hops = "DispatchQueue.async"
    case links = "then"
  }

  /// Long enough for the wake-up at each end not to count.
  static let length: Int = 1000

  let name: String = "promises"

  func run() async throws -> [Comparison] {
    [try await compare("A chain of 1,000 steps", Trial.allCases.map { ($0.rawValue, $0) }, rounds: 9)]
  }

  func perform(_ trial: Trial) async throws -> Figures {
    try await SerialLoad {
      let first = Promise<Int>()
      var last = first
      switch trial {
      case .hops:
        Self.hop(from: 0, to: last)
      case .links:
        for _ in 0..<Self.length { last = last.then { $0 + 1 } }
        first.resolve(0)
      }
      return try await last.value == Self.length
    }.measure()
  }

  private static func hop(from count: Int, to end: Promise<Int>) {
    guard count < length else { return end.resolve(count) }
    DispatchQueue.global().async { hop(from: count + 1, to: end) }
  }
}
