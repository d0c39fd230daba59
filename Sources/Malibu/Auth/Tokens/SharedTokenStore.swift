import Foundation

/// A token store that other processes may use too, and that can keep them from refreshing at the same time.
package protocol SharedTokenStore: TokenStore {
  /// Takes the refresh lock and gives the function that releases it, or gives `nil` while another holds it.
  func tryLock() throws -> (@Sendable () -> Void)?
}

extension TokenStore {
  /// Waits for the refresh lock, if the store has one, and gives the function that releases it.
  func lockForRefresh(timeout: TimeInterval) async throws -> @Sendable () -> Void {
    guard let shared = self as? any SharedTokenStore else { return {} }
    let start = ContinuousClock.now
    while true {
      do {
        if let unlock = try shared.tryLock() { return unlock }
      } catch {
        // A folder that is read-only, or a file system with no locks, must not prevent every refresh.
        return {}
      }
      guard start.duration(to: .now) / .seconds(1) < timeout else {
        throw NetworkError(
          kind: .timedOut, reason: "another user of the token's file is still refreshing it", wasSent: false)
      }
      // A blocking lock would hold a thread, and could not time out.
      try await Workers.sleep(for: 0.02)
    }
  }
}
