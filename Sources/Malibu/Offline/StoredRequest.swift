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

  /// Names the entry within its store. A later entry has a higher one.
  public let id: Int64

  /// The request as it was made, with its `Idempotency-Key`. Its files are the store's copies.
  public let request: Request

  /// When it was stored.
  public let date: Date

  /// How often the server has answered without success, not counting 401.
  public let attempts: Int

  /// Why it is in the failed list, if it is.
  public let refusal: Refusal?

  /// The base URL that the client had, which is where the request goes.
  public var baseUrl: String? { request.storedBaseUrl }
}

extension Request {
  var idempotencyKey: String? {
    get { header("Idempotency-Key") }
    set {
      if let newValue, newValue != idempotencyKey { self = adding(headers: ["Idempotency-Key": newValue]) }
    }
  }
}
