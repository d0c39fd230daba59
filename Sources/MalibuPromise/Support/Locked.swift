import Foundation

/// A value behind a mutex. Copies share the value.
///
/// This is a pthread mutex rather than the standard library's `Mutex` because Thread Sanitizer cannot see
/// the latter on Linux and reports every access under it as a race. The `Sendable` conformance is unchecked
/// because the mutex is a C handle.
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
  package func withLock<Outcome>(_ body: (inout State) throws -> Outcome) rethrows -> Outcome {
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
