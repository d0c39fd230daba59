import Foundation

/// Holds a slot in the queue for as long as one call runs, drives its pipeline, keeps its deadline, and settles its
/// promise.
///
/// A call with user code on its way has a task from the start, which waits for the slot. Any other is driven
/// by whoever gives it its slot and by libcurl's callback, and gets a task only if a step has to wait.
///
/// The conformance is unchecked because `Operation` demands it. What several threads use is behind the lock,
/// and the rest belongs to whichever thread is running the call.
final class CallOperation: Operation, CancellationTarget, @unchecked Sendable {
  private enum Stage {
    case waiting, executing, finished
  }

  private struct State {
    var stage = Stage.waiting
    /// `nil` once the call has ended or has been cancelled.
    var promise: NetworkPromise?
    var task: Task<Void, Never>?
    /// It stays after the call's end, to be freed with the operation.
    var transfer: CurlTransport.Handle?
    var alarm: Deadline.Alarm?
    /// The deadline that has stopped the work, if one has.
    var passedDeadline: Deadline?
    /// Whether the work is over, which for a call that failed early is before its slot comes.
    var hasEnded: Bool = false
    var hasBegun: Bool = false
    var hasReleasedSlot: Bool = false
    /// Whether a task has been started ahead of the slot, and does all the work.
    var hasTaskFromStart: Bool = false

    var isStopped: Bool { promise == nil || passedDeadline != nil }
  }

  let call: Call
  private let record: (any CallRecord)?
  private let dispatcher: Dispatcher
  private let state = Lock(State())
  /// Resolved when the slot comes, for a task that waits for it.
  @exclusivity(unchecked) private var slot: Promise<Void>?
  /// The pipeline that a call with no task runs on, and how far it has got.
  @exclusivity(unchecked) private var pipeline: Pipeline?
  @exclusivity(unchecked) private var driver: PipelineDriver?
  @exclusivity(unchecked) private(set) var beganAtOnce: Bool = false

  init(_ call: Call, record: (any CallRecord)?, dispatcher: Dispatcher) {
    self.call = call
    self.record = record
    self.dispatcher = dispatcher
  }

  override var isAsynchronous: Bool { true }
  override var isExecuting: Bool { state.withLock { $0.stage == .executing } }
  override var isFinished: Bool { state.withLock { $0.stage == .finished } }
  var hasBegun: Bool { state.withLock { $0.hasBegun } }
  var hasRecord: Bool { record != nil }
  /// Whether its caller still waits.
  var isOpen: Bool { state.withLock { $0.promise != nil } }

  /// Whether it has work that is running or is still to be done.
  var needsSlot: Bool { state.withLock { !$0.hasEnded && ($0.promise != nil || $0.hasBegun) } }

  func makePromise() -> NetworkPromise {
    let promise = NetworkPromise(attachment: call.progress, cancelling: self)
    state.withLock { $0.promise = promise }
    return promise
  }

  /// Begins a call that runs no user code and whose slot is free, on the caller's thread. That spares the one thread
  /// that serves the queue.
  /// - Returns: Whether it has to hold the slot, as it has unless a step has answered it.
  func beginAtOnce(on pipeline: Pipeline) -> Bool {
    beganAtOnce = true
    state.withLock { $0.hasBegun = true }
    keep(call.deadline)
    begin(on: pipeline)
    return needsSlot
  }

  /// Readies a call that runs no user code for a wait. It is encoded afterwards, with the credentials of that moment.
  func prepareToWait() { keep(call.deadline) }

  /// Starts the call's task where the caller is, so that it inherits their task-local values. It waits for
  /// `admit`, and then for the slot unless that is known to be free.
  func startTask(waitsForSlot: Bool, after admit: (@Sendable () async throws -> Void)? = nil) {
    slot = waitsForSlot ? Promise<Void>() : nil
    state.withLock { $0.hasTaskFromStart = true }
    keep(call.deadline)
    // One that is going to wait may begin on this thread, since it reaches no user code before it suspends.
    runInTask(inheriting: true, inline: waitsForSlot) { [self] in
      try checkIsWanted()
      try await admit?()
      try await slot?.value
      call.noteSlotTaken()
      return try await send()
    }
  }

  override func start() {
    let (isWanted, hasTask) = state.withLock { state in
      state.stage = .executing
      return (state.promise != nil, state.task != nil && !state.hasEnded)
    }
    guard isWanted else {
      if !hasTask { releaseSlot() }
      return
    }
    beginWork()
  }

  /// Does what waits for the slot, once. ``CallQueue`` calls it ahead of ``start()`` if Dispatch has no thread for that.
  func beginWork() {
    let (hadBegun, hasTask) = state.withLock { (exchange(&$0.hasBegun, with: true), $0.hasTaskFromStart) }
    guard !hadBegun else { return }
    guard !hasTask else {
      slot?.resolve()
      return
    }
    call.noteSlotTaken()
    let pipeline = dispatcher.pipeline
    if pipeline.needsTaskAfterWaiting(for: call) {
      runInTask { try await self.send() }
    } else {
      begin(on: pipeline)
    }
  }

  /// Cancels the promise and stops the work, or makes sure that it never begins.
  override func cancel() {
    let (promise, task, transfer) = state.withLock { ($0.promise.take(), $0.task, $0.transfer.take()) }
    guard let promise else { return }
    promise.cancel()
    closeProgress()
    state.withLock { $0.alarm.take() }?.cancel()
    task?.cancel()
    transfer?.cancel()
    record?.didCancel()
  }

  // MARK: The deadline

  /// Has the work stopped at `deadline`, which replaces any earlier one.
  private func keep(_ deadline: Deadline?) {
    guard let deadline else { return }
    guard !deadline.hasPassed else { return stop(at: deadline) }
    let alarm = deadline.alarm { [self] in stop(at: deadline) }
    let unneeded = state.withLock { $0.promise == nil ? alarm : exchange(&$0.alarm, with: alarm) }
    unneeded?.cancel()
  }

  /// Stops the work as a cancellation would. The steps still see its result, and a cache may answer in its place.
  private func stop(at deadline: Deadline) {
    let (task, transfer, isIdle) = state.withLock { state in
      state.passedDeadline = deadline
      let isIdle = state.promise != nil && !state.hasBegun && !state.hasTaskFromStart
      if isIdle { state.hasBegun = true }
      return (state.task, state.transfer, isIdle)
    }
    task?.cancel()
    transfer?.cancel()
    guard isIdle else { return }
    runInTask { throw CancellationError() }
  }

  private func checkIsWanted() throws {
    if state.withLock({ $0.isStopped }) { throw CancellationError() }
  }

  // MARK: Running the pipeline

  private func begin(on pipeline: Pipeline) {
    self.pipeline = pipeline
    driver = PipelineDriver(pipeline.chain.top)
    do {
      try checkIsWanted()
      drive(from: .proceed(try pipeline.prepare(call)))
    } catch {
      carryOn(at: .finished(.failure(error)))
    }
  }

  private func send() async throws -> Reply {
    try await record?.willSend()
    let pipeline = dispatcher.pipeline
    let exchange = try pipeline.prepare(call)
    if exchange.call.deadline !== call.deadline {
      keep(exchange.call.deadline)
      try checkIsWanted()
    }
    return try await pipeline.chain.top.send(exchange)
  }

  /// Runs the pipeline on this thread for as long as no task is needed.
  private func drive(from action: consuming Action) {
    guard var running = driver.take() else { return }
    let stop = running.advance(from: consume action)
    driver = running
    carryOn(at: stop)
  }

  private func carryOn(at stop: PipelineDriver.Stop) {
    switch stop {
    case .sending(let request):
      do {
        try startTransfer(request)
      } catch {
        drive(from: .finish(.failure(error)))
      }
    case .finished(let result):
      // Progress handlers and loggers are user code, and either may have been added since the call began.
      guard pipeline?.hooks.logger.level == LogLevel.none, case .success(let reply) = result,
        call.progress?.closeIfUnobserved() ?? true, let request = reply.request
      else { return runInTask { try result.get() } }
      end(with: .success(Response(reply, request: request)))
    case .waiting(let work):
      guard let driver = driver.take() else { return }
      runInTask {
        var driver = driver
        return try await driver.run(from: .wait(work))
      }
    }
  }

  private func startTransfer(_ request: PreparedRequest) throws {
    let transfer = try dispatcher.curl?.makeTransfer(request)
    try state.withLock { state in
      guard !state.isStopped else { throw CancellationError() }
      state.transfer = transfer
    }
    transfer?.start { [self] result, request in
      guard isCompressed(result, answering: request) else { return drive(from: .finish(consume result)) }
      drive(
        from: .wait { [result = copy result] _ in
          .reply(try await ContentDecoding.decoded(result.get(), answering: request))
        })
    }
  }

  private func isCompressed(_ result: Result<Reply, any Error>, answering request: PreparedRequest) -> Bool {
    guard case .success(let reply) = result, let curl = dispatcher.curl else { return false }
    return curl.hasToDecompress(reply, answering: request)
  }

  private func runInTask(
    inheriting: Bool = false, inline: Bool = false, _ work: @escaping @Sendable () async throws -> Reply
  ) {
    let task = Workers.startTask(inline: inline, inheritsTaskLocals: inheriting) { [self] in
      var result: Result<Response, any Error>
      do {
        result = .success(try response(from: await work()))
      } catch {
        // Read only now that the work has ended, and so can send nothing more.
        let deadline = state.withLock { $0.passedDeadline }
        result = .failure(deadline?.error(wasSent: call.wasSent) ?? error)
      }
      if let record { result = record.didFinish(call, with: result, wasCancelled: !isOpen) }
      await call.progress?.flush()
      end(with: result)
    }
    let isStopped = state.withLock { state in
      if !state.hasEnded { state.task = task }
      return state.isStopped && !state.hasEnded
    }
    if isStopped { task.cancel() }
  }

  // MARK: Ending

  private func response(from reply: Reply) throws -> Response {
    guard let request = reply.request else { throw NetworkError(kind: .invalidResponse) }
    guard call.bufferLimit != nil else {
      return Response(reply, data: Data(), request: request, stream: call.isDownload ? nil : reply.body)
    }
    let response = Response(reply, request: request)
    call.progress?.reportIfSilent(.download, size: Int64(response.data.count))
    return response
  }

  private func end(with result: Result<Response, any Error>) {
    let (promise, alarm, holdsSlot) = state.withLock { state in
      state.hasEnded = true
      state.task = nil
      return (state.promise.take(), state.alarm.take(), state.stage == .executing)
    }
    alarm?.cancel()
    if let promise {
      closeProgress()
      promise.settle(dispatcher.report(result, of: call))
    }
    if holdsSlot { releaseSlot() }
  }

  private func closeProgress() {
    if !call.options.isReportedByMaker { call.progress?.close() }
  }

  /// The start of a cancelled call can meet the end of its transfer, and only the first of them frees the slot.
  private func releaseSlot() {
    guard !state.withLock({ exchange(&$0.hasReleasedSlot, with: true) }) else { return }
    dispatcher.queue.releaseSlot(of: self)
  }

  /// Takes the operation out of its queue.
  func finish() {
    willChangeValue(forKey: "isFinished")
    state.withLock { $0.stage = .finished }
    didChangeValue(forKey: "isFinished")
  }
}
