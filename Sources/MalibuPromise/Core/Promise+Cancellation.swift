extension Promise: Source {
  /// Has `stop` called by whoever cancels the promise, before they return and with no lock held.
  ///
  /// If the promise is cancelled already, `stop` is called at once. It is released when the promise settles.
  package func onCancel(_ stop: @escaping @Sendable () -> Void) {
    let result: Result<Value, any Error>? = state.withLock { state in
      if state.result == nil { state.ties.stops.append(stop) }
      return state.result
    }
    if result?.isCancellation == true { stop() }
  }

  /// Settles the promise. With `abandoningSources`, those that nobody else wants are cancelled.
  @discardableResult
  func settle(_ result: Result<Value, any Error>, abandoningSources: Bool) -> Bool {
    guard let ties: Ties = state.withLock({ $0.settle(result) }) else { return false }
    let isCancelled: Bool = result.isCancellation
    if isCancelled { ties.stopWork() }
    if abandoningSources { ties.abandonSources() } else { ties.leaveSources() }
    // A task's cancellation handler holds that task's lock, under which resuming another can deadlock.
    if isCancelled { runHandlersOnWorker() } else { runHandlers(isOnWorker: false) }
    return true
  }

  /// Makes this promise a link that wants the outcome of `source`, and hears it through `handler`.
  ///
  /// Only for a promise that has not been handed out, and so cannot have been cancelled by its holder.
  func depend<Input>(on source: Promise<Input>, through handler: Handler<Input>) {
    source.add(handler, wantsOutcome: true)
    if tie(to: source) != nil { _ = source.withdrawDemand(cancelsIfUnwanted: false) }
  }

  /// Settles this promise as `source` does. If it has been cancelled meanwhile, `source` is abandoned.
  func follow(_ source: Promise<Value>) {
    guard source !== self else { return reject(PromiseError.returnedItself) }
    source.add(Handler { self.settle($0) }, wantsOutcome: true)
    guard let result: Result<Value, any Error> = tie(to: source) else { return }
    var late: Ties = Ties()
    late.sources.append(Ties.WeakSource(promise: source))
    if result.isCancellation { late.abandonSources() } else { late.leaveSources() }
  }

  /// Remembers a source that has counted this promise's demand. Gives the outcome if it is too late for that.
  private func tie(to source: any Source) -> Result<Value, any Error>? {
    state.withLock { state in
      if state.result == nil { state.ties.sources.append(Ties.WeakSource(promise: source)) }
      return state.result
    }
  }

  func withdrawDemand(cancelsIfUnwanted: Bool) -> Ties? {
    state.withLock { state in
      state.demand -= 1
      guard cancelsIfUnwanted, state.demand == 0 else { return nil }
      return state.settle(.failure(CancellationError()))
    }
  }
}
