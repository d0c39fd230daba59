/// A value, with the response that it came from.
public struct TypedResponse<Body: Sendable>: Sendable {
  /// The value.
  public let body: Body

  /// The status and headers. Its `data` is empty if the body was streamed or went to a file.
  public let response: Response

  /// Whether no fresher value will follow.
  public let isFinal: Bool

  /// Creates a typed response.
  public init(body: Body, response: Response, isFinal: Bool = true) {
    self.body = body
    self.response = response
    self.isFinal = isFinal
  }
}
