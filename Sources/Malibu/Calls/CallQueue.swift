import Foundation

/// A client's operation queues, which give calls their slots, and the promises that `cancelAllRequests` reaches.
final class CallQueue: Sendable {
  /// Calls to further hosts use the main queue, so that the table cannot grow without end.
  private static let maxHostQueues: Int = 64

  private let operations: OperationQueue
  /// Serial, because on Linux that gets a thread even when blocked code has filled the shared pool.
  private let starter = DispatchQueue(label: "malibu.operations")
  /// In `.async` mode, a queue for each host that starts only somewhat more calls than it has connections
  /// for. An operation that waits is a fraction of the size of a transfer that does.
  private let hostQueues = Lock<[Substring: OperationQueue]>([:])
  private let hostQueueWidth: Int?
  private let tracked = Locked<[ObjectIdentifier: @Sendable () -> Void]>([:])

  init(mode: NetworkingMode, connectionsPerHost: Int) {
    let width: Int? =
      switch mode {
      case .async: nil
      case .sync: 1
      case .limited(let count): count
      }
    operations = Self.queue(width: width, on: starter)
    hostQueueWidth = width == nil ? min(max(1, connectionsPerHost), 1 << 20) + 512 : nil
  }

  var isSuspended: Bool {
    get { operations.isSuspended }
    set {
      hostQueues.withLock { queues in
        for queue in [operations] + queues.values { queue.isSuspended = newValue }
      }
    }
  }

  /// Gives the operation a slot when one is free, or at once if a token refresh made its call.
  func add(_ operation: CallOperation) {
    if operation.call.isPartOfRefresh { operation.start() } else { operations.addOperation(operation) }
  }

  /// Only a call with no user code may wait in its host's queue, since user code could itself be waiting for
  /// a call in there.
  func addToHostQueue(_ operation: CallOperation) {
    (hostQueue(for: operation.call.request.resource) ?? operations).addOperation(operation)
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
    starter.suspend()
    defer { starter.resume() }
    cancelOthers()
    for cancel in tracked.withLock({ Array($0.values) }) { cancel() }
    for operation in allOperations { operation.cancel() }
  }

  /// Nobody can resume the queue of a client that is gone, so what waits in it is cancelled.
  func abandon() {
    guard isSuspended else { return }
    for operation in allOperations where !operation.isExecuting { operation.cancel() }
    isSuspended = false
  }

  private var allOperations: [Operation] { ([operations] + hostQueues.value.values).flatMap(\.operations) }

  private static func queue(width: Int?, on starter: DispatchQueue) -> OperationQueue {
    let queue = OperationQueue()
    queue.underlyingQueue = starter
    if let width { queue.maxConcurrentOperationCount = min(max(1, width), Int(Int32.max)) }
    return queue
  }

  private func hostQueue(for resource: String) -> OperationQueue? {
    guard let hostQueueWidth else { return nil }
    let host =
      HTTPURL.isAbsolute(resource) ? resource.split(separator: "/", maxSplits: 2).dropFirst().first ?? "" : ""
    return hostQueues.withLock { queues in
      if let queue = queues[host] { return queue }
      guard queues.count < Self.maxHostQueues else { return nil }
      let queue = Self.queue(width: hostQueueWidth, on: starter)
      queue.isSuspended = operations.isSuspended
      queues[host] = queue
      return queue
    }
  }
}
