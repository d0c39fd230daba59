import Foundation

/// What this process holds, by Linux's /proc.
struct Footprint: CustomStringConvertible {
  private let megabytes: Int
  private let threads = Self.count("task")
  private let descriptors = Self.count("fd")

  init() {
    let fields =
      (try? FileHandle(forReadingAtPath: "/proc/self/statm")?.readToEnd()).flatMap { $0 }?.split(
        separator: 0x20) ?? []
    megabytes =
      (fields.dropFirst().first.flatMap { Int(String(decoding: $0, as: UTF8.self)) } ?? 0)
      * Int(getpagesize()) / 1_000_000
  }

  var description: String { "\(megabytes) MB, \(threads) threads, \(descriptors) descriptors" }

  /// Compares the last quarter of a run with the second, by when the pools have filled.
  static func requireFlat(_ samples: [Footprint]) throws {
    let early = samples.prefix(samples.count / 2).suffix(samples.count / 4)
    let late = samples.suffix(samples.count / 4)
    let margins: [(String, KeyPath<Footprint, Int>, Int)] = [
      ("MB", \.megabytes, 5), ("threads", \.threads, 4), ("descriptors", \.descriptors, 8),
    ]
    for (unit, figure, margin) in margins {
      let before = early.map { $0[keyPath: figure] }.max() ?? 0
      let after = late.map { $0[keyPath: figure] }.min() ?? 0
      guard before > 0, after <= before + margin else {
        throw Soak.Failure(description: "\(before) \(unit) became \(after)")
      }
    }
  }

  private static func count(_ folder: String) -> Int {
    (try? FileManager.default.contentsOfDirectory(atPath: "/proc/self/\(folder)").count) ?? 0
  }
}
