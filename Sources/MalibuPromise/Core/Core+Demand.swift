extension Core {
  func onCancel(_ stop: @escaping @Sendable () -> Void) {
    let outcome = state.withLock { state in
      if state.outcome == nil { state.ties.stops.append(stop) }
      return state.outcome
    }
    if outcome?.isCancellation == true { stop() }
  }

  /// Makes this a link that wants the outcome of `source`, and hears it through `handler`.
  ///
  /// Only for a link that has not been handed out, and so cannot have been cancelled by its holder.
  func depend(on source: Core, through handler: Handler) {
    source.add(handler, wantsOutcome: true)
    if tie(to: source) != nil { _ = source.withdrawDemand(cancelsIfUnwanted: false) }
  }

  /// Like ``depend(on:through:)`` for a link that its holder may have cancelled, which abandons `source`.
  func adopt(_ source: Core, through handler: Handler) {
    // The first source has settled, and a loop made of promises must not keep the value of every round.
    _ = state.withLock { $0.ties.sources.take() }
    source.add(handler, wantsOutcome: true)
    guard let outcome = tie(to: source) else { return }
    var late = Ties()
    late.sources.append(source)
    if outcome.isCancellation { late.abandonSources() } else { late.leaveSources() }
  }

  /// Takes back one link's demand. If that cancels the promise, the caller gets its ties to undo and must
  /// then call ``runHandlersOnWorker()``.
  func withdrawDemand(cancelsIfUnwanted: Bool) -> Ties? {
    state.withLock { state in
      state.demand -= 1
      guard cancelsIfUnwanted, state.demand == 0 else { return nil }
      var ties = Ties()
      return state.settle(.cancelled, handingOver: &ties) ? ties : nil
    }
  }

  /// Remembers a source that has counted this link's demand. Gives the outcome if it is too late for that.
  private func tie(to source: Core) -> Outcome? {
    state.withLock { state in
      if state.outcome == nil { state.ties.sources.append(source) }
      return state.outcome
    }
  }
}
