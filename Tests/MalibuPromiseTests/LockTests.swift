import Foundation
import MalibuPromise
import Testing

@Suite struct LockTests {
  private final class Owner: Sendable {
    let numbers = Lock<[Int]>([])
    let count = Lock(0)
  }

  /// Under Thread Sanitizer this also shows that it sees the lock.
  @Test func threadsTakeTurns() {
    let owner = Owner()
    DispatchQueue.concurrentPerform(iterations: 4) { _ in
      for number in 0..<20_000 {
        owner.numbers.withLock { $0.append(number) }
        owner.count.withLock { $0 += 1 }
        _ = owner.count.value
      }
    }
    #expect(owner.numbers.value.count == 80_000 && owner.count.value == 80_000)
  }

  @Test func throwingUnlocks() {
    let owner = Owner()
    #expect(throws: Failure.first) { try owner.count.withLock { _ in throw Failure.first } }
    #expect(owner.count.value == 0)
  }
}
