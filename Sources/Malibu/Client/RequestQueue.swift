import Foundation

/// A client's `OperationQueue`, and the promises of its requests that have not settled.
final class RequestQueue: Sendable {
  private let operations: OperationQueue = OperationQueue()
  /// Serial, because on Linux that gets a thread even when blocked code has filled the shared pool.
  private let starter: DispatchQueue = DispatchQueue(label: "malibu.operations")
  private let unsettled: Locked<[ObjectIdentifier: any CancellablePromise]> = Locked([:])

  init(mode: NetworkingMode) {
    operations.underlyingQueue = starter
    switch mode {
    case .async: break
    case .sync: operations.maxConcurrentOperationCount = 1
    case .limited(let count): operations.maxConcurrentOperationCount = min(max(1, count), Int(Int32.max))
    }
  }

  var isSuspended: Bool {
    get { operations.isSuspended }
    set { operations.isSuspended = newValue }
  }

  /// A promise that ``cancelAll()`` can reach, even before it has an operation.
  func makePromise<Value>(progress: ProgressReporter? = nil) -> Promise<Value> {
    let promise: Promise<Value> = Promise(attachment: progress)
    let key: ObjectIdentifier = ObjectIdentifier(promise)
    unsettled.withLock { $0[key] = promise }
    promise.onSettle { [unsettled] _ in
      progress?.close()
      _ = unsettled.withLock { $0.removeValue(forKey: key) }
    }
    return promise
  }

  /// Runs `work` when a slot is free, unless `promise` has been cancelled by then.
  func add<Value>(
    for promise: Promise<Value>, startsInline: Bool, needsSlot: Bool,
    _ work: @escaping @Sendable () async -> Void
  ) {
    let operation: RequestOperation = RequestOperation(
      for: promise, startsInline: startsInline && needsSlot, work: work)
    promise.onCancel { operation.stop() }
    if needsSlot { operations.addOperation(operation) } else { operation.start() }
  }

  func cancelAll() {
    // Otherwise cancelling a running request would start one that is about to be cancelled too.
    starter.suspend()
    defer { starter.resume() }
    for promise in unsettled.withLock({ Array($0.values) }) { promise.cancel() }
  }

  /// Nobody can resume the queue of a client that is gone, so what waits in it is cancelled.
  func abandon() {
    guard isSuspended else { return }
    let waiting: [RequestOperation] = operations.operations.compactMap { $0 as? RequestOperation }
    for operation in waiting where !operation.isExecuting { operation.promise.cancel() }
    isSuspended = false
  }
}

/// A promise of any value.
protocol CancellablePromise: Sendable {
  func cancel()
}

extension Promise: CancellablePromise {}
