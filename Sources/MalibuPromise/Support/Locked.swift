import Foundation

/// A value behind a mutex. Copies share the value.
///
/// This is a pthread mutex rather than the standard library's `Mutex` because Thread Sanitizer cannot see
/// the latter on Linux and reports every access under it as a race. The `Sendable` conformance is unchecked
/// because the mutex is a C handle.
@usableFromInline
package struct Locked<State>: @unchecked Sendable {
  @usableFromInline
  final class Storage: ManagedBuffer<State, pthread_mutex_t> {
    @inlinable
    deinit {
      _ = withUnsafeMutablePointerToElements { pthread_mutex_destroy($0) }
    }
  }

  @usableFromInline
  let storage: ManagedBuffer<State, pthread_mutex_t>

  @inlinable
  package init(_ state: State) {
    storage = Storage.create(minimumCapacity: 1) { _ in state }
    _ = storage.withUnsafeMutablePointerToElements { pthread_mutex_init($0, nil) }
  }

  /// Runs `body` with the lock held. `body` must not call code that it does not know.
  @inlinable
  package func withLock<Outcome>(_ body: (inout State) throws -> Outcome) rethrows -> Outcome {
    try storage.withUnsafeMutablePointers { state, mutex in
      pthread_mutex_lock(mutex)
      defer { pthread_mutex_unlock(mutex) }
      return try body(&state.pointee)
    }
  }

  /// A copy of the value as it is now.
  @inlinable
  package var value: State { withLock { $0 } }
}
