import Foundation

/// Decides whether the event thread polls for a moment before it sleeps. It does no I/O.
///
/// When requests come one after another from a near server, falling asleep and being woken cost more than the
/// wait itself. Polling does not yield the core: on a busy machine that would give away a whole time slice.
package struct PollingPolicy {
  package static let duration: TimeInterval = 200e-6

  /// With more, the other threads have work for every core.
  private static let maxTransfers: Int = 2
  /// A poll that found nothing may have kept the core from the very thread that it was waiting for.
  private static let penalty: Int = 32

  /// How many more short waits must pass before the next poll.
  private var waitsUntilPoll: Int = 1

  package init() {}

  package func isWorthwhile(transfers: Int) -> Bool { waitsUntilPoll == 0 && transfers <= Self.maxTransfers }

  /// Takes the length of a wait, with any polling that it began with.
  package mutating func note(wait: TimeInterval, polled: Bool) {
    if wait < Self.duration {
      waitsUntilPoll = max(0, waitsUntilPoll - 1)
    } else {
      waitsUntilPoll = polled ? Self.penalty : max(1, waitsUntilPoll)
    }
  }
}
