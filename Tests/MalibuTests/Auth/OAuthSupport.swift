import Foundation
import Malibu

/// A clock whose sleeps end at once, and move it on.
final class SkippingClock: TimeSource {
  private let state = Locked((now: Date(timeIntervalSince1970: 2e9), sleeps: [TimeInterval]()))

  var now: Date { state.value.now }
  var sleeps: [TimeInterval] { state.value.sleeps }

  func skip(_ seconds: TimeInterval) { state.withLock { $0.now += seconds } }

  func sleep(for seconds: TimeInterval) throws {
    try Task.checkCancellation()
    state.withLock { $0.sleeps.append(seconds) }
    skip(seconds)
  }
}

/// The fields of a form or a query, as Foundation reads them.
func formFields(_ form: String?) -> [String: String] {
  let items = URLComponents(string: "?" + (form ?? ""))?.queryItems ?? []
  return Dictionary(items.map { ($0.name, $0.value ?? "") }) { "\($0),\($1)" }
}
