/// A client's observers.
final class Observers: Sendable {
  private let sinks: [any EventSink]

  /// Gives `nil` if there are none.
  init?(_ observers: [any CallObserver]) {
    guard !observers.isEmpty else { return nil }
    sinks = observers.map { $0 as? MetricsRecorder ?? ObserverQueue($0) as any EventSink }
  }

  var recorders: [MetricsRecorder] { sinks.compactMap { $0 as? MetricsRecorder } }

  func makeMonitor(storedID: StoredRequest.ID? = nil) -> CallMonitor {
    CallMonitor(sinks: sinks, storedID: storedID)
  }

  func flush() async throws {
    for case let queue as ObserverQueue in sinks { try await queue.flush().value }
  }
}

/// Holds the events that a user's observer has not taken yet, and gives them to it on a handler thread.
package final class ObserverQueue: EventSink {
  private enum Item {
    case event(CallEvent)
    case missedCalls
    case flush(Promise<Void>)
  }

  private struct State {
    var items: [Item] = []
    /// Counts the batch that is being delivered too, and so is 0 only while no thread is delivering.
    var backlog: Int = 0
    var missedCalls: Int = 0
  }

  private let observer: any CallObserver
  private let maxBacklog: Int
  private let state = Lock(State())

  package init(_ observer: any CallObserver, maxBacklog: Int = 100_000) {
    self.observer = observer
    self.maxBacklog = maxBacklog
  }

  /// Whole calls are left out, so that an observer never sees a start without an end.
  package func acceptsCall() -> Bool {
    let (accepts, isFirstMiss) = state.withLock { state in
      guard state.backlog >= maxBacklog else { return (true, false) }
      state.missedCalls += 1
      return (false, state.missedCalls == 1)
    }
    if isFirstMiss { add(.missedCalls) }
    return accepts
  }

  package func observe(_ given: CallEvent) {
    var event = given
    // An event that waits must not keep a body in memory.
    event.request?.body = nil
    event.request?.call = given.request?.call?.outline()
    add(.event(event))
  }

  /// Resolves once the observer has taken the events so far.
  package func flush() -> Promise<Void> {
    let done = Promise<Void>()
    add(.flush(done))
    return done
  }

  private func add(_ item: Item) {
    let wasIdle = state.withLock { state in
      state.items.append(item)
      state.backlog += 1
      return state.backlog == 1
    }
    if wasIdle { Workers.run(deliver) }
  }

  @Sendable private func deliver() {
    var isDone = false
    while !isDone {
      let batch = state.withLock { exchange(&$0.items, with: []) }
      for item in batch {
        switch item {
        case .event(let event): observer.observe(event)
        case .missedCalls: observer.didMissCalls(count: state.withLock { exchange(&$0.missedCalls, with: 0) })
        case .flush(let done): done.resolve()
        }
      }
      isDone = state.withLock { state in
        state.backlog -= batch.count
        return state.backlog == 0
      }
    }
  }
}

extension Dispatcher {
  /// Reports the call that `start` starts, until its promise settles. A stream or a socket that opens is
  /// reported as finished by whoever closes it.
  func observing(_ call: Call, _ start: () -> NetworkPromise) -> NetworkPromise {
    guard let monitor = call.monitor else { return start() }
    monitor.start(CallDescription(call.request, origin: encoder.origin(of: call.request), trace: call.trace))
    let promise = start()
    let staysOpen = call.bufferLimit == nil && !call.isDownload
    promise.onSettle { error in
      if error != nil || !staysOpen { monitor.finish(response: try? promise.result?.get(), error: error) }
    }
    // A link settles after the handler above, so a caller who goes on finds the call in a recorder's figures.
    return promise.transform { $0 }
  }
}

extension Networking {
  /// Waits until the observers have taken every event so far. Use it before the process exits, and in tests.
  public func flushObservers() async throws { try await dispatcher.observers?.flush() }
}
