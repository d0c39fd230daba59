import Foundation
import MalibuCore
import MalibuPromise

/// What the event loop is doing for one client at one moment.
package struct Activity: Sendable {
  /// The transfers that have been admitted, and the open WebSockets.
  package var exchanges: [(origin: Origin, call: Call?)] = []
  /// Those of every client that shares the transport.
  package var connections: [Origin: Int] = [:]
}

/// Asks the event loop for its ``Activity``, which spares it keeping counts that other threads could read.
final class ActivityQuery: Sendable {
  /// Only an address policy's test that blocks, or that is itself asking, keeps the loop so long.
  private static let longestWait: TimeInterval = 5

  let client: UUID
  private let result = Lock<Activity?>(nil)
  private let answered = DispatchSemaphore(value: 0)

  init(client: UUID) { self.client = client }

  func answer(_ activity: Activity) {
    result.withLock { $0 = activity }
    answered.signal()
  }

  func wait() -> Activity? {
    _ = answered.wait(timeout: .now() + Self.longestWait)
    return result.value
  }
}
