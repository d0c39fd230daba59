import Foundation

extension Promise {
  /// Makes a promise that settles as this one does, or fails with ``PromiseError/timedOut`` after `seconds`.
  ///
  /// Running out of time cancels the work behind it, unless another branch wants it. A negative or NaN time
  /// has run out already; an infinite one never does.
  public func timeout(_ seconds: TimeInterval) -> Promise<Value> {
    let next = Promise(attachment: attachment)
    let handler = Handler { next.core.settle($0) }
    next.core.depend(on: core, through: handler)
    let timer = Workers.after(seconds) {
      // An outcome that came in time still counts when slow handlers stand ahead of this link.
      next.core.settle(self.core.outcome ?? .failure(PromiseError.timedOut), abandoningSources: true)
    }
    next.core.add(Handler(at: .anywhere) { _ in timer.cancel() }, wantsOutcome: false)
    return next
  }
}
