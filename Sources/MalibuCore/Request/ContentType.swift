/// Where a request's parameters go, and how they are written.
public enum ContentType: Hashable, Sendable {
  /// In the URL.
  case query

  /// In an `application/x-www-form-urlencoded` body.
  case formURLEncoded

  /// In an `application/json` body.
  case json

  /// In a `multipart/form-data` body.
  case multipartFormData

  /// In a body of this media type, written by the encoder that is registered for it.
  case custom(String)

  /// The value of `Content-Type`.
  package var header: String? {
    switch self {
    case .query: nil
    case .formURLEncoded: "application/x-www-form-urlencoded"
    case .json: "application/json"
    case .multipartFormData: "multipart/form-data"
    case .custom(let type): type
    }
  }
}
