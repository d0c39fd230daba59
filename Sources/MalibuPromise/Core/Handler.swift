import Dispatch

/// Something to do once a promise has settled.
struct Handler: Sendable {
  let place: Place
  let trigger: Trigger
  /// Called with every outcome, so that a link can pass on what its closure does not handle.
  let body: @Sendable (Outcome) -> Void

  init(
    at place: Place = .worker,
    for trigger: Trigger = .anyOutcome,
    body: @escaping @Sendable (Outcome) -> Void
  ) {
    self.place = place
    self.trigger = trigger
    guard let context = Ambient.context else {
      self.body = body
      return
    }
    self.body = { outcome in Ambient.$context.withValue(context) { body(outcome) } }
  }

  /// A handler with no user code to run stays off the user's queue, which may be busy or blocked.
  func place(for outcome: Outcome) -> Place {
    guard case .queue = place, !trigger.matches(outcome) else { return place }
    return .worker
  }
}

/// Where a handler runs.
enum Place: Sendable {
  case worker
  case queue(DispatchQueue, isMain: Bool)
  /// On whichever thread gets to it, for a handler that only wakes a waiter.
  case anywhere

  init(_ queue: DispatchQueue?) {
    self = queue.map { .queue($0, isMain: MainQueue.matches($0)) } ?? .worker
  }
}

/// The outcomes for which a handler calls user code.
enum Trigger: Sendable {
  case value
  case error(FailurePolicy)
  case anyOutcome

  func matches(_ outcome: Outcome) -> Bool {
    switch (self, outcome) {
    case (.anyOutcome, _), (.value, .success): true
    case (.error(let policy), .failure(let error)): policy.includes(error)
    case (.value, .failure), (.error, .success): false
    }
  }
}
