import Foundation

/// What one store holds, for gauges.
package struct StoreBacklog: Sendable {
  package var totals = StoreTotals()
  /// The age of the oldest pending entry.
  package var oldestAge: TimeInterval = 0
}

/// The latest reading of a remote store's backlog.
struct BacklogReadings {
  /// `nil` if that has failed.
  var latest: StoreBacklog?
  /// Readings are numbered as they begin, so that a slow one does not replace a later one.
  var lastBegun: Int = 0
  var lastEnded: Int = 0
}

extension Outbox {
  /// Half of the time that Prometheus gives a scrape by default.
  private static let backlogPatience: TimeInterval = 5

  /// Gives `nil` if the store cannot be read. For a remote store it gives the last reading, and begins the next.
  package func backlog() -> StoreBacklog? {
    guard isRemote else { return store == nil ? nil : try? readBacklog() }
    let readings = backlogReadings.value
    if readings.lastEnded == readings.lastBegun { refreshBacklog() }
    return readings.latest
  }

  /// Resolves when ``backlog()`` is up to date, or the store has failed or taken too long.
  @discardableResult
  package func refreshBacklog() -> Promise<Void> {
    guard isRemote else { return Promise(value: ()) }
    let number = backlogReadings.withLock { readings in
      readings.lastBegun += 1
      return readings.lastBegun
    }
    let ended = Promise<Void>()
    let reading = Promise { [self] in try await blockingWork.run(readBacklog) }
    reading.timeout(Self.backlogPatience).always { [self] result in
      backlogReadings.withLock { readings in
        guard number > readings.lastEnded else { return }
        readings.lastEnded = number
        readings.latest = try? result.get()
      }
      ended.resolve()
    }
    return ended
  }

  @Sendable private func readBacklog() throws -> StoreBacklog {
    let found = try read { transaction in
      let oldest = try transaction.page(of: .pending, after: .min, limit: 1).first.flatMap(describe)
      let age = oldest.map { max(0, transaction.now - $0.date.timeIntervalSince1970) } ?? 0
      return StoreBacklog(totals: try transaction.totals, oldestAge: age)
    }
    return found ?? StoreBacklog()
  }
}
