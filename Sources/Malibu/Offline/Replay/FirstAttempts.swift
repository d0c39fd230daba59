/// The `.offline` requests whose first attempt is under way. Each has an id already, and may yet be stored.
final class FirstAttempts: Sendable {
  private let undecided = Locked<[Int64: [Promise<Void>]]>([:])

  func begin(_ id: Int64) { undecided.withLock { $0[id] = [] } }

  /// Call it once the request has been stored, or never will be.
  func end(_ id: Int64) {
    for watcher in undecided.withLock({ $0.removeValue(forKey: id) }) ?? [] { watcher.resolve() }
  }

  /// Waits for one attempt that is ahead of `id` to end, or gives `false` at once if there is none.
  func waitForAny(before id: Int64) async throws -> Bool {
    let watcher: Promise<Void>? = undecided.withLock { undecided in
      guard let earlier = undecided.keys.lazy.filter({ $0 < id }).max() else { return nil }
      let watcher = Promise<Void>()
      undecided[earlier]?.append(watcher)
      return watcher
    }
    try await watcher?.value
    return watcher != nil
  }
}
