import Foundation

/// A client's `OperationQueue`, and the promises of its requests that have not settled.
final class RequestQueue: Sendable {
  /// Requests to further hosts use the main queue, so that the table cannot grow without end.
  private static let maxLanes: Int = 64

  private let operations: OperationQueue
  /// Serial, because on Linux that gets a thread even when blocked code has filled the shared pool.
  private let starter = DispatchQueue(label: "malibu.operations")
  /// In `.async` mode, a queue for each host that starts only somewhat more requests than it has connections
  /// for. An operation that waits is a fraction of the size of a task that does.
  private let lanes = Locked<[Substring: OperationQueue]>([:])
  private let laneWidth: Int?
  private let unsettled = Locked<[ObjectIdentifier: any CancellablePromise]>([:])

  init(mode: NetworkingMode, connectionsPerHost: Int) {
    let width: Int? =
      switch mode {
      case .async: nil
      case .sync: 1
      case .limited(let count): count
      }
    operations = Self.queue(width: width, on: starter)
    laneWidth = width == nil ? min(max(1, connectionsPerHost), 1 << 20) + 512 : nil
  }

  var isSuspended: Bool {
    get { operations.isSuspended }
    set {
      lanes.withLock { lanes in
        for queue in [operations] + lanes.values { queue.isSuspended = newValue }
      }
    }
  }

  private static func queue(width: Int?, on starter: DispatchQueue) -> OperationQueue {
    let queue = OperationQueue()
    queue.underlyingQueue = starter
    if let width { queue.maxConcurrentOperationCount = min(max(1, width), Int(Int32.max)) }
    return queue
  }

  private func lane(for resource: String) -> OperationQueue? {
    guard let laneWidth else { return nil }
    let host =
      HTTPURL.isAbsolute(resource) ? resource.split(separator: "/", maxSplits: 2).dropFirst().first ?? "" : ""
    return lanes.withLock { lanes in
      if let lane = lanes[host] { return lane }
      guard lanes.count < Self.maxLanes else { return nil }
      let lane = Self.queue(width: laneWidth, on: starter)
      lane.isSuspended = operations.isSuspended
      lanes[host] = lane
      return lane
    }
  }

  /// A promise that ``cancelAll()`` can reach, even before it has an operation.
  func makePromise<Value>(progress: ProgressReporter? = nil) -> Promise<Value> {
    let promise = Promise<Value>(attachment: progress)
    let key = ObjectIdentifier(promise)
    unsettled.withLock { $0[key] = promise }
    promise.onSettle { [unsettled] _ in
      progress?.close()
      _ = unsettled.withLock { $0.removeValue(forKey: key) }
    }
    return promise
  }

  /// Runs `work` when a slot is free, unless `promise` has been cancelled by then.
  ///
  /// Only a request that `isPlain`, with no user code on its way, may start on the queue's thread or wait in
  /// a lane: user code could block the one, and could itself be waiting for a request in the other.
  func add<Value>(
    _ order: Order, for promise: Promise<Value>, isPlain: Bool, _ work: @escaping @Sendable () async -> Void
  ) {
    let operation = RequestOperation(for: promise, startsInline: isPlain && !order.isRefresh, work: work)
    promise.onCancel { operation.stop() }
    guard !order.isRefresh else { return operation.start() }
    ((isPlain ? lane(for: order.request.resource) : nil) ?? operations).addOperation(operation)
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
    let waiting = ([operations] + lanes.value.values).flatMap(\.operations)
      .compactMap { $0 as? RequestOperation }
    for operation in waiting where !operation.isExecuting { operation.promise.cancel() }
    isSuspended = false
  }
}

/// A promise of any value.
protocol CancellablePromise: Sendable {
  func cancel()
}

extension Promise: CancellablePromise {}
