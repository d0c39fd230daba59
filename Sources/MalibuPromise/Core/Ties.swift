/// What connects a pending promise to the work behind it.
struct Ties {
  /// A source's handlers own its links, which makes a cycle. It ends when the source settles, or when its
  /// promise is released. A weak reference would slow every use of the source.
  var sources = SmallQueue<Core>()
  var stops: [@Sendable () -> Void] = []

  func stopWork() {
    for stop in stops { stop() }
  }

  /// Tells the sources that they are no longer wanted here, and lets them carry on.
  consuming func leaveSources() {
    while let source = sources.popFirst() { _ = source.withdrawDemand(cancelsIfUnwanted: false) }
  }

  /// Cancels every promise upstream that nobody else wants, in a loop so that a chain may be any length.
  consuming func abandonSources() {
    var cancelled: [Core] = []
    while let source = sources.popFirst() {
      guard var ties = source.withdrawDemand(cancelsIfUnwanted: true) else { continue }
      ties.stopWork()
      cancelled.append(source)
      while let further = ties.sources.popFirst() { sources.append(further) }
    }
    // Last, so that no handler hears of the cancellation before the work has been told to stop.
    for source in cancelled.reversed() { source.runHandlersOnWorker() }
  }
}
