/// A value that arrives later, or the error that came in its place.
///
/// A promise settles once. Its handlers then run once each, one after another in the order they were
/// added, off the main thread unless they ask for it, and never on the stack of the call that adds them.
///
/// ```swift
/// Promise { try await loadCount() }
///   .then { $0 + 1 }
///   .done { count in print(count) }
///   .fail { error in print(error) }
/// ```
public final class Promise<Value: Sendable>: Sendable {
  let state: Locked<PromiseState<Value>>

  /// What the maker of a promise keeps with it. Links made by `then`, `recover` and `timeout` inherit it.
  package let attachment: (any AnyObject & Sendable)?

  private init(result: Result<Value, any Error>?, attachment: (any AnyObject & Sendable)?) {
    self.state = Locked(PromiseState(result: result))
    self.attachment = attachment
  }

  /// Makes a pending promise that carries `attachment`.
  package convenience init(attachment: (any AnyObject & Sendable)?) {
    self.init(result: nil, attachment: attachment)
  }

  /// Makes a pending promise, to be settled by ``resolve(_:)``, ``reject(_:)`` or ``cancel()``.
  public convenience init() {
    self.init(result: nil, attachment: nil)
  }

  /// Makes a promise that is resolved already.
  @_disfavoredOverload  // A trailing closure is work to run, not a value.
  public convenience init(value: Value) {
    self.init(result: .success(value), attachment: nil)
  }

  /// Makes a promise that is rejected already.
  public convenience init(error: any Error) {
    self.init(result: .failure(error), attachment: nil)
  }

  deinit {
    // Handlers own the links downstream, so freeing them here would recurse once for each link.
    guard state.withLock({ !$0.handlers.isEmpty }) else { return }
    Teardown.release { state.withLock { $0.handlers.take() } }
  }

  /// Settles the promise with a value. Does nothing if it has settled.
  public func resolve(_ value: Value) {
    settle(.success(value))
  }

  /// Settles the promise with an error. Does nothing if it has settled.
  ///
  /// Rejecting with a `CancellationError` is the same as ``cancel()``.
  public func reject(_ error: any Error) {
    settle(.failure(error))
  }

  /// Settles the promise with a `CancellationError`, and stops the work upstream unless another branch
  /// wants it. Does nothing if the promise has settled.
  public func cancel() {
    settle(.failure(CancellationError()))
  }

  /// The outcome, or `nil` while the promise is pending.
  package var result: Result<Value, any Error>? {
    state.withLock { $0.result }
  }

  /// Settles the promise, and tells whether this call was the one that did.
  @discardableResult
  package func settle(_ result: Result<Value, any Error>) -> Bool {
    settle(result, abandoningSources: result.isCancellation)
  }
}

extension Promise where Value == Void {
  /// Settles the promise with success. Does nothing if it has settled.
  public func resolve() {
    resolve(())
  }
}
