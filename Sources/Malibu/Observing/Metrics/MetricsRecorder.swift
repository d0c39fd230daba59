import Foundation

/// An observer that keeps counts, durations and gauges, and writes them for Prometheus.
///
///     let metrics = MetricsRecorder()
///     settings.observers = [metrics]
///     let page = metrics.prometheusText()
///
/// Several clients may share one. A call is counted before its caller gets the result.
public final class MetricsRecorder: CallObserver, EventSink {
  private struct WatchedOutbox {
    let client: String
    weak var outbox: Outbox?
  }

  private let table: Locked<SeriesTable>
  private let outboxes = Lock<[WatchedOutbox]>([])

  /// Creates a recorder.
  /// - Parameter maxSeries: How many combinations of labels are kept apart. Any further ones are added up
  ///   under the label `otel_metric_overflow`.
  public init(maxSeries: Int = 2000) { table = Locked(SeriesTable(capacity: maxSeries)) }

  /// Counts the event.
  public func observe(_ event: CallEvent) { table.withLock { $0.record(event) } }

  /// The current figures, in Prometheus's text exposition format. It reads the clients' local offline stores.
  ///
  /// It never waits for a store in PostgreSQL, whose gauges are as of the previous call or of ``refresh()``.
  public func prometheusText() -> String {
    var page = PrometheusText()
    table.value.write(to: &page)
    writeOutboxes(to: &page)
    return page.text
  }

  /// Reads the offline stores that are in PostgreSQL. One that fails, or takes more than 5 seconds, has no gauges.
  public func refresh() async {
    _ = try? await when(outboxes.value.compactMap { $0.outbox?.refreshBacklog() }).value
  }

  package func acceptsCall() -> Bool { true }

  /// Includes the outbox in the gauges for as long as its client lives.
  func watch(_ outbox: Outbox, client: String) {
    outboxes.withLock {
      $0 = $0.filter { $0.outbox != nil } + [WatchedOutbox(client: client, outbox: outbox)]
    }
  }

  private func writeOutboxes(to page: inout PrometheusText) {
    var seen: Set<[String]> = []
    var backlogs: [String: Backlog] = [:]
    // The outboxes are kept, so that no store's address is used again while they are compared.
    let watched = outboxes.value.compactMap { entry in entry.outbox.map { (entry.client, $0) } }
    for (client, outbox) in watched where seen.insert([client, outbox.storeIdentity]).inserted {
      // A store that cannot be read has no figures, rather than false ones.
      guard let backlog = outbox.backlog() else { continue }
      backlogs[client, default: Backlog()].add(backlog.totals, oldestAge: backlog.oldestAge)
    }
    let stores = backlogs.sorted { $0.key < $1.key }.map { (labels: [("client", $0)], backlog: $1) }
    page.add(
      .gauge, "malibu_outbox_pending_requests", help: "Stored requests that wait to be delivered.",
      stores.map { ($0.labels, $0.backlog.pending) })
    page.add(
      .gauge, "malibu_outbox_failed_requests", help: "Stored requests that have failed or are damaged.",
      stores.map { ($0.labels, $0.backlog.failed) })
    page.add(
      .gauge, "malibu_outbox_oldest_age_seconds", help: "Age of the oldest pending request.",
      stores.map { ($0.labels, $0.backlog.oldestAge) })
  }
}

/// What one or more offline stores hold.
private struct Backlog {
  var pending: Int = 0
  var failed: Int = 0
  var oldestAge: TimeInterval = 0

  mutating func add(_ totals: StoreTotals, oldestAge: TimeInterval) {
    pending &+= totals.pending
    failed &+= totals.setAside
    self.oldestAge = max(self.oldestAge, oldestAge)
  }
}

extension Outbox {
  /// The same for clients that share a store. Stores that are values cannot be told apart.
  fileprivate var storeIdentity: String {
    guard let store else { return "none" }
    if let sqlite = store as? SQLiteRequestStore { return sqlite.location.standardizedFileURL.path }
    return type(of: store) is AnyClass ? "\(ObjectIdentifier(store as AnyObject))" : ""
  }
}
