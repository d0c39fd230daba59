extension Core {
  func onCancel(_ stop: @escaping @Sendable () -> Void) {
    let outcome: Outcome? = state.withLock { state in
      if state.outcome == nil { state.ties.stops.append(stop) }
      return state.outcome
    }
    if outcome?.isCancellation == true { stop() }
  }

  /// Makes this a link that wants the outcome of `source`, and hears it through `handler`.
  ///
  /// Only for a link that has not been handed out, and so cannot have been cancelled by its holder.
  func depend(on source: any Source, through handler: Handler) {
    source.core.add(handler, wantsOutcome: true)
    if tie(to: source) != nil { _ = source.core.withdrawDemand(cancelsIfUnwanted: false) }
  }

  /// Like ``depend(on:through:)`` for a link that its holder may have cancelled, which abandons `source`.
  func adopt(_ source: any Source, through handler: Handler) {
    source.core.add(handler, wantsOutcome: true)
    guard let outcome: Outcome = tie(to: source) else { return }
    var late: Ties = Ties()
    late.sources.append(Ties.WeakSource(promise: source))
    if outcome.isCancellation { late.abandonSources() } else { late.leaveSources() }
  }

  /// Takes back one link's demand. If that cancels the promise, the caller gets its ties to undo and must
  /// then call ``runHandlersOnWorker()``.
  func withdrawDemand(cancelsIfUnwanted: Bool) -> Ties? {
    state.withLock { state in
      state.demand -= 1
      return cancelsIfUnwanted && state.demand == 0 ? state.settle(.cancelled) : nil
    }
  }

  /// Remembers a source that has counted this link's demand. Gives the outcome if it is too late for that.
  private func tie(to source: any Source) -> Outcome? {
    state.withLock { state in
      if state.outcome == nil { state.ties.sources.append(Ties.WeakSource(promise: source)) }
      return state.outcome
    }
  }
}
