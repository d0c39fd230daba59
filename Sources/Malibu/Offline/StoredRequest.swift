import Foundation

/// A request in the offline store.
public struct StoredRequest: Sendable, Identifiable {
  /// The answer that moved a request to the failed list.
  public struct Refusal: Sendable {
    /// The HTTP status.
    public let statusCode: Int

    /// The header fields, without cookies.
    public let headers: Headers

    /// The body, up to its first MiB.
    public let data: Data
  }

  /// Why a try failed, or why a request moved to the failed list.
  public struct Failure: Sendable, Equatable, CustomStringConvertible {
    /// What went wrong. For a reply it is `.unacceptableStatusCode`.
    public let kind: NetworkError.Kind

    /// The HTTP status, if there was a reply.
    public let statusCode: Int?

    /// The cause, in words.
    public let reason: String

    /// When it happened.
    public let date: Date

    /// The kind and the cause.
    public var description: String { "\(kind): \(reason)" }
  }

  /// Names the entry within its store. A later entry has a higher one.
  public let id: Int64

  /// The request as it was made, with its `Idempotency-Key`. Its files are the store's copies.
  public let request: Request

  /// When it was stored.
  public let date: Date

  /// How many of `offline.maxAttempts` it has used up.
  public let attempts: Int

  /// Why it is in the failed list, if it is.
  public let refusal: Refusal?

  /// The `offlineStore.account` that it was stored under.
  public let account: String?

  /// Whether the server may have received it. If `false`, it certainly has not.
  ///
  /// It is what `NetworkError.wasSent` is for one call, over all the attempts of any process.
  /// A server that has may answer a replacement, which keeps the idempotency key, without applying it.
  public let mayHaveArrived: Bool

  /// Why it waits, or why it has failed.
  public private(set) var lastFailure: Failure?

  /// When the back-off that it waits for is over.
  public private(set) var nextAttempt: Date?

  private let encoder: RequestEncoder

  init(_ entry: Entry, request: Request, date: Date, encoder: RequestEncoder) {
    (id, attempts, refusal) = (entry.id, entry.attempts, entry.refusal)
    (self.request, self.date, self.encoder) = (request, date, encoder)
    (account, mayHaveArrived) = (entry.envelope.account, entry.state.mayHaveArrived)
    lastFailure = entry.state.failure.map(Failure.init)
    nextAttempt = entry.state.delay.map { Date(timeIntervalSince1970: $0.end) }
  }

  /// The base URL that the client had, which is where the request goes.
  public var baseUrl: String? { request.storedBaseUrl }

  /// The body as it would be sent without hooks, or `nil` if there is none. Use its `data`, or `open()` for a file.
  public var body: Payload? {
    get throws { try encoder.content(of: request).body }
  }

  /// Notes the back-off of its lane or origin, which is stored only with the entry that was tried.
  mutating func wait(for delay: Delay) {
    lastFailure = lastFailure ?? Failure(delay.failure)
    nextAttempt = Date(timeIntervalSince1970: delay.end)
  }
}

extension StoredRequest.Failure {
  fileprivate init(_ failure: FailureRecord) {
    (kind, statusCode, reason) = (NetworkError.Kind(failure.kind), failure.status, failure.reason)
    date = Date(timeIntervalSince1970: failure.date)
  }
}

extension StoredRequest.Refusal {
  init(_ response: Response) {
    (statusCode, data) = (response.statusCode, response.data.prefix(1 << 20))
    headers = Headers(response.headers.filter { !$0.name.equalsIgnoringCase("Set-Cookie") })
  }
}

extension Request {
  var idempotencyKey: String? {
    get { header("Idempotency-Key") }
    set {
      if let newValue, newValue != idempotencyKey { self = adding(headers: ["Idempotency-Key": newValue]) }
    }
  }
}
