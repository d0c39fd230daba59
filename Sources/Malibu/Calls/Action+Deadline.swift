import Foundation

extension Action {
  /// This action, failing with `.timedOut` if it has no result after `deadline` seconds.
  func limited(to deadline: TimeInterval?, in call: Call) -> Action {
    guard let deadline else { return self }
    return .wait { next in
      let reply: Reply? = try await withThrowingTaskGroup(of: Reply?.self) { group in
        defer { group.cancelAll() }
        group.addTask { try await next.run(self) }
        group.addTask {
          try await call.client.clock.sleep(for: deadline)
          return nil
        }
        return try await group.next() ?? nil
      }
      if let reply { return .reply(reply) }
      // Read only now that the cancelled try has ended, and so can send nothing more.
      throw NetworkError(
        kind: .timedOut, reason: "the deadline of \(deadline) seconds passed",
        wasSent: call.notes.value.wasSent)
    }
  }
}
