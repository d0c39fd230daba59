import Foundation

/// The rules of `delivery.after`. A parent always has a lower id than its child, as has an entry that is ahead in
/// a lane, so entries can never wait for each other in a circle.
extension EntryEditor {
  /// Marks the parents that are still in the store, so that nothing supersedes or silently removes them.
  func link(_ child: Entry.ID, toParents parents: [Entry.ID]) throws {
    var unmarked: [Entry.ID] = []
    for parent in Set(parents) {
      guard let record = try store.record(parent) else { continue }
      guard parent < child else {
        throw NetworkError(
          kind: .invalidRequest,
          reason: "delivery.after can only name earlier requests, and \(parent) is not one")
      }
      if Entry(record)?.state.hasChildren == false { unmarked.append(parent) }
    }
    try repository.update(unmarked) { entry in
      entry.state.hasChildren = true
      return true
    }
  }

  /// A parent that keeps the entry from being sent. One that has failed comes before one that is pending.
  func obstacle(to entry: Entry) throws -> Scheduler.Item.Obstacle? {
    var obstacle: Scheduler.Item.Obstacle?
    for parent in entry.envelope.after ?? [] where parent < entry.id {
      switch try store.record(parent)?.state {
      case .pending: obstacle = .pending(parent)
      case .failed, .damaged: return .failed(parent)
      // Retrying the child itself says to send it without a parent that is gone.
      case nil: if entry.state.retryDate == nil, outbox.wasRemoved(parent) { return .failed(parent) }
      }
    }
    return obstacle
  }

  /// Moves entries to the failed list because of their parent, and then all their descendants.
  func fail(_ children: [Entry.ID], becauseOf parent: Entry.ID, which fate: String) throws {
    var parents = Dictionary(children.map { ($0, parent) }) { first, _ in first }
    var queue = children
    var next = 0
    while next < queue.count {
      for child in try repository.ids(.pending, tagged: Tag.child(of: queue[next]))
      where parents[child] == nil {
        parents[child] = queue[next]
        queue.append(child)
      }
      next += 1
    }
    let now = outbox.now
    try updateInPages(queue, announcing: .failed) { entry in
      guard entry.list == .pending, let own = parents[entry.id] else { return false }
      let reason = "it waits for request \(own), which \(own == parent ? fate : "has failed")"
      entry.fail(
        FailureRecord(NetworkError(kind: .dependencyFailed, reason: reason, wasSent: false), at: now))
      entry.state.failedParent = own
      return true
    }
  }

  /// Brings back what has just failed because of `parent`, if that was retried too early to find it.
  func catchUpWithRetry(of parent: Entry.ID) throws {
    guard try store.record(parent)?.state ?? .pending == .pending, !outbox.wasRemoved(parent) else { return }
    try bringBackDescendants(of: parent)
  }

  func failChildren(of parent: Entry.ID, which fate: String) throws {
    try fail(repository.ids(.pending, tagged: Tag.child(of: parent)), becauseOf: parent, which: fate)
  }

  /// Fails the children of an entry that is about to be removed, so that no other parent's retry revives them.
  func orphanChildren(of parent: Entry.ID) throws {
    try failChildren(of: parent, which: "was removed")
    let failure = FailureRecord(
      NetworkError(kind: .dependencyFailed, reason: "it waits for request \(parent), which was removed"),
      at: outbox.now)
    try updateInPages(repository.ids(.failed, tagged: Tag.child(of: parent)), announcing: nil) { entry in
      entry.state.hasLostParent = true
      if entry.state.failedParent != nil { entry.state.failure = failure }
      return true
    }
  }

  /// Makes pending again the entries that failed because of `ancestor`, unless another parent is still failed.
  func bringBackDescendants(of ancestor: Entry.ID) throws {
    var (queue, revived, next) = ([ancestor], Set([ancestor]), 0)
    while next < queue.count {
      for id in try repository.ids(.failed, tagged: Tag.child(of: queue[next])) where !revived.contains(id) {
        guard let child = try store.record(id).flatMap(Entry.init), child.isWaitingForParent else { continue }
        let others = (child.envelope.after ?? []).filter { !revived.contains($0) }
        guard try others.allSatisfy({ try store.record($0)?.state ?? .pending == .pending }) else { continue }
        revived.insert(id)
        queue.append(id)
      }
      next += 1
    }
    // In the order of their ids, so that none is pending before its parents or the entries ahead of it are.
    try updateInPages(queue.dropFirst().sorted(), announcing: .retried) { entry in
      guard entry.isWaitingForParent else { return false }
      entry.putBack()
      return true
    }
  }

  private func updateInPages(
    _ ids: [Entry.ID], announcing kind: OfflineStore.Event.Kind?, _ edit: (inout Entry) -> Bool
  ) throws {
    let size = StoredRequestRepository.pageSize
    for start in stride(from: 0, to: ids.count, by: size) {
      let edited = try repository.update(Array(ids[start...].prefix(size)), edit)
      if let kind { outbox.didChange(kind, edited) }
    }
  }
}

extension Entry {
  fileprivate var isWaitingForParent: Bool {
    list == .failed && state.failedParent != nil && !state.hasLostParent
  }
}

/// The entries that this client has lately removed or superseded.
///
/// An id that is not in the store otherwise counts as delivered, which would be wrong for a child that is
/// stored just after its parent has gone.
struct RecentRemovals: Sendable {
  private static let capacity: Int = 10_000

  /// For each, the entry that superseded it, if one did.
  private var newer: [Entry.ID: Entry.ID?] = [:]
  private var older: [Entry.ID: Entry.ID?] = [:]

  mutating func insert(_ id: Entry.ID, successor: Entry.ID?) {
    if newer.count >= Self.capacity { (older, newer) = (newer, [:]) }
    newer[id] = .some(successor)
  }

  func contains(_ id: Entry.ID) -> Bool { newer[id] != nil || older[id] != nil }

  /// The entry that stands for `id` now.
  func successor(of id: Entry.ID) -> Entry.ID {
    var current = id
    while case .some(.some(let next)) = newer[current] ?? older[current] { current = next }
    return current
  }
}
