import Foundation

/// The one route of every call: store it if it is to outlive the process, then middleware, preconditions, a
/// slot, `beforeEach`, encoding and the pipeline.
///
/// It is the part of a client that its calls hold on to, so they finish after the `Networking` is released.
final class Dispatcher: Sendable {
  let configuration: SessionConfiguration
  let queue: CallQueue
  let outbox: Outbox
  let offlineStore: OfflineStore
  let encoder: RequestEncoder
  let parts: Pipeline.Parts
  /// The transport, if it is the one that can run a call with no task.
  let curl: CurlTransport?
  /// Only under `.background`.
  let transfers: TransferLog?
  let observers: Observers?

  private let current: Lock<Pipeline>

  init(
    mode: NetworkingMode, configuration: SessionConfiguration, endpoint: EndpointType, hooks: Hooks,
    transport: (any Transport)?
  ) {
    self.configuration = configuration
    encoder = RequestEncoder(configuration: configuration, endpoint: endpoint)
    let folders = Folders(configuration: configuration, endpointType: endpoint.name, baseUrl: encoder.baseUrl)
    let storesCookies = configuration.cookies.usesDisk && !configuration.isEphemeral
    outbox = Outbox(encoder: encoder, folders: folders)
    let signIn = ClientSignIn(encoder: encoder) { [weak outbox] in
      outbox?.account
    }
    let jar = CookieJar(in: storesCookies ? folders?.data : nil, signIn: signIn, clock: configuration.clock)
    parts = Pipeline.Parts(
      encoder: encoder, signIn: signIn, jar: jar,
      cache: ClientCache(configuration: configuration, folder: folders?.cache, jar: jar),
      transport: transport ?? CurlTransport(configuration: configuration))
    curl = parts.transport as? CurlTransport
    queue = CallQueue(mode: mode, connectionsPerHost: configuration.maxConnectionsPerHost, curl: curl)
    current = Lock(Pipeline(parts, hooks: hooks))
    transfers =
      configuration.recordsTransfers ? TransferLog(in: folders?.data, clock: configuration.clock) : nil
    offlineStore = OfflineStore(outbox: outbox)
    observers = Observers(configuration.observers)
    signIn.follow(pipeline)
    outbox.attach(to: self)
    for recorder in observers?.recorders ?? [] {
      recorder.watch(
        outbox, client: configuration.givenName ?? configuration.name ?? folders?.name ?? endpoint.name)
    }
  }

  var pipeline: Pipeline { current.value }
  var hooks: Hooks { pipeline.hooks }

  /// Who the client acts for now, or `nil` for nobody in particular.
  ///
  /// It reads a `TokenAuthenticator`'s store the first time, and asks an app's own authenticator for its `account`
  /// every time. So do not read it where sockets are served, or under a lock.
  var signIn: SignIn? {
    parts.signIn.readHeaders()
    return parts.signIn.present
  }

  /// Calls in flight keep the pipeline that they started with, but for its credentials.
  func changeHooks(_ change: (inout Hooks) -> Void) {
    // The old pipeline is returned so that the closures in it are released outside the lock.
    _ = current.withLock { pipeline in
      var hooks = pipeline.hooks
      change(&hooks)
      let new = Pipeline(parts, hooks: hooks)
      parts.signIn.follow(new)
      return exchange(&pipeline, with: new)
    }
    parts.jar.credentialsDidChange()
    outbox.credentialsDidChange()
  }

  /// Endpoints need not be `Sendable`, so all that depends on one is worked out here, on the caller's thread.
  /// Without a `destination` the body goes to memory.
  func makeCall(
    for convertible: some RequestConvertible, cachePolicy: CachePolicy? = nil,
    destination: ((Request) -> Call.Destination)? = nil
  ) -> Call {
    var request = convertible.request
    if let cachePolicy { request.cachePolicy = cachePolicy }
    let destination = destination?(request)
    return makeCall(
      consume request, mock: pipeline.hooks.mocks?.proposal(for: convertible), destination: destination)
  }

  /// Makes a call with the client's options and the present ``signIn``, which `change` may replace.
  func makeCall(
    _ request: consuming Request, mock: (any Sendable)?, destination: Call.Destination? = nil,
    changing change: (inout Call.Options) -> Void = { _ in }
  ) -> Call {
    let pipeline = pipeline
    let isUpload = destination == nil && (request.body != nil || request.contentType == .multipartFormData)
    var options = Call.Options()
    options.isPartOfRefresh = RefreshScope.includes(pipeline.client, pipeline.hooks.authenticator)
    if !options.isPartOfRefresh { parts.signIn.bind(&options) }
    options.mock = mock
    options.monitor = observers?.makeMonitor()
    options.trace = TraceContext.current
    options.deadline = deadline(for: request)
    options.progress = ProgressReporter(mainDirection: isUpload ? .upload : .download)
    change(&options)
    return Call(
      consume request, destination: destination ?? .memory(limit: configuration.maxResponseSize),
      client: pipeline.client, options: options, site: encoder.likelySite)
  }

  /// The request's deadline, counted from now.
  func deadline(for request: Request) -> Deadline? {
    Deadline.after(configuration.deadline(for: request), on: configuration.clock)
  }

  /// Starts a call.
  func dispatch(_ call: Call) -> NetworkPromise { observing(call) { storeAndEnqueue(call) } }

  /// A call that is to outlive the process is stored first, so that it does while it still waits.
  private func storeAndEnqueue(_ call: Call) -> NetworkPromise {
    if call.request.storePolicy != .unspecified, call.bufferLimit != nil { return submit(call) }
    guard let transfers, call.isRecordableTransfer else { return enqueue(call) }
    return enqueue(call) { try transfers.begin(call, encoder: encoder) }
  }

  /// Has `makeRecord` store the call or take over its record, and then enqueues the revision that it gives.
  func enqueue(_ call: Call, makeRecord: () throws -> (Call, any CallRecord)) -> NetworkPromise {
    do {
      let (recorded, record) = try makeRecord()
      return enqueue(recorded, record: record)
    } catch {
      return Promise(error: report(error, of: call))
    }
  }

  /// Takes a call through middleware and its preconditions to the queue.
  func enqueue(_ call: Call, record: (any CallRecord)? = nil) -> NetworkPromise {
    do {
      try SystemResources.check()
    } catch {
      let result = record?.didFinish(call, with: .failure(error), wasCancelled: false) ?? .failure(error)
      let promise = NetworkPromise()
      promise.settle(report(result, of: call))
      return promise
    }
    let pipeline = pipeline
    let operation = CallOperation(call, record: record, dispatcher: self)
    let promise = operation.makePromise()
    if call.options.isPartOfRefresh {
      queue.hold(operation, until: promise)
      admit(operation, on: pipeline, settling: promise)
    } else if let middleware = pipeline.hooks.middleware {
      pass(operation, through: middleware, settling: promise)
    } else {
      admit(operation, on: pipeline, settling: promise)
    }
    return promise
  }

  private func pass(
    _ operation: CallOperation, through middleware: (Promise<Void>) -> Void, settling promise: NetworkPromise
  ) {
    let gate = Promise<Void>()
    queue.hold(operation)
    // Where slots are scarce, calls take them in the order in which they pass, even within `middleware`.
    let keepsOrder = !queue.startsCallsAtOnce || !operation.call.request.preconditions.isEmpty
    if keepsOrder { wait(for: gate, with: operation, settling: promise) }
    middleware(gate)
    guard !keepsOrder else { return }
    guard case .success = gate.result else { return wait(for: gate, with: operation, settling: promise) }
    // A call that begins at once waits for no slot, but has waited for the middleware.
    operation.call.noteSlotTaken()
    admit(operation, on: pipeline, settling: promise)
    queue.release(operation)
  }

  /// The call has a task from here, since middleware that takes its time may well give the client a hook.
  private func wait(for gate: Promise<Void>, with operation: CallOperation, settling promise: NetworkPromise)
  {
    queue.hold(operation, until: promise)
    operation.startTask(waitsForSlot: true) { [call = operation.call] in
      try await gate.value
      try call.request.checkPreconditions()
    }
    gate.onSettle { [queue] error in if error == nil { queue.add(operation) } }
  }

  private func admit(_ operation: CallOperation, on pipeline: Pipeline, settling promise: NetworkPromise) {
    let call = operation.call
    do {
      try call.request.checkPreconditions()
    } catch {
      queue.hold(operation, until: promise)
      return operation.startTask(waitsForSlot: false) { throw error }
    }
    let hasFreeSlot = queue.startsCallsAtOnce
    if operation.hasRecord || call.options.isPartOfRefresh || pipeline.needsTask(for: call) {
      operation.startTask(waitsForSlot: !hasFreeSlot)
      queue.add(operation)
    } else if !hasFreeSlot {
      operation.prepareToWait()
      queue.add(operation, inHostQueue: true)
    } else if operation.beginAtOnce(on: pipeline) {
      queue.addBegun(operation)
    }
  }

  /// Tells the log of a failure, and the outbox of a success, and gives the result for the caller.
  func report(_ result: Result<Response, any Error>, of call: Call) -> Result<Response, any Error> {
    if case .success(let response) = result, response.isSuccess, !call.options.isReportedByMaker {
      outbox.noteSuccess(of: response)
    }
    return result.mapError { report($0, of: call) }
  }

  /// Names the request in the error, and logs it.
  func report(_ error: any Error, of call: Call) -> any Error {
    let error = error.about(encoder.subject(of: call.request))
    if !call.options.isReportedByMaker { pipeline.client.log(error) }
    return error
  }

  func cancelAll() {
    queue.cancelAll(after: outbox.cancelAll)
    curl?.cancelAnsweredUploads(of: parts.id)
  }
}

/// Keeps a stored request or a background transfer's record in step with one call.
///
/// The first two methods run in the call's task before its slot is freed, so the next call sees what they did.
protocol CallRecord: Sendable {
  /// Called just before the request is encoded. If it throws, nothing is sent.
  func willSend() async throws

  /// Called with the result before the caller gets it, and gives the result for the caller.
  func didFinish(_ call: Call, with result: Result<Response, any Error>, wasCancelled: Bool)
    -> Result<Response, any Error>

  /// Called by whoever cancels the call, before they return.
  func didCancel()
}

extension CallRecord {
  func willSend() {}
  func didCancel() {}
}
