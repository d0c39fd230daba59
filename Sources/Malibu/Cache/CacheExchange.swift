import Foundation

/// One trip to the server for the protocol cache, and what its reply does to the stored entry.
final class CacheExchange: Sendable {
  let keeper: CacheKeeper
  let slot: CacheSlot
  let entry: CacheEntry?
  let next: any Transport

  init(keeper: CacheKeeper, slot: CacheSlot, entry: CacheEntry?, next: any Transport) {
    self.keeper = keeper
    self.slot = slot
    self.entry = entry
    self.next = next
  }

  /// Sends the request as it is.
  func fetch(_ request: PreparedRequest) async throws -> Reply {
    let departure = keeper.depart()
    let reply = try await next.send(request)
    learn(from: reply, to: request, since: departure)
    return reply
  }

  /// Asks whether the entry still holds (RFC 9111 §4.3). A caller's own conditions go on untouched.
  func validate(_ request: PreparedRequest) async throws -> Reply {
    guard let entry, !Revalidation.isConditional(request.headers),
      case let conditions = Revalidation.conditions(for: entry),
      !conditions.isEmpty
    else { return try await fetch(request) }
    var conditional = request
    conditional.headers.override(with: conditions)
    let departure = keeper.depart()
    let reply = try await next.send(conditional)
    guard reply.statusCode == 304 else {
      learn(from: reply, to: request, since: departure)
      return reply
    }
    guard Revalidation.confirms(reply.headers, entry, wasAsked: true) else {
      // The caller asked no question that a 304 answers.
      keeper.discard(entry, from: slot)
      return try await fetch(request)
    }
    var answer = renew(entry, by: reply, to: request, since: departure).negotiatedReply(
      to: request, from: .revalidatedCache)
    answer.metrics = reply.metrics
    return answer
  }

  /// Stores the reply if that is allowed. The entry is out of date in either case.
  func keep(_ reply: Reply, to request: PreparedRequest, since departure: CacheKeeper.Departure) {
    guard reply.source != .mock, reply.body.whole != nil else { return }
    // §4.3.3: a failure, even one that may be stored, must not displace what could stand in for it.
    if let entry, entry.statusCode < 500, reply.statusCode >= 500 { return }
    guard Storability.allows(status: reply.statusCode, headers: reply.headers) else {
      // A refusal of this attempt says nothing about the resource.
      if let entry, reply.statusCode < 400 || [404, 410].contains(reply.statusCode) {
        keeper.discard(entry, from: slot)
      }
      return
    }
    guard !isSuperseded(since: departure) else { return }
    var fresh = keeper.entry(for: reply, to: request, since: departure, in: slot, on: .http)
    fresh.group = fresh.group ?? entry?.group
    if let entry, entry.variant != fresh.variant { keeper.discard(entry, from: slot) }
    keeper.store(fresh, in: slot, since: departure)
  }

  /// §4: whether a request that left later has been answered already. An entry from the future is not one.
  private func isSuperseded(since departure: CacheKeeper.Departure) -> Bool {
    let now = keeper.now
    return keeper.entry(in: slot, on: [.http]) { $0.requested > departure.date && $0.requested <= now } != nil
  }

  @inline(never)
  private func learn(from reply: Reply, to request: PreparedRequest, since departure: CacheKeeper.Departure) {
    guard request.method == .head || [206, 304].contains(reply.statusCode) else {
      return keep(reply, to: request, since: departure)
    }
    guard let entry, reply.source != .mock else { return }
    switch reply.statusCode {
    case 304 where Revalidation.confirms(reply.headers, entry, wasAsked: false),
      200 where entry.statusCode == 200 && Revalidation.describes(reply.headers, entry):
      renew(entry, by: reply, to: request, since: departure)
    case 206 where reply.headers["ETag"] != entry.headers["ETag"], 200, 404, 410:
      keeper.discard(entry, from: slot)
    default:
      break
    }
  }

  /// The entry as the caller should see it, with fields such as new cookies that are not stored.
  @discardableResult
  private func renew(
    _ entry: CacheEntry, by reply: Reply, to request: PreparedRequest, since departure: CacheKeeper.Departure
  ) -> CacheEntry {
    var renewed = entry
    renewed.headers = Storability.fields(entry.headers, updatedBy: reply.headers)
    keep(renewed.reply(to: request.asGet, from: reply.source), to: request, since: departure)
    return renewed
  }
}

extension PreparedRequest {
  fileprivate var asGet: PreparedRequest {
    var get = self
    get.method = .get
    return get
  }
}
