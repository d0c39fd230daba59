import Foundation
import MalibuPromise

/// Takes byte counts from any thread, at any rate, and gives observers a rising, throttled series of them.
package final class ProgressReporter: Sendable {
  package typealias Handler = @Sendable (TransferProgress) async -> Void

  private struct Observer {
    let direction: TransferProgress.Direction
    let handler: Handler
    /// A second attempt starts again from zero, and is not reported until it has passed this count.
    var notified: Int64 = -1
  }

  private struct State {
    var upload: TransferProgress?
    var download: TransferProgress?
    /// Where the body that is being sent lies in an upload of several requests.
    var part: (offset: Int64, total: Int64)?
    var observers: [Observer] = []
    /// The one task that calls observers, so that they never overlap.
    var notifier: Task<Void, Never>?
    var isClosed: Bool = false

    /// The counts that each observer has yet to get. The notifier ends when there is nothing.
    mutating func takeUpdates() -> [(Handler, TransferProgress)] {
      var updates: [(Handler, TransferProgress)] = []
      for (index, observer) in observers.enumerated() {
        guard let latest = observer.direction == .upload ? upload : download,
          latest.completed > observer.notified
        else { continue }
        observers[index].notified = latest.completed
        updates.append((observer.handler, latest))
      }
      if updates.isEmpty { notifier = nil }
      return updates
    }
  }

  private static let interval: TimeInterval = 0.05

  /// What an observer that names no direction gets.
  private let mainDirection: TransferProgress.Direction
  private let state = Lock(State())

  package init(mainDirection: TransferProgress.Direction) { self.mainDirection = mainDirection }

  package func observe(_ direction: TransferProgress.Direction?, _ handler: @escaping Handler) {
    state.withLock { state in
      guard !state.isClosed else { return }
      state.observers.append(Observer(direction: direction ?? mainDirection, handler: handler))
      startNotifier(&state)
    }
  }

  /// Calls no observer on this thread, so the event thread may use it.
  package func report(_ progress: TransferProgress) {
    state.withLock { state in
      if progress.direction == .download {
        state.download = progress
      } else if let (offset, total) = state.part {
        let sent = min(progress.completed, total - offset)
        state.upload = TransferProgress(.upload, completed: offset + sent, total: total)
      } else {
        state.upload = progress
      }
      startNotifier(&state)
    }
  }

  /// Reports that the server has `offset` bytes of an upload, and counts the next request's body from there.
  package func continueUpload(at offset: Int64, of total: Int64) {
    state.withLock { $0.part = (offset, total) }
    report(TransferProgress(.upload, completed: 0, total: nil))
  }

  /// Reports a body that moved whole, unless its transport has been reporting on it.
  package func reportIfSilent(_ direction: TransferProgress.Direction, size: Int64) {
    let isSilent = state.withLock { (direction == .upload ? $0.upload : $0.download) == nil }
    if isSilent { report(TransferProgress(direction, completed: size, total: size)) }
  }

  /// Returns once the observers have had the last counts.
  package func flush() async {
    guard let notifier = state.withLock({ $0.notifier }) else { return }
    // Cancelling ends only its pauses between updates.
    notifier.cancel()
    await notifier.value
  }

  /// Closes the reporter if nobody observes it, and says whether it did.
  package func closeIfUnobserved() -> Bool {
    state.withLock { state in
      if state.observers.isEmpty { state.isClosed = true }
      return state.isClosed
    }
  }

  /// Silences the observers for good, and releases them.
  package func close() {
    _ = state.withLock { state in
      state.isClosed = true
      defer { state.observers = [] }
      return state.observers
    }
  }

  private func startNotifier(_ state: inout State) {
    guard state.notifier == nil, !state.observers.isEmpty else { return }
    state.notifier = Workers.startTask {
      while case let updates = self.state.withLock({ $0.takeUpdates() }), !updates.isEmpty {
        for (handler, progress) in updates where !self.state.withLock({ $0.isClosed }) {
          await handler(progress)
        }
        try? await Workers.sleep(for: Self.interval)
      }
    }
  }
}
