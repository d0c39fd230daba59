import Foundation

/// Something to do once a promise has settled.
///
/// Each must be either run or discarded, since `map` and `forward` count among their link's settlers.
enum Handler: Sendable {
  case map(link: Core)
  /// Settles a link with the same outcome.
  case forward(to: Core)
  case callback(Callback)
  case resume(UnsafeContinuation<Void, Never>)

  /// Whether the link that this would settle has settled some other way.
  var isObsolete: Bool {
    switch self {
    case .map(let link), .forward(let link): link.isSettled
    case .callback(let callback): callback.link?.isSettled ?? false
    case .resume: false
    }
  }

  func placement(after source: Core) -> Placement {
    switch self {
    case .map(let link): link.schedule.placement(after: source, isObsolete: link.isSettled)
    case .callback(let callback): callback.schedule.placement(after: source, isObsolete: isObsolete)
    case .forward, .resume: .inline
    }
  }

  /// Gives the promise, if any, whose handlers the caller now owns. Running them here would recurse.
  func run(after source: Core) -> Core? {
    switch self {
    case .map(let link):
      return link.schedule.withContext { link.record(mapping: source) }
    case .forward(let link):
      return link.record(outcomeOf: source)
    case .callback(let callback):
      return callback.schedule.withContext { callback.body(source) }
    case .resume(let continuation):
      continuation.resume()
      return nil
    }
  }

  /// Releases a handler that will never run.
  consuming func discard() {
    switch self {
    case .map(let link), .forward(let link):
      link.releaseClosure()
      link.removeSettler()
    case .callback, .resume: break
    }
  }
}

/// A handler of any kind, as a closure.
final class Callback: Sendable {
  let schedule: Schedule
  /// The link that `body` settles, if there is one.
  let link: Core?
  /// Called with every outcome, so that a link can pass on what its closure does not handle. It gives what
  /// ``Handler/run(after:)`` does.
  let body: @Sendable (_ source: Core) -> Core?

  init(_ schedule: Schedule = Schedule(), link: Core? = nil, body: @escaping @Sendable (Core) -> Core?) {
    self.schedule = schedule
    self.link = link
    self.body = body
  }
}

/// Where a handler runs.
enum Placement: Sendable {
  /// On whichever thread gets to it. For quick library code.
  case inline
  /// On the pool thread that gets to it, or else on a library thread. For library code that touches users'
  /// values, and so should stay off the thread that settles the promise.
  case anyPool
  case pool(WorkerPool.Kind)
  case queue(DispatchQueue, isMain: Bool)
}

/// The outcomes for which a handler calls its closure.
enum Trigger: Sendable {
  case value
  case error(FailurePolicy)
  case anyOutcome

  func matches(_ source: Core) -> Bool {
    switch self {
    case .value: source.error == nil
    case .error(let policy): source.error != nil && (policy == .allErrors || !source.isCancelled)
    case .anyOutcome: true
    }
  }
}

/// When and where a handler's closure runs.
struct Schedule: Sendable {
  private let context: (any AnyObject & Sendable)?
  private let preferred: Placement
  let trigger: Trigger

  /// For library code, which has no use for ``HandlerContext.current`` and is spared the look-up.
  init(_ placement: Placement = .inline, for trigger: Trigger = .anyOutcome) {
    preferred = placement
    context = nil
    self.trigger = trigger
  }

  /// For a user's closure, on `queue` or else on a handler thread.
  init(userQueue queue: DispatchQueue?, for trigger: Trigger) {
    preferred = queue.map { .queue($0, isMain: MainQueue.matches($0)) } ?? .pool(.handlers)
    context = HandlerContext.current
    self.trigger = trigger
  }

  /// A handler whose closure is skipped stays off that closure's threads, which may be busy or blocked.
  func placement(after source: Core, isObsolete: Bool) -> Placement {
    if case .inline = preferred { return .inline }
    return trigger.matches(source) && !isObsolete ? preferred : .anyPool
  }

  func withContext(_ body: () -> Core?) -> Core? {
    guard let context else { return body() }
    return HandlerContext.$current.withValue(context, operation: body)
  }
}

extension Core {
  /// What the owner of the handlers does next.
  private enum Step {
    case stop
    case run(Handler)
    case move(to: WorkerPool.Kind)
    case send(Handler, to: DispatchQueue, waking: DispatchSemaphore?)
  }

  /// How many handlers one job runs before it queues again, so that a long chain cannot hold up other jobs.
  private static let handlersPerJob: Int = 128

  /// Runs the handlers, which the caller owns, in order until none is left or one needs another thread. It
  /// does the same for the links that they settle, in a loop so that a chain may be of any length.
  ///
  /// - Parameter pool: The pool whose job this call is, if any. Without one no user code runs.
  final func runHandlers(on pool: WorkerPool.Kind? = nil) {
    var core = self
    var interrupted: [Core] = []
    var count = 0
    while true {
      // A handler that blocks must not hold up the handlers of another promise.
      let mayBlock = interrupted.isEmpty && count < Self.handlersPerJob
      switch core.nextStep(on: pool, mayBlock: mayBlock) {
      case .run(let handler):
        count += 1
        if let link = handler.run(after: core) {
          if core.keepOwnershipIfNeeded() { interrupted.append(core) }
          core = link
        }
        continue
      case .move(let kind):
        kind.pool.submit(.handlers(core))
      case .send(let handler, let queue, let mainWaiter):
        core.send(handler, to: queue)
        mainWaiter?.signal()
      case .stop:
        break
      }
      guard let previous = interrupted.popLast() else { return }
      core = previous
    }
  }

  private func nextStep(on pool: WorkerPool.Kind?, mayBlock: Bool) -> Step {
    state.withLock { state in
      state.owner = .someThread
      switch state.handlers.first?.placement(after: self) {
      case nil:
        state.owner = .nobody
        return .stop
      case .anyPool where pool == nil:
        return .move(to: .library)
      case .pool(let kind) where kind != pool || !mayBlock:
        return .move(to: kind)
      case .queue(let queue, let isMain):
        if isMain { state.owner = .mainQueue }
        let waiter = isMain ? state.mainWaiter.take() : nil
        return state.handlers.popFirst().map { .send($0, to: queue, waking: waiter) } ?? .stop
      case .inline, .anyPool, .pool:
        state.owner = .runningHandler(on: pthread_self())
        return state.handlers.popFirst().map { .run($0) } ?? .stop
      }
    }
  }

  /// Gives up the handlers if none is left, and otherwise returns true.
  private func keepOwnershipIfNeeded() -> Bool {
    state.withLock { state in
      state.owner = state.handlers.isEmpty ? .nobody : .someThread
      return !state.handlers.isEmpty
    }
  }

  private func send(_ handler: Handler, to queue: DispatchQueue) {
    queue.async { [self] in
      state.withLock { $0.owner = .runningHandler(on: pthread_self()) }
      handler.run(after: self)?.runHandlers()
      runHandlers()
    }
  }
}
