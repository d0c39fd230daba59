import Foundation

/// A time for each key, with the earliest always at hand.
struct Alarms<Key: Hashable & Sendable>: Sendable {
  private var times: [Key: TimeInterval] = [:]
  private(set) var earliest: TimeInterval?

  var keys: [Key] { Array(times.keys) }

  subscript(key: Key) -> TimeInterval? {
    get { times[key] }
    set {
      let old = exchange(&times[key], with: newValue)
      if old != nil, old == earliest, old != newValue {
        earliest = times.values.min()
      } else if let newValue {
        earliest = min(earliest ?? newValue, newValue)
      }
    }
  }

  /// Removes the alarms that are due, and gives their keys, earliest first.
  mutating func takeDue(at now: TimeInterval) -> [Key] {
    guard let earliest, earliest <= now else { return [] }
    let due = times.filter { $0.value <= now }.sorted { $0.value < $1.value }.map(\.key)
    for key in due { times[key] = nil }
    self.earliest = times.values.min()
    return due
  }
}
