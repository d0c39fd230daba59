/// A promise as the links downstream see it, whatever its value.
protocol Source: AnyObject, Sendable {
  var core: Core { get }
}

/// What connects a pending promise to the work behind it.
struct Ties {
  /// Weak, because a source owns its links through its handlers.
  struct WeakSource {
    weak var promise: (any Source)?
  }

  var sources: SmallQueue<WeakSource> = SmallQueue()
  var stops: [@Sendable () -> Void] = []

  func stopWork() {
    for stop in stops { stop() }
  }

  /// Tells the sources that they are no longer wanted here, and lets them carry on.
  consuming func leaveSources() {
    while let source: WeakSource = sources.popFirst() {
      _ = source.promise?.core.withdrawDemand(cancelsIfUnwanted: false)
    }
  }

  /// Cancels every promise upstream that nobody else wants, in a loop so that a chain may be any length.
  consuming func abandonSources() {
    var cancelled: [any Source] = []
    while let next: WeakSource = sources.popFirst() {
      guard let source: any Source = next.promise,
        var ties: Ties = source.core.withdrawDemand(cancelsIfUnwanted: true)
      else { continue }
      ties.stopWork()
      cancelled.append(source)
      while let further: WeakSource = ties.sources.popFirst() { sources.append(further) }
    }
    // Last, so that no handler hears of the cancellation before the work has been told to stop.
    for source in cancelled.reversed() { source.core.runHandlersOnWorker() }
  }
}
