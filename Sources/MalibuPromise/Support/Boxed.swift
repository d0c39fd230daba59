/// A large value as one pointer, copied only when it is changed while shared.
///
/// Each `await` on a request's way keeps its values in a heap frame, and each copy of a plain struct retains
/// all its fields. The conformance is unchecked because shared storage is never written.
@usableFromInline
package struct Boxed<Value: Sendable>: @unchecked Sendable {
  @usableFromInline
  final class Storage {
    @usableFromInline @exclusivity(unchecked) var value: Value

    @inlinable init(_ value: Value) { self.value = value }
  }

  @usableFromInline var storage: Storage

  @inlinable package init(_ value: Value) { storage = Storage(value) }

  @inlinable
  package var value: Value {
    _read { yield storage.value }
    _modify {
      if !isKnownUniquelyReferenced(&storage) { storage = Storage(storage.value) }
      yield &storage.value
    }
  }
}
