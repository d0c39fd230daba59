import Foundation
import Malibu

/// Someone who has asked for events at a URL of their choice.
struct Subscriber: Sendable {
  let id: String
  let url: String
}

/// Delivers events to subscribers: signed, in order for each of them, and at least once, also across a crash.
struct WebhookSender: Sendable {
  /// Its `prometheusText()` is for the service's `/metrics` route.
  let metrics = MetricsRecorder()
  private let api: Networking<Request>

  /// Opens the outbox in `directory`, and goes on with what an earlier run has left there.
  ///
  /// `secret` gives the signing key for a subscriber's id. It is asked at each try, so no key is ever stored here.
  init(
    directory: URL, addressPolicy: AddressPolicy = .publicOnly,
    secret: @escaping @Sendable (String) async throws -> Data
  ) {
    var settings = SessionConfiguration.ephemeral
    (settings.name, settings.directory) = ("webhooks", directory)
    // Strangers choose the URLs, so they get no private address, no cookie, and little of our time and memory.
    (settings.addressPolicy, settings.proxy) = (addressPolicy, .direct)
    (settings.followsRedirects, settings.cookies) = (false, .off)
    (settings.connectTimeout, settings.deadline, settings.maxResponseSize) = (5, 15, 64 << 10)
    settings.rateLimit = RateLimit(perSecond: 20, burst: 20)
    settings.circuitBreaker = CircuitBreaker(failures: 5, cooldown: 30)
    settings.networkInterceptors = [WebhookSigner(secret: secret)]
    settings.observers = [metrics]
    // By default these wait without limit for a sign-in, which never happens here.
    settings.offline.classify = { _, response in [401, 511].contains(response.statusCode) ? .retry : nil }
    api = Networking(sessionConfiguration: settings)
    api.offlineStore.startAutomaticReplay()
  }

  /// What is waiting and what has failed, and `retry(_:)` for a subscriber who asks for an event again.
  var outbox: OfflineStore { api.offlineStore }

  /// Returns once the event is on disk.
  @discardableResult
  func send(_ event: some Encodable & Sendable, to subscriber: Subscriber) async throws -> StoredRequest {
    var request = Request.post(subscriber.url)
    request.body = .encodable(event)
    request.label = "webhook"
    // A subscriber who is down does not hold up those at other origins.
    request.delivery.lane = subscriber.id
    request.delivery.metadata = [WebhookSigner.subscriberKey: subscriber.id]
    request.delivery.expiresAfter = 3 * 24 * 3600
    return try await api.enqueue(request)
  }
}
