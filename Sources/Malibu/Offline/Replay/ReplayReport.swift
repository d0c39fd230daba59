/// What one replay did.
public struct ReplayReport: Sendable {
  /// An entry that the server answered for good.
  public struct Outcome: Sendable, Equatable {
    /// The entry.
    public let id: StoredRequest.ID

    /// The status of the answer.
    public let statusCode: Int
  }

  /// The entries that were delivered and removed, in order. `onDelivery` sees their replies.
  public internal(set) var delivered: [Outcome] = []

  /// The entries that moved to the failed list, where their replies are.
  public internal(set) var failed: [Outcome] = []

  /// The entries that could not be read, and were set aside.
  public internal(set) var damaged: [StoredRequest.ID] = []

  /// How many entries are still pending.
  public internal(set) var remaining: Int = 0

  /// Why the replay stopped before the end, if it did.
  public internal(set) var interruption: NetworkError?
}
