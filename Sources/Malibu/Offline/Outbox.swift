import Foundation

/// Takes in requests that have a store policy, and decides between sending and storing each.
final class Outbox: Sendable {
  /// Ends a first attempt whose request has been stored, so that it frees its slot.
  private enum Detour: Error {
    case stored(NetworkError)
    case joined
  }

  let store: OfflineStore
  private let replayer: Replayer

  /// With neither a store nor a `folder`, both policies are refused.
  init(configuration: OfflineConfiguration, folder: URL?, clock: any TimeSource) {
    let records =
      configuration.store
      ?? folder.map { SQLiteRequestStore(folder: $0.appendingPathComponent("offline", isDirectory: true)) }
    replayer = Replayer(store: records, configuration: configuration, clock: clock)
    store = OfflineStore(replayer: replayer)
  }

  func attach(to courier: any Courier) { replayer.courier = courier }
  func replay() -> Promise<ReplayReport> { replayer.replay() }
  func noteSuccess() { replayer.nudge() }
  func cancelAll() { replayer.cancelAll() }

  func submit(
    _ given: Request, context: any Sendable, settling promise: NetworkPromise, to courier: any Courier
  ) {
    do {
      guard let ledger = replayer.ledger else {
        throw NetworkError(
          kind: .invalidRequest,
          reason: "the .\(given.storePolicy) policy needs a client with a name or a base URL, which tells "
            + "its stored requests from other clients'; set sessionConfiguration.name")
      }
      var request = given
      request.idempotencyKey = given.idempotencyKey ?? UUID().uuidString
      let totals = try ledger.store.totals()
      let ticket = Ticket(
        id: try ledger.nextID(after: totals), request: request, context: context, promise: promise)
      if request.storePolicy == .durable || totals.pending > 0 || replayer.isPaused {
        try join(ticket, in: ledger, through: courier)
      } else {
        attempt(ticket, in: ledger, through: courier)
      }
    } catch {
      promise.reject(error.about(courier.subject(of: given)))
    }
  }

  private func join(_ ticket: Ticket, in ledger: Ledger, through courier: any Courier) throws {
    let request = try courier.storable(ticket.request)
    try replayer.deliver(ticket) { try ledger.add(request, as: ticket.id) }
  }

  /// Storing happens within the slot, so that in `.sync` mode the next request finds this one pending.
  private func attempt(_ ticket: Ticket, in ledger: Ledger, through courier: any Courier) {
    let hadSlot = Locked(false)
    @Sendable func capture(after error: any Error) throws -> Detour {
      guard let cause = error.ifNothingWasSent else { throw error.asNotStored }
      try ledger.add(courier.storable(ticket.request), as: ticket.id)
      replayer.noteStored()
      return .stored(cause)
    }
    replayer.firstAttempts.begin(ticket.id)
    let attempt = courier.send(
      ticket.request, as: CourierRole(isReplay: false, context: ticket.context)
    ) { exchange in
      hadSlot.withLock { $0 = true }
      if try self.replayer.isPaused
        || ledger.store.records(.pending, limit: 1).contains(where: { $0.id < ticket.id })
      {
        try self.join(ticket, in: ledger, through: courier)
        throw Detour.joined
      }
      do {
        return try await exchange()
      } catch {
        try Task.checkCancellation()
        throw try capture(after: error)
      }
    }
    ticket.promise.onCancel { attempt.cancel() }
    attempt.done { response in
      self.replayer.firstAttempts.end(ticket.id)
      ticket.promise.resolve(response)
      if response.isSuccess { self.noteSuccess() }
    }
    .fail(policy: .allErrors) { error in
      defer { self.replayer.firstAttempts.end(ticket.id) }
      do {
        switch try hadSlot.value ? error : capture(after: error) {
        case Detour.joined: break
        case Detour.stored(var cause):
          cause.isStored = true
          throw cause
        case let other: throw other
        }
      } catch {
        ticket.promise.reject(error.about(courier.subject(of: ticket.request)))
      }
    }
  }
}

/// A request with its place in line, and the caller who waits for it.
struct Ticket: Sendable {
  let id: Int64
  let request: Request
  let context: any Sendable
  let promise: NetworkPromise
}

extension Error {
  /// Middleware may fail with the error of a request of its own, and that one being stored is not this one.
  fileprivate var asNotStored: any Error {
    guard var error = self as? NetworkError else { return self }
    error.isStored = false
    return error
  }

  /// This error, if it means that the network kept the request from reaching the server at all.
  fileprivate var ifNothingWasSent: NetworkError? {
    guard let error = asNetworkError, error.isTransportFailure else { return nil }
    return !error.wasSent || error.isFromRefresh ? error : nil
  }
}
