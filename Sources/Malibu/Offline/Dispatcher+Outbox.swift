import Foundation

/// Sends for the outbox: each of its attempts is an ordinary call.
extension Dispatcher: OutboxClient {
  /// A caller may pass on the little time that it has left, in which no attempt could succeed and free the lane.
  private static let minimumDeadline: TimeInterval = 60

  var signIns: Set<SignIn> { parts.signIn.all }

  func log(_ error: any Error) { pipeline.client.log(error) }

  func send(_ outgoing: Outgoing) async -> Attempt { await send(outgoing, for: nil, in: nil) }

  func makeSender() -> Sender {
    let context = CallerContext()
    return { [self] in await send($0, for: nil, in: context) }
  }

  /// `caller` is the call that stored the request, which has what cannot be stored.
  func send(_ outgoing: Outgoing, for caller: Call?, in context: CallerContext?) async -> Attempt {
    // For observers the attempt is part of the call that stored the request, if that has not finished.
    let joinsCallersCall = caller?.monitor?.hold() ?? false
    defer { if joinsCallersCall { caller?.monitor?.release() } }
    let monitor = joinsCallersCall ? caller?.monitor : observers?.makeMonitor(storedID: outgoing.id)
    let call = makeCall(for: outgoing, caller: caller, monitor: monitor)
    call.monitor?.noteStored(as: outgoing.id)
    let start: @Sendable () -> NetworkPromise = { [self] in
      joinsCallersCall ? enqueue(call) : observing(call) { enqueue(call) }
    }
    // Only user code could read the task-local values.
    let promise = await (runsUserCode(for: call) ? context : nil)?.start(start) ?? start()
    do {
      return attempt(of: call, .success(try await promise.value))
    } catch {
      return attempt(of: call, .failure(error))
    }
  }

  private func makeCall(for outgoing: Outgoing, caller: Call?, monitor: CallMonitor?) -> Call {
    var request = outgoing.request
    if let made = caller?.request {
      request.context = made.context
      if made.resumableFile != nil { request.retryPolicy = made.retryPolicy }
    }
    request.deadline = request.deadline.map { max(Self.minimumDeadline, $0) }
    var options = caller?.options ?? Call.Options()
    options.monitor = monitor
    options.deadline = deadline(for: request)
    options.mock = options.mock ?? hooks.mocks?.proposal(for: request)
    options.trace = outgoing.trace
    options.bind(to: outgoing.signIn)
    options.sendCondition = outgoing.willSend
    options.receipt = Receipt()
    options.redirects = .repeatingAtOrigin
    options.usesCache = false
    // A request that a test has stored must not reach a real server.
    options.passesMocks = false
    options.isReportedByMaker = true
    options.ignoresNewStorePolicy = true
    options.sendsStoredCopies = true
    options.outlivesProcess = true
    return Call(
      request, destination: .memory(limit: configuration.maxResponseSize), client: pipeline.client,
      options: options)
  }

  private func attempt(of call: Call, _ outcome: Result<Response, any Error>) -> Attempt {
    let result = outcome.mapError(call.failure(behind:))
    let receipt = call.receiptSummary
    var attempt = Attempt(result)
    attempt.sends = call.sendCount - receipt.declinedSends
    attempt.uploadOffset = receipt.uploadOffset
    attempt.finishedUpload = receipt.finishedUpload
    guard case .failure(let error) = result, !(error is CancellationError) else { return attempt }
    let known = error.asNetworkError
    attempt.isForToken = call.lacksToken
    attempt.isUnsendable =
      !attempt.isForToken && (known?.kind == .invalidRequest || receipt.couldNotBeEncoded)
    attempt.unreadHead = receipt.unreadHead
    return attempt
  }
}

extension RequestEncoder: StoredRequestEncoding {
  func body(of request: Request) throws -> Payload? { try content(of: request).body }
}

extension Outbox {
  /// The outbox of the client that has these folders.
  convenience init(encoder: RequestEncoder, folders: Folders?) {
    let settings = encoder.configuration
    let uploads = folders.map { UploadRecords(in: $0.data) }
    self.init(
      configuration: settings.offline, folder: folders?.data, earlierStores: folders?.earlierStores,
      encoder: encoder, clock: settings.clock
    ) { uploads?.remove(ofStoredCopies: $0) }
  }
}

extension OfflineStore {
  /// The controls for a store that no client is attached to, so that nothing is ever sent.
  package convenience init(store: any RequestStore) {
    var settings = SessionConfiguration.ephemeral
    settings.offline.store = store
    let encoder = RequestEncoder(configuration: settings, endpoint: EndpointType(Request.self))
    self.init(outbox: Outbox(encoder: encoder, folders: nil))
  }
}
