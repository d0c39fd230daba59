import Foundation
import Synchronization

/// A value behind a mutex, stored inline in the class that owns it, with no allocation of its own.
@usableFromInline
package struct Lock<State>: ~Copyable, Sendable {
  /// Lifts `Mutex`'s rule that what goes in or comes out is `sending`, which state that is swapped out of
  /// the lock cannot meet.
  @usableFromInline
  struct Unchecked<Value>: @unchecked Sendable {
    @usableFromInline var value: Value

    @inlinable init(_ value: consuming Value) { self.value = value }
  }

  @usableFromInline let mutex: Mutex<Unchecked<State>>
  /// Thread Sanitizer cannot see a `Mutex` on Linux. An acquire and a release of this show it the same order.
  @usableFromInline let ordering = Atomic(false)

  @inlinable
  package init(_ state: consuming State) {
    mutex = Mutex(Unchecked(state))
  }

  /// Runs `body` with the lock held. `body` must not call code that it does not know.
  @inlinable @inline(__always)
  package func withLock<Output>(_ body: (inout State) throws -> Output) rethrows -> Output {
    try mutex.withLock { state in
      _ = ordering.load(ordering: .acquiring)
      defer { ordering.store(false, ordering: .releasing) }
      return Unchecked(try body(&state.value))
    }.value
  }

  /// A copy of the value as it is now.
  @inlinable
  package var value: State { withLock { $0 } }
}

/// A value behind a pthread mutex, on the heap. Copies share the value.
///
/// Prefer it to ``Lock`` where threads often meet: a contended `Mutex` makes them take turns through the kernel.
///
/// The `Sendable` conformance is unchecked because the mutex is a C handle.
@usableFromInline
package struct Locked<State>: @unchecked Sendable {
  @usableFromInline
  struct Header {
    @usableFromInline var state: State
    /// Without it a `Void` state has the mutex's address, and Thread Sanitizer takes the one for the other.
    @usableFromInline var filler: UInt8 = 0

    @inlinable init(_ state: State) { self.state = state }
  }

  @usableFromInline
  final class Storage: ManagedBuffer<Header, pthread_mutex_t> {
    @inlinable
    deinit {
      _ = withUnsafeMutablePointerToElements { pthread_mutex_destroy($0) }
    }
  }

  @usableFromInline
  let storage: ManagedBuffer<Header, pthread_mutex_t>

  @inlinable
  package init(_ state: State) {
    storage = Storage.create(minimumCapacity: 1) { _ in Header(state) }
    _ = storage.withUnsafeMutablePointerToElements { pthread_mutex_init($0, nil) }
  }

  /// Runs `body` with the lock held. `body` must not call code that it does not know.
  @inlinable
  package func withLock<Output>(_ body: (inout State) throws -> Output) rethrows -> Output {
    try storage.withUnsafeMutablePointers { header, mutex in
      pthread_mutex_lock(mutex)
      defer { pthread_mutex_unlock(mutex) }
      return try body(&header.pointee.state)
    }
  }

  /// A copy of the value as it is now.
  @inlinable
  package var value: State { withLock { $0 } }
}
