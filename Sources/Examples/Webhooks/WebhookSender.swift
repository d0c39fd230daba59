import Foundation
import MalibuPostgres

/// Someone who has asked for events at a URL of their choice.
struct Subscriber: Sendable {
  let id: String
  let url: String
}

/// The payload that the Standard Webhooks specification recommends.
struct Event<Details: Encodable & Sendable>: Encodable, Sendable {
  let type: String
  let timestamp: String = Date().ISO8601Format()
  let data: Details
}

/// Delivers events to subscribers: signed, in order for each of them, and at least once. Every replica of a service
/// has one, and they share the work.
struct WebhookSender: Sendable {
  /// The service's `/metrics` route awaits its `refresh()`, and serves its `prometheusText()`.
  let metrics = MetricsRecorder()
  private let api: Networking<Request>

  /// `secret` gives the secret for a subscriber's id. It is asked at each try, so none is ever in the outbox.
  init(
    store: PostgresRequestStore, addressPolicy: AddressPolicy = .publicOnly, lease: TimeInterval = 30,
    secret: @escaping @Sendable (String) async throws -> String
  ) {
    var settings = SessionConfiguration.ephemeral
    settings.name = "webhooks"
    settings.offline.store = store
    settings.offline.lease = lease
    settings.offline.classify = { _, response in
      switch response.statusCode {
      case 200..<300: .delivered
      case 410: .fail
      default: .retry
      }
    }
    // Strangers choose the URLs, so they get no private address, no cookie, and little of our time and memory.
    settings.addressPolicy = addressPolicy
    settings.proxy = .direct
    settings.followsRedirects = false
    settings.cookies = .off
    settings.connectTimeout = 5
    settings.deadline = 15
    settings.maxResponseSize = 64 << 10
    // These two count for each replica.
    settings.rateLimit = RateLimit(perSecond: 20, burst: 20)
    settings.circuitBreaker = CircuitBreaker(failures: 5, cooldown: 30)
    settings.networkInterceptors = [WebhookSigner(secret: secret)]
    settings.observers = [metrics]
    api = Networking(sessionConfiguration: settings)
  }

  /// `startAutomaticReplay()` makes this replica a worker, and `stop()` ends that. `failed()` has the events that
  /// have expired, and those of subscribers who have answered 410 and want no more.
  var outbox: OfflineStore { api.offlineStore }

  /// The statement to run in the transaction that makes the event true.
  func statement(sending event: Event<some Encodable & Sendable>, to subscriber: Subscriber) throws
    -> PostgresStatement
  {
    var request = Request.post(subscriber.url)
    request.body = .encodable(event)
    request.label = "webhook"
    // A subscriber who is down does not hold up those at other origins.
    request.delivery.lane = subscriber.id
    request.delivery.metadata = [WebhookSigner.subscriberKey: subscriber.id]
    request.delivery.expiresAfter = 3 * 24 * 3600
    return try outbox.statement(for: request)
  }
}
