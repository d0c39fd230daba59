import Foundation

/// What a client knows about one call beyond the bytes that it sends.
@usableFromInline
package final class Call: Sendable {
  @usableFromInline package let order: Order
  /// The client's base URL, whose origin is where its credentials may go.
  package let base: HTTPURL?
  package let clock: any TimeSource
  package let recipient: (any ResponseRecipient)?
  /// Seconds spent in middleware and waiting for a slot.
  package let wait: TimeInterval

  package init(order: Order, base: HTTPURL?, clock: any TimeSource, recipient: (any ResponseRecipient)?) {
    self.order = order
    self.base = base
    self.clock = clock
    self.recipient = recipient
    wait = TimeInterval(DispatchTime.now().uptimeNanoseconds - order.made.uptimeNanoseconds) / 1e9
  }

  /// The request as it was encoded, after `beforeEach`.
  @inlinable package var request: Request { order.request }
  package var progress: ProgressReporter? { order.progress }
}

extension PreparedRequest {
  /// Whether the client's authenticator should sign this request.
  package var wantsClientCredentials: Bool {
    guard let call = options.call else { return headers["Authorization"] == nil }
    return !call.order.isRefresh && call.base?.origin ?? address.origin == address.origin
      && headers["Authorization"] == nil
  }

  /// The date by the client's clock.
  package var now: Date { options.call?.clock.now ?? Date() }
}
