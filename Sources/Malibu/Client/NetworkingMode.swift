/// How many of a client's requests run at once. No mode blocks the caller.
public enum NetworkingMode: Sendable, Equatable {
  /// All of them, as far as the limit on connections allows.
  case async

  /// One, in the order in which they were made.
  case sync

  /// At most this many; a number below 1 counts as 1.
  case limited(Int)
}
