/// One event from a `text/event-stream`.
public struct ServerSentEvent: Sendable, Hashable {
  /// The `data` fields, joined by line feeds.
  public let data: String

  /// The `event` field, or `message` if there is none.
  public let type: String

  /// The last ID that the server set, with this event or before it.
  public let id: String?

  /// Creates an event.
  public init(data: String, type: String = "message", id: String? = nil) {
    self.data = data
    self.type = type
    self.id = id
  }
}
