import Foundation
import Synchronization

/// A client's operation queues, which give calls their slots, and the promises that `cancelAllRequests` reaches.
final class CallQueue: Sendable {
  private struct State {
    /// In `.async` mode, a queue for each host that starts only somewhat more calls than it has connections
    /// for. An operation that waits is a fraction of the size of a transfer that does.
    var hostQueues: [Substring: OperationQueue] = [:]
    var isSuspended: Bool = false
    /// How many `cancelAll` calls are under way.
    var cancellations: Int = 0
  }

  /// Calls to further hosts use the main queue, so that the table cannot grow without end.
  private static let maxHostQueues: Int = 64

  /// How long `starter` may go without a thread before calls begin without it.
  private static let starterPatience: TimeInterval = 0.1
  private static let stalledInterval: TimeInterval = 0.005

  private let operations: OperationQueue
  /// The host queue for the base URL, which spares most calls the table.
  private let baseQueue: OperationQueue?
  private let hostQueueWidth: Int?
  /// Serial, because on Linux that gets a thread even when blocked code has filled the shared pool.
  private let starter: DispatchQueue
  /// If libcurl is the transport, operations start on the queue of its event loop.
  private let curl: CurlTransport?
  private let state = Lock(State())
  private let ended = EndedOperations()
  private let isHeld = Atomic(false)
  private let isWatchingStarter = Atomic(false)
  /// How many blocks have been put on `starter` to see that it runs, and how many of them it has run.
  private let starterChecks = Atomic(0)
  private let passedStarterChecks = Atomic(0)
  /// The operations that have been added and have not released their slots.
  private let unfinished = Atomic(0)
  private let tracked = Locked<[ObjectIdentifier: @Sendable () -> Void]>([:])
  /// The operations that may be in no queue: those in middleware, refused ones and those of a token refresh.
  private let outsiders = Locked<[ObjectIdentifier: CallOperation]>([:])

  init(mode: NetworkingMode, connectionsPerHost: Int, curl: CurlTransport?) {
    let width: Int? =
      switch mode {
      case .async: nil
      case .sync: 1
      case .limited(let count): count
      }
    let starter = curl?.queue ?? DispatchQueue(label: "malibu.operations")
    self.starter = starter
    self.curl = curl
    operations = Self.queue(width: width, on: starter)
    hostQueueWidth = width == nil ? min(max(1, connectionsPerHost), 1 << 20) + 512 : nil
    baseQueue = hostQueueWidth.map { Self.queue(width: $0, on: starter) }
  }

  var isSuspended: Bool {
    get { state.withLock { $0.isSuspended } }
    set { changeSuspension { $0.isSuspended = newValue } }
  }

  /// Whether a call that is added now has no turn to wait for.
  var startsCallsAtOnce: Bool {
    !isHeld.load(ordering: .sequentiallyConsistent)
      && unfinished.load(ordering: .relaxed) < hostQueueWidth ?? 0
  }

  /// Gives the operation a slot when one is free, or at once if a token refresh made its call.
  ///
  /// Only a call with no user code may wait in its host's queue, since user code could itself be waiting for
  /// a call in there.
  func add(_ operation: CallOperation, inHostQueue: Bool = false) {
    unfinished.add(1, ordering: .relaxed)
    guard !operation.call.options.isPartOfRefresh else { return operation.start() }
    let hostQueue = inHostQueue ? hostQueue(for: operation.call.request.resource) : nil
    (hostQueue ?? operations).addOperation(operation)
    expectStarts()
  }

  /// Gives its slot to an operation that has begun because ``startsCallsAtOnce``. Nothing waits for its start.
  func addBegun(_ operation: CallOperation) {
    unfinished.add(1, ordering: .relaxed)
    operations.addOperation(operation)
    ended.finishOne()
  }

  /// Finishes an operation, which may let another start. One from ``addBegun(_:)`` keeps no other waiting.
  func releaseSlot(of operation: CallOperation) {
    if operation.beganAtOnce { ended.add(operation) } else { operation.finish() }
    if unfinished.subtract(1, ordering: .relaxed).newValue >= hostQueueWidth ?? 1 { expectStarts() }
  }

  /// Lets ``cancelAll(after:)`` and the statistics reach an operation that is in no queue, until it is released.
  func hold(_ operation: CallOperation) { outsiders.withLock { $0[ObjectIdentifier(operation)] = operation } }

  func hold(_ operation: CallOperation, until promise: NetworkPromise) {
    hold(operation)
    promise.onSettle { _ in self.release(operation) }
  }

  func release(_ operation: CallOperation) {
    _ = outsiders.withLock { $0.removeValue(forKey: ObjectIdentifier(operation)) }
  }

  /// Lets ``cancelAll(after:)`` reach a promise that may have no operation in a queue, until it settles.
  @discardableResult
  func track<Value>(_ promise: Promise<Value>) -> Promise<Value> {
    let key = ObjectIdentifier(promise)
    tracked.withLock { $0[key] = promise.cancel }
    promise.onSettle { [tracked] _ in _ = tracked.withLock { $0.removeValue(forKey: key) } }
    return promise
  }

  func cancelAll(after cancelOthers: () -> Void) {
    // Otherwise cancelling a running call would start one that is about to be cancelled too.
    changeSuspension { $0.cancellations += 1 }
    defer { changeSuspension { $0.cancellations -= 1 } }
    func cancelCalls() {
      // A `CurlTransport` behind another transport cannot be held, and looks at this mark instead.
      for case let operation as CallOperation in allOperations where curl == nil {
        operation.call.markForCancellation()
      }
      cancelOthers()
      for cancel in tracked.withLock({ Array($0.values) }) { cancel() }
      for operation in outsiders.value.values { operation.cancel() }
      // The newest go first, since a transport that cannot be held may have them waiting for the older ones.
      for operation in allOperations.reversed() { operation.cancel() }
    }
    if let curl { curl.holdingTransfers(during: cancelCalls) } else { cancelCalls() }
  }

  /// Nobody can resume the queue of a client that is gone, so what waits in it is cancelled.
  func abandon() {
    guard isSuspended else { return }
    for case let operation as CallOperation in allOperations
    where !operation.isExecuting && !operation.hasBegun { operation.cancel() }
    isSuspended = false
  }

  /// The operations whose callers still wait.
  var openOperations: [CallOperation] {
    Set(outsiders.value.values).union(allOperations.compactMap { $0 as? CallOperation }).filter(\.isOpen)
  }

  private var allOperations: [Operation] { queues(in: state.value).flatMap(\.operations) }

  private func queues(in state: State) -> [OperationQueue] {
    [operations, baseQueue].compactMap { $0 } + state.hostQueues.values
  }

  private func changeSuspension(_ change: (inout State) -> Void) {
    state.withLock { state in
      change(&state)
      let holds = state.isSuspended || state.cancellations > 0
      isHeld.store(holds, ordering: .sequentiallyConsistent)
      for queue in queues(in: state) { queue.isSuspended = holds }
    }
    expectStarts()
  }

  /// Call it when a queue may have given `starter` an operation.
  ///
  /// Dispatch has about 255 threads for serial queues. If blocked callers hold them all, `starter` gets none, so
  /// it is checked shortly afterwards.
  private func expectStarts() {
    curl?.yieldQueue()
    guard !isWatchingStarter.load(ordering: .sequentiallyConsistent),
      !isWatchingStarter.exchange(true, ordering: .sequentiallyConsistent)
    else { return }
    Workers.after(Self.starterPatience) { [weak self] in self?.checkStarter() }
  }

  private func checkStarter() {
    // Operations that are added from here on are behind this check's block, and get a check of their own.
    isWatchingStarter.store(false, ordering: .sequentiallyConsistent)
    guard unfinished.load(ordering: .sequentiallyConsistent) > 0 else { return }
    let check = starterChecks.add(1, ordering: .relaxed).newValue
    starter.async { [weak self] in self?.passedStarterChecks.store(check, ordering: .relaxed) }
    curl?.yieldQueue()
    beginCalls(after: Self.starterPatience, unlessPassed: check)
  }

  /// Begins the work of the operations that the queues would have started. They catch up when they can.
  private func beginCalls(after seconds: TimeInterval, unlessPassed check: Int) {
    Workers.after(seconds) { [weak self] in
      guard let self, passedStarterChecks.load(ordering: .relaxed) < check else { return }
      for queue in queues(in: state.value) where !queue.isSuspended {
        let width = queue.maxConcurrentOperationCount
        let calls = queue.operations.lazy.compactMap { $0 as? CallOperation }.filter(\.needsSlot)
        for operation in Array(calls).prefix(width < 0 ? .max : width) { operation.beginWork() }
      }
      // A later check takes over.
      if starterChecks.load(ordering: .relaxed) == check {
        beginCalls(after: Self.stalledInterval, unlessPassed: check)
      }
    }
  }

  private static func queue(width: Int?, on starter: DispatchQueue) -> OperationQueue {
    let queue = OperationQueue()
    queue.underlyingQueue = starter
    if let width { queue.maxConcurrentOperationCount = min(max(1, width), Int(Int32.max)) }
    return queue
  }

  private func hostQueue(for resource: String) -> OperationQueue? {
    guard let hostQueueWidth, HTTPURL.isAbsolute(resource) else { return baseQueue }
    let host = resource.split(separator: "/", maxSplits: 2).dropFirst().first ?? ""
    return state.withLock { state in
      if let queue = state.hostQueues[host] { return queue }
      guard state.hostQueues.count < Self.maxHostQueues else { return nil }
      let queue = Self.queue(width: hostQueueWidth, on: starter)
      queue.isSuspended = operations.isSuspended
      state.hostQueues[host] = queue
      return queue
    }
  }
}
