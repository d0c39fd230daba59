/// Tells a task that its request failed for want of a token.
///
/// The error cannot say so, since one that the caller's own refresh throws arrives unwrapped.
final class RefreshWitness: Sendable {
  @TaskLocal static var current: RefreshWitness?

  private let failed = Locked<Bool>(false)

  var sawFailure: Bool { failed.value }

  func noteFailure() { failed.withLock { $0 = true } }
}
