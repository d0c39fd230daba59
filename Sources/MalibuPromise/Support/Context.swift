import Foundation

/// A task-local value that also reaches the users' handlers that are added while it is set.
package enum HandlerContext {
  @TaskLocal package static var current: (any AnyObject & Sendable)?
}

/// An object that is visible to one thread for the duration of a call. Keep it in a static property.
struct ThreadLocal<Object: AnyObject>: Sendable {
  private let key: pthread_key_t

  init() {
    var key = pthread_key_t()
    pthread_key_create(&key, nil)
    self.key = key
  }

  var value: Object? {
    pthread_getspecific(key).map { Unmanaged<Object>.fromOpaque($0).takeUnretainedValue() }
  }

  /// Runs `body` with `object` as this thread's value.
  func with<Output>(_ object: Object, _ body: () -> Output) -> Output {
    let previous = pthread_getspecific(key)
    pthread_setspecific(key, Unmanaged.passUnretained(object).toOpaque())
    defer { pthread_setspecific(key, previous) }
    return withExtendedLifetime(object, body)
  }

  /// Gives the value and clears it, so that only one call sees it.
  func take() -> Object? {
    guard let object = value else { return nil }
    pthread_setspecific(key, nil)
    return object
  }
}
