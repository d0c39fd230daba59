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
  let core: Core

  /// What the maker of a promise keeps with it. Links made by `then`, `recover` and `timeout` inherit it.
  package let attachment: (any AnyObject & Sendable)?

  init(core: Core, attachment: (any AnyObject & Sendable)?) {
    self.core = core
    self.attachment = attachment
  }

  /// Makes a pending promise that carries `attachment`.
  package convenience init(attachment: (any AnyObject & Sendable)?) {
    self.init(core: Core(outcome: nil), attachment: attachment)
  }

  /// Makes a pending promise that cancels `target` as ``onCancel(_:)`` would, and releases it on settling.
  package convenience init(attachment: (any AnyObject & Sendable)?, cancelling target: any CancellationTarget)
  {
    self.init(attachment: attachment)
    onCancel { target.cancel() }
  }

  /// Makes a pending promise, to be settled by ``resolve(_:)``, ``reject(_:)`` or ``cancel()``.
  public convenience init() {
    self.init(core: Core(outcome: nil), attachment: nil)
  }

  /// Makes a promise that is resolved already.
  @_disfavoredOverload  // A trailing closure is work to run, not a value.
  public convenience init(value: Value) {
    self.init(core: Core(outcome: Outcome(value: value)), attachment: nil)
  }

  /// Makes a promise that is rejected already.
  public convenience init(error: any Error) {
    self.init(core: Core(outcome: .failure(error)), attachment: nil)
  }

  deinit {
    core.discardHandlersIfPending()
  }

  /// Settles the promise with a value. Does nothing if it has settled.
  public func resolve(_ value: Value) {
    core.settle(Outcome(value: value))
  }

  /// Settles the promise with an error. Does nothing if it has settled.
  ///
  /// Rejecting with a `CancellationError` is the same as ``cancel()``.
  public func reject(_ error: any Error) {
    core.settle(.failure(error))
  }

  /// Settles the promise with a `CancellationError`, and stops the work upstream unless another branch
  /// wants it. Does nothing if the promise has settled.
  public func cancel() {
    core.settle(.cancelled)
  }

  /// The outcome, or `nil` while the promise is pending.
  package var result: Result<Value, any Error>? {
    core.outcome?.result(of: Value.self)
  }

  /// Settles the promise, and tells whether this call was the one that did.
  @discardableResult
  package func settle(_ result: Result<Value, any Error>) -> Bool {
    switch result {
    case .success(let value): core.settle(Outcome(value: value))
    case .failure(let error): core.settle(.failure(error))
    }
  }

  /// Has `stop` called by whoever cancels the promise, before they return and with no lock held.
  ///
  /// If the promise is cancelled already, `stop` is called at once. It is released when the promise settles.
  package func onCancel(_ stop: @escaping @Sendable () -> Void) {
    core.onCancel(stop)
  }
}

extension Promise where Value == Void {
  /// Settles the promise with success. Does nothing if it has settled.
  public func resolve() {
    resolve(())
  }
}

/// The work behind a promise, which stops when the promise is cancelled.
package protocol CancellationTarget: AnyObject, Sendable {
  func cancel()
}
