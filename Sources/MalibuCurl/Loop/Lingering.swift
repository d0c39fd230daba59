import Foundation

/// Decides whether the event thread polls for a moment before it sleeps. It does no I/O.
///
/// When requests come one after another from a near server, falling asleep and being woken cost more than the
/// wait itself. Polling does not yield the core: on a busy machine that would give away a whole time slice.
package struct Lingering {
  package static let duration: TimeInterval = 200e-6

  /// With more, the other threads have work for every core.
  private static let maxTransfers: Int = 2
  /// A poll that found nothing may have kept the core from the very thread that it was waiting for.
  private static let penalty: Int = 32

  /// How many more short rests must pass before the next poll.
  private var doubt: Int = 1

  package init() {}

  package func isWorthwhile(transfers: Int) -> Bool { doubt == 0 && transfers <= Self.maxTransfers }

  /// Takes the length of a rest, with any polling that it began with.
  package mutating func note(rest: TimeInterval, polled: Bool) {
    if rest < Self.duration {
      doubt = max(0, doubt - 1)
    } else {
      doubt = polled ? Self.penalty : max(1, doubt)
    }
  }
}
